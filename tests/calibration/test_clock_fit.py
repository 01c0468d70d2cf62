import msgspec
import numpy as np
import pytest
from scipy.optimize import linprog

import xebench
from bench_support import rig_file
from clock_support import NOTE, NOTES, TOUCH, nanoseconds, stamped, stream, write
from xebench.models import Event
from xebench.recording import event_list
from xebench.recording.clock_fit import Counter, fit_clock
from xebench.recording.clocks import DeviceClocks
from xebench.rig.devices import DeviceInfo, Ticks

MICROS = Counter(1e6, 2**32)


def errors_ms(true, arrivals, ticks, counter=MICROS):
    fit = fit_clock(arrivals, ticks, counter)
    bounds = np.repeat([s.bound_ms for s in fit.segments], [s.count for s in fit.segments])
    return np.abs(fit.stamps_ns - true) / 1e6, bounds, fit


@pytest.mark.parametrize(("seconds", "rate", "within_ms"), [(60, 1000, 0.1), (10, 100, 0.2)])
@pytest.mark.parametrize("seeds", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_stamps_follow_the_truth_through_drift_spikes_a_wrap_and_a_reboot(
    seeds, seconds, rate, within_ms
):
    worst, held = 0, 0
    for seed in range(seeds):
        wrap_at, reboot_at = (
            np.random.default_rng([seed, 1]).uniform([0, 0.5], [0.45, 0.8]) * seconds
        )
        made = stream(seed, seconds, rate, wrap_at=wrap_at, reboot_at=reboot_at, queued=seed % 2)
        errors, bounds, fit = errors_ms(*made)
        assert len(fit.segments) == 2
        worst, held = max(worst, np.percentile(errors, 99)), held + (errors <= bounds).all()
    print(f"{rate} Hz: worst p99 {worst:.4f} ms; bounds held in {held} of {seeds}")
    assert worst < within_ms
    assert held >= 0.9 * seeds


def test_the_envelope_is_the_optimum_of_its_linear_program():
    _, arrivals, ticks = stream(3, seconds=5, rate=100, queued=False)
    x, y = (ticks - ticks[0]) / 1e6, (arrivals - arrivals[0]) / 1e9
    best = linprog([-1, -x.mean()], np.column_stack([x**0, x]), y, bounds=(None, None)).x
    fitted = (fit_clock(arrivals, ticks, MICROS).stamps_ns - arrivals[0]) / 1e9
    assert fitted == pytest.approx(best[0] + best[1] * x, abs=1e-6)


def test_a_wrap_is_no_break_and_time_stays_ordered():
    errors, bounds, fit = errors_ms(*stream(1, seconds=10, ppm=50, wrap_at=1))
    (segment,) = fit.segments
    assert segment.drift_ppm == pytest.approx(50, abs=2)
    assert segment.residual_ms["worst"] > 20
    assert (np.diff(fit.stamps_ns) > 0).all()
    assert (errors <= bounds).all()


def test_a_short_counter_is_unwrapped_across_a_silence_longer_than_itself():
    seconds = np.concatenate([np.arange(0, 2, 0.01), np.arange(70, 72, 0.01)])
    true, ticks = nanoseconds(seconds), np.round(seconds * 1000).astype(np.int64) % 32768
    errors, _, fit = errors_ms(true, true, ticks, Counter(1000, 32768))
    assert len(fit.segments) == 1
    assert errors.max() < 0.001


@pytest.mark.parametrize("step_ms", [-40, -8, 8, 40])
def test_a_clock_that_is_set_starts_a_new_segment(step_ms):
    true, arrivals, ticks = stream(2, seconds=10, rate=100 if step_ms == -8 else 1000)
    ticks[len(ticks) * 63 // 100 :] += step_ms * 1000
    errors, _, fit = errors_ms(true, arrivals, ticks)
    assert len(fit.segments) == 2
    assert np.percentile(errors, 99) < 0.2


def test_a_hold_up_of_seconds_is_not_taken_for_a_step():
    true, arrivals, ticks = stream(4, seconds=10)
    arrivals[3000:5000] += 300_000_000
    errors, _, fit = errors_ms(true, np.maximum.accumulate(arrivals), ticks)
    assert len(fit.segments) == 1
    assert errors.max() < 0.1


@pytest.mark.parametrize("ticks", [np.arange(500)[::-1], np.arange(500) * 10**7])
def test_ticks_that_are_no_clock_leave_the_stamps_alone(ticks):
    arrivals = nanoseconds(np.arange(500) / 100)
    fit = fit_clock(arrivals, ticks, Counter(1e6))
    assert fit.segments == []
    assert (fit.stamps_ns == arrivals).all()


def touch_info():
    return DeviceInfo(
        role="touch", manufacturer="", model="", topics=(TOUCH,), ticks=Ticks(1e6, 2**32)
    )


def readings(arrivals, ticks):
    return [
        Event(TOUCH, a, {"ticks": t})
        for a, t in zip(arrivals.tolist(), ticks.tolist(), strict=True)
    ]


@pytest.mark.parametrize("fits_stored", [True, False])
def test_two_boards_on_one_topic_are_aligned_apart_even_in_a_trial_that_was_cut(fits_stored):
    infos = {"left": touch_info(), "right": touch_info()}
    clocks, events, truth = DeviceClocks(infos), [], {}
    for seed, name in enumerate(infos):
        truth[name], arrivals, ticks = stream(seed, seconds=3, wrap_at=1)
        events += clocks.feed(name, readings(arrivals, ticks))
    fits = clocks.drain(events[-1].timestamp_ns)
    assert [fit.data["channel"] for fit in fits] == [f"{TOUCH}#left", f"{TOUCH}#right"]
    run = {} if fits_stored else {"body": msgspec.to_builtins({"devices": infos})}
    aligned = xebench.read_events(
        write("t.mcap", events + fits * fits_stored, **run), TOUCH, aligned=True
    )
    for name, true in truth.items():
        stamps = [event.timestamp_ns for event in aligned if event.data["device"] == name]
        assert np.abs(stamps - true).max() < 100_000


def test_sparse_notes_keep_their_spacing_and_the_file_keeps_its_stamps():
    _, arrivals, ticks = stream(5, seconds=3)
    notes = stamped(NOTES, [0.2, 0.23, 2.9], [NOTE] * 3)
    clock = stamped("/dexbench/clock", [3], [{"channel": TOUCH, "hz": 1e6, "modulus": 2**32}])
    sync = {
        "offset_ms_by_channel": {NOTES: 7.0},
        "residual_ms_by_channel": {NOTES: 0.5},
        "measured_by_channel": {NOTES: {"kind": "sensor_delay"}},
    }
    path = write(
        "t.mcap", readings(arrivals, ticks) + notes + clock, session_metadata={"sync": sync}
    )
    aligned = xebench.read_events(path, aligned=True)
    moved = [event.timestamp_ns for event in aligned if event.topic == NOTES]
    assert moved == [note.timestamp_ns - 7_000_000 for note in notes]
    assert [event.timestamp_ns for event in aligned] == sorted(e.timestamp_ns for e in aligned)
    assert xebench.read_events(path, NOTES) == notes
    assert xebench.read_events(path, TOUCH) == readings(arrivals, ticks)


def test_aligned_events_stream_in_order_however_far_a_delay_moves_them(monkeypatch):
    monkeypatch.setattr(event_list, "_READ_AT_ONCE_BYTES", 0)
    delays_ms = {NOTES: 1500, TOUCH: -20}
    times = np.arange(4000) / 1000 + 2
    events = [
        stamped(topic, times, [{"n": n} for n in range(4000)]) for topic in (*delays_ms, "/x")
    ]
    events = [event for together in zip(*events, strict=True) for event in together]
    sync = {
        "offset_ms_by_channel": delays_ms,
        "residual_ms_by_channel": dict.fromkeys(delays_ms, 0.5),
        "measured_by_channel": {topic: {"kind": "sensor_delay"} for topic in delays_ms},
    }
    path = write("t.mcap", events, session_metadata={"sync": sync})
    due = [
        Event(e.topic, e.timestamp_ns - delays_ms.get(e.topic, 0) * 10**6, e.data) for e in events
    ]
    due.sort(key=lambda event: event.timestamp_ns)
    aligned = xebench.read_events(path, [*delays_ms, "/x"], aligned=True)
    assert len(aligned) == len(due) and [*iter(aligned)] == due and aligned[-1] == due[-1]


def test_each_trial_stores_the_fit_of_its_own_events():
    rig = rig_file(body='driver = "mock"', skin='driver = "bench_support:Sensor"')
    folder = xebench.run("keypress-ldr", rig=rig, trials=2)["output"]
    events = xebench.read_events(f"{folder}/trial-002.mcap")
    (fit,) = [event.data for event in events if event.topic == "/dexbench/clock"]
    assert fit["device"] == "skin"
    assert fit["segments"][0]["count"] == sum(event.topic == TOUCH for event in events)
