"""Lateness of replayed commands at 100 Hz, p99 (target: within 2.5x of a bare sleep; no drift)

Lateness runs to the stamp of the command that left the gate.
"""

import math
import time

import numpy as np

import xebench
from benchmarks.common import Still, compare, show, trial_file
from xebench import Action

COUNT, PERIOD_NS = 900, 10_000_000


class Waving(Still):
    step = 0

    def act(self, observation):
        self.step += 1
        at_ns = observation.t0_ns + self.step * PERIOD_NS
        amount = 0.2 + 0.1 * math.sin(self.step / 10)
        return (
            Action("fingers", {"index": amount / 10}, at_ns=at_ns) if self.step <= COUNT else None
        )


def offsets(run):
    start, *commands = xebench.read_events(trial_file(run), ["/dexbench/trial", "/hand/command"])
    return np.array([command.timestamp_ns - start.timestamp_ns for command in commands])


def bare_sleep():
    late, start = [], time.monotonic_ns()
    for due in range(start + PERIOD_NS, start + (COUNT + 1) * PERIOD_NS, PERIOD_NS):
        time.sleep(max(due - time.monotonic_ns(), 0) / 1e9)
        late.append(time.monotonic_ns() - due)
    return np.array(late) / 1e6


def main():
    source = xebench.run("keypress-ldr", Waving(), trials=1)
    options = {"replay_from": trial_file(source), "realtime": True, "trials": 1}
    ours, floor = [], []
    for _ in range(3):
        ours.append(
            (offsets(xebench.run("keypress-ldr", "replay", **options)) - offsets(source)) / 1e6
        )
        floor.append(bare_sleep())
    compare({"xebench": np.percentile(ours, 99), "bare sleep": np.percentile(floor, 99)}, "ms")
    late = np.array(ours)
    show(
        "drift, last second less first", np.median(late[:, -100:]) - np.median(late[:, :100]), "ms"
    )
