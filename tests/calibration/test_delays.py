from collections import defaultdict

import numpy as np
import pytest

from clock_support import (
    CAMERA,
    HAND,
    KEYS,
    NOTE,
    NOTES,
    PRESS,
    TOUCH,
    pulses,
    stamped,
    tapped,
    write,
)
from xebench.calibration.clock import measure
from xebench.errors import Halt
from xebench.models import Event
from xebench.recording.reader import Recording

CONTACTS = np.array([0.8, 1.9, 3.3, 4.2, 5.5, 6.4, 7.9, 9.0, 10.3, 11.2])


def measured(events, **options):
    with Recording(write("taps.mcap", events)) as recording:
        return measure(recording, **options)


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seeds", [10, pytest.param(300, marks=pytest.mark.slow)])
def test_delays_come_out_free_of_key_travel_and_their_bounds_hold(seeds):
    errors, held = defaultdict(list), defaultdict(list)
    for seed in range(seeds):
        touch_hz = (500, 100)[seed % 2]
        events, truth = tapped(seed, touch_hz=touch_hz)
        sync = measured(events)
        for channel, true_ms in truth.items():
            found = sync.measured_by_channel[channel]
            assert found.kind == "sensor_delay"
            half_period_ms = {TOUCH: 500 / touch_hz, CAMERA: 500 / 30}.get(channel, 0)
            key = channel, max(2, half_period_ms)
            errors[key].append(abs(sync.offset_ms_by_channel[channel] - true_ms))
            held[key].append(errors[key][-1] <= found.bound_ms)
    for key, found in errors.items():
        within = np.mean(np.array(found) <= key[1])
        print(key, np.percentile(found, [50, 95, 100]).round(2), within, np.mean(held[key]))
        assert within >= 0.98
    pools = held.values() if seeds > 100 else [np.concatenate(list(held.values()))]
    assert all(np.mean(pool) >= 0.9 for pool in pools)


def test_clock_error_is_reported_apart_from_sensor_delay():
    found = measured(tapped(0)[0]).measured_by_channel
    assert 0 < found[TOUCH].clock_error_ms < 0.1
    assert found[KEYS].clock_error_ms is None


def test_a_missed_a_bounced_and_a_late_key_leave_the_delay_as_it_is():
    events, truth = tapped(1)
    keys = [event for event in events if event.topic == KEYS]
    events = [event for event in events if event not in (keys[2], keys[5])]
    events += [
        Event(KEYS, keys[n].timestamp_ns + ns, PRESS) for n, ns in ((0, 9 * 10**6), (5, 4 * 10**7))
    ]
    sync = measured(events)
    found = sync.measured_by_channel[KEYS]
    assert (found.contacts, found.missed, found.extra) == (11, 1, 1)
    assert found.outliers >= 1
    assert 2 not in sync.alignment[KEYS].index
    assert sync.offset_ms_by_channel[KEYS] == pytest.approx(truth[KEYS], abs=2)


def test_taps_at_one_speed_give_only_contact_offsets():
    events, truth = tapped(2, strokes_s=[0.4] * 10)
    sync = measured(events)
    assert sync.reference_channel == TOUCH
    assert sync.measured_by_channel[NOTES].kind == "contact_offset"
    travel_ms = (0.85 - 0.52) * 400
    expected = travel_ms + truth[NOTES] - truth[TOUCH]
    assert sync.offset_ms_by_channel[NOTES] == pytest.approx(expected, abs=8)


def test_a_persons_contacts_pair_despite_a_missed_and_a_doubled_one():
    keys = np.append(CONTACTS[1:], CONTACTS[4] + 0.15) + 0.031
    events = pulses(TOUCH, CONTACTS, "force_n") + pulses(HAND, CONTACTS + 0.012, "effort")
    events += stamped(KEYS, keys, [PRESS] * 10)
    events += stamped(KEYS, CONTACTS + 0.2, [PRESS | {"repeat": True}] * 10)
    events += stamped(NOTES, CONTACTS - 0.02, [NOTE] * 10)
    events += stamped(NOTES, CONTACTS + 0.2, [NOTE | {"velocity": 0}] * 10)
    sync = measured(events)
    expected = {TOUCH: 0, KEYS: 31, HAND: 12, NOTES: -20}
    assert sync.offset_ms_by_channel == pytest.approx(expected, abs=1)
    found = sync.measured_by_channel
    assert (found[KEYS].missed, found[KEYS].extra, found[NOTES].extra) == (1, 1, 0)
    assert found[HAND].signal == "motor current"


@pytest.mark.parametrize(
    ("touches", "keys", "words"),
    [
        (CONTACTS, CONTACTS[:3], f"{KEYS} saw 3 contacts of the 10"),
        (CONTACTS[:0], CONTACTS, f"{TOUCH} saw no contacts"),
        (CONTACTS, CONTACTS + 0.035 * (-1) ** np.arange(10), f"{KEYS} against .* residual"),
        (CONTACTS, CONTACTS[:0], f"only {TOUCH} can see"),
    ],
)
def test_a_refusal_names_the_channel(touches, keys, words):
    with pytest.raises(Halt, match=words):
        measured(pulses(TOUCH, touches, "force_n") + stamped(KEYS, keys, [PRESS] * len(keys)))


def test_readings_that_are_not_numbers_are_passed_over():
    events = pulses(TOUCH, CONTACTS, "force_n") + stamped(KEYS, CONTACTS + 0.01, [PRESS] * 10)
    events += stamped(TOUCH, [0.1, 2.5], [{"force_n": np.nan}, {"force_n": np.inf}])
    assert measured(events).offset_ms_by_channel[KEYS] == pytest.approx(10, abs=1)
