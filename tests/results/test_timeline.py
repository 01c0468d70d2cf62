"""A long trial's timeline, which is read a slice at a time."""

import pytest

from core_support import at, write_trial
from xebench.results.reporting.timeline import FORCE_BINS, MAX_SHAPES, read_timeline


def test_force_peaks_and_presses_do_not_depend_on_where_the_slices_fall():
    events = []
    for ms in range(8001):
        force = 9.0 if ms in (999, 1001, 7777) else 1.0
        events.append(at(ms / 1000, "/hand/tactile", finger="index", force_n=force))
        pressing = ["index"] * (500 <= ms < 2500) + ["ring"] * (ms % 4 == 0)
        events.append(at(ms / 1000, "/hand/command", pressed_fingers=pressing))
    timeline = read_timeline(write_trial(events), None)
    assert timeline.end_s == 8 and len(timeline.forces["index"]) == FORCE_BINS
    peaks = [time for time, force in timeline.forces["index"] if force == 9]
    assert peaks == pytest.approx([0.999, 1.001, 7.777])
    assert timeline.stretches["index"] == [[0.5, 2.5]]
    assert len(timeline.stretches["ring"]) == MAX_SHAPES
