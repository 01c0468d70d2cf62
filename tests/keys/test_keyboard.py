import time

import pytest
from evdev import ecodes as e

from keys_support import bench, collect, evemu, score, start, until
from xebench.errors import DeviceFault
from xebench_adapters.emulators.plug import Unplugging
from xebench_adapters.emulators.world import PRESSED_DEPTH, REST_DEPTH, World
from xebench_adapters.keys.keyboard import KeyboardDriver

DROPPED = (e.EV_SYN, e.SYN_DROPPED, 0)


@pytest.fixture
def shared_bench():
    return bench()


@pytest.fixture
def keyboard(shared_bench):
    (device,) = KeyboardDriver().build("keys", shared_bench)
    device.connect()
    yield device
    device.close()


def tap(keyboard, *codes):
    for code in codes:
        keyboard.source.send((e.EV_KEY, code, 1))
        keyboard.source.send((e.EV_KEY, code, 0))


def said(events):
    return [(event.data["kind"], event.data.get("key")) for event in events]


def test_an_event_keeps_the_stamp_of_its_source(keyboard):
    keyboard.source.send((e.EV_KEY, e.KEY_LEFT, 1), at_ns=12_345_678_000)
    (event,) = collect(keyboard, 1)
    assert (event.timestamp_ns, event.data) == (12_345_678_000, {"kind": "key_down", "key": "LEFT"})


def test_a_held_key_repeats_and_is_one_press(keyboard, shared_bench):
    world, t0_ns = shared_bench.shared(World), start(keyboard)
    world.move({"index": PRESSED_DEPTH}, 0.01)
    events = collect(keyboard, lambda seen: said(seen).count(("key_repeat", "LEFT")) >= 3)
    assert keyboard.unready() == "LEFT is held down"
    for up, down, key in (("index", "middle", "DOWN"), ("middle", "ring", "RIGHT")):
        world.move({up: REST_DEPTH, down: PRESSED_DEPTH}, 0.01)
        collect(keyboard, lambda seen, key=key: ("key_down", key) in said(seen), events)
    assert score("keypress-ldr", t0_ns, events).success


def test_a_second_down_with_no_up_between_is_a_repeat(keyboard):
    keyboard.source.send((e.EV_KEY, e.KEY_LEFT, 1), (e.EV_KEY, e.KEY_LEFT, 1))
    assert said(collect(keyboard, 2)) == [("key_down", "LEFT"), ("key_repeat", "LEFT")]


def test_a_key_that_was_down_before_opening_holds_up_the_trial(keyboard, shared_bench):
    world = shared_bench.shared(World)
    keyboard.close()
    world.move({"ring": PRESSED_DEPTH}, 0)
    keyboard.connect()
    assert keyboard.unready() == "RIGHT is held down"
    world.move({"ring": REST_DEPTH}, 0)
    until(lambda: keyboard.unready() is None)


def test_an_overflow_in_a_trial_is_recorded_and_is_a_fault(keyboard):
    start(keyboard)
    keyboard.source.send((e.EV_KEY, e.KEY_LEFT, 1))
    keyboard.source.send(DROPPED, (e.EV_KEY, e.KEY_LEFT, 0))
    tap(keyboard, e.KEY_RIGHT)
    events = []
    with pytest.raises(DeviceFault) as fault:
        collect(keyboard, 10, events)
    assert fault.value.reason == "keyboard_overflow"
    assert said(events) == [("key_down", "LEFT"), ("gap", None)]
    assert "LEFT" not in events[1].data["held"]
    start(keyboard)
    tap(keyboard, e.KEY_DOWN)
    assert said(collect(keyboard, 2)) == [("key_down", "DOWN"), ("key_up", "DOWN")]


def test_an_overflow_between_trials_leaves_no_key_stuck(keyboard):
    keyboard.source.send((e.EV_KEY, e.KEY_LEFT, 1))
    keyboard.source.send(DROPPED, (e.EV_KEY, e.KEY_LEFT, 0))
    collect(keyboard, 2)
    assert keyboard.unready() is None
    assert keyboard.health()["overflows"] == 1


def test_the_marker_left_by_the_clock_switch_costs_no_key(keyboard):
    start(keyboard)
    keyboard.source.send_raw([DROPPED], at_ns=time.monotonic_ns() - 10**10)
    tap(keyboard, e.KEY_LEFT)
    assert said(collect(keyboard, 2)) == [("key_down", "LEFT"), ("key_up", "LEFT")]


def test_an_unplugged_keyboard_is_a_fault_and_is_reopened_for_the_next_trial():
    (keyboard,) = KeyboardDriver(emulator=Unplugging(0.01)).build("keys", bench())
    keyboard.connect()
    start(keyboard)
    with pytest.raises(DeviceFault, match="unplugged") as fault:
        collect(keyboard, 1)
    assert fault.value.reason == "keyboard_lost"
    start(keyboard)
    tap(keyboard, e.KEY_MUTE)
    assert said(collect(keyboard, 2))[0] == ("key_down", "MUTE")
    keyboard.close()


def test_a_recorded_keyboard_gives_two_presses_and_three_repeats(keyboard, shared):
    keyboard.source.send_raw(evemu(shared / "data/evemu/logitech_k400_plus.events"))
    assert said(collect(keyboard, 6)) == [
        ("key_up", "ENTER"),
        ("key_down", "LEFTCTRL"),
        *[("key_repeat", "LEFTCTRL")] * 3,
        ("key_down", "C"),
    ]
    assert keyboard.unready() == "C, LEFTCTRL is held down"


def test_a_recorded_mouse_presses_no_key(keyboard, shared):
    keyboard.source.send_raw(evemu(shared / "data/evemu/ultrathin_touch_mouse.events"))
    tap(keyboard, e.KEY_END)
    assert said(collect(keyboard, 2)) == [("key_down", "END"), ("key_up", "END")]
