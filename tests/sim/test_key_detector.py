import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xebench_adapters.sim.keys import ARROWS, PIANO, KeyDetector

MS = 1_000_000


def travel(keyboard, **millimetres):
    rows = np.zeros((len(next(iter(millimetres.values()))), len(keyboard.keys)))
    for column, depths in millimetres.items():
        rows[:, int(column[1:])] = np.array(depths) / 1000
    return rows.tolist()


def seen(events):
    return [(event.timestamp_ns // MS, *event.data.values()) for event in events]


def test_a_key_goes_down_at_2_mm_and_up_at_1_5_mm_without_chatter():
    rows = travel(ARROWS, k0=[0, 1.9, 2.1, 1.6, 2.4, 1.4, 1.9, 0])
    assert seen(KeyDetector(ARROWS).feed(rows, 10 * MS, MS)) == [
        (12, "key_down", "LEFT"),
        (15, "key_up", "LEFT"),
    ]


def test_keys_in_one_batch_come_in_order_of_time():
    detector = KeyDetector(ARROWS)
    events = detector.feed(travel(ARROWS, k0=[0, 0, 3], k2=[3, 3, 3]), 0, MS)
    assert seen(events) == [(0, "key_down", "RIGHT"), (2, "key_down", "LEFT")]
    assert detector.held == ["LEFT", "RIGHT"]


@pytest.mark.parametrize(("speed", "velocity"), [(0.005, 1), (0.1, 64), (0.4, 102), (5, 127)])
def test_midi_velocity_follows_the_speed_of_the_key(speed, velocity):
    depths = np.minimum((np.arange(2500) + 0.5) * speed, 10)
    (event,) = KeyDetector(PIANO).feed(travel(PIANO, k1=depths), 0, MS)
    assert event.data == {"kind": "note_on", "note": 60, "velocity": pytest.approx(velocity, abs=3)}


@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0, 10)), min_size=1), st.integers(1, 9))
def test_the_size_of_the_batches_changes_no_event(depths, size):
    first, second = zip(*depths, strict=True)
    rows, detector = travel(PIANO, k1=first, k2=second), KeyDetector(PIANO)
    batches = [detector.feed(rows[at : at + size], at * MS, MS) for at in range(0, len(rows), size)]
    assert [e for batch in batches for e in batch] == KeyDetector(PIANO).feed(rows, 0, MS)
