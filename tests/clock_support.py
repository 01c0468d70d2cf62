"""Synthetic clocks whose truth is known."""

import numpy as np

START_NS = 5_000_000_000_000
LEAST_DELAY_S = 0.002


def jitter(rng, count, mean_s=0.001):
    """One-sided delays, of which one in a hundred is a spike of 20 ms."""
    return rng.exponential(mean_s, count) + 0.02 * (rng.random(count) < 0.01)


def stream(seed, seconds=60, rate=1000, ppm=None, wrap_at=None, reboot_at=None, queued=True):
    """A 32-bit microsecond counter: true times plus the least delay, arrivals and ticks.

    Where events are `queued`, a late one holds up those behind it, as on a serial line.
    """
    rng = np.random.default_rng(seed)
    ppm = rng.uniform(-200, 200) if ppm is None else ppm
    true = np.arange(int(seconds * rate)) / rate
    speed = 1e6 + ppm
    ticks = true * speed + (rng.uniform(1e7, 4e9) if wrap_at is None else 2**32 - wrap_at * speed)
    if reboot_at is not None:
        ticks = np.where(true < reboot_at, ticks, (true - reboot_at) * speed)
        running = (true < reboot_at) | (true > reboot_at + 0.3)
        true, ticks = true[running], ticks[running]
    arrivals = true + LEAST_DELAY_S + jitter(rng, len(true))
    if queued:
        arrivals = np.maximum.accumulate(arrivals)
    return nanoseconds(true + LEAST_DELAY_S), nanoseconds(arrivals), ticks.astype(np.int64) % 2**32


def nanoseconds(seconds):
    return START_NS + np.round(np.asarray(seconds) * 1e9).astype(np.int64)
