import pytest

from xebench_adapters.contract import wait_for
from xebench_adapters.emulators.world import PRESSED_DEPTH, REST_DEPTH, World


def test_listeners_and_queries_agree_on_when_a_contact_happens():
    world, crossings = World(), []
    cancels = [world.on_cross(depth, crossings.append) for depth in (0.007, 0.002)]
    world.move({"ring": PRESSED_DEPTH}, 0.05)
    wait_for(lambda: len(crossings) == 2)
    shallow, deep = crossings
    assert (shallow.finger, shallow.down, shallow.speed) == ("ring", True, pytest.approx(0.4))
    assert deep.at_ns - shallow.at_ns == pytest.approx(12.5e6, abs=2)
    assert world.depth("ring", shallow.at_ns) == pytest.approx(0.002, abs=1e-8)
    assert world.force("ring", shallow.at_ns - 5_001_000) == 0
    assert world.force("ring", shallow.at_ns - 4_999_000) == pytest.approx(0.4, abs=1e-3)
    world.move({"ring": REST_DEPTH}, 0.001)
    wait_for(lambda: len(crossings) == 4)
    assert [crossing.down for crossing in crossings] == [True, True, False, False]
    for cancel in cancels:
        cancel()


def test_a_stroke_that_turns_back_in_time_presses_nothing():
    world, crossings = World(), []
    cancel = world.on_cross(0.002, crossings.append)
    world.move({"index": PRESSED_DEPTH}, 60)
    world.move({"index": REST_DEPTH, "middle": PRESSED_DEPTH}, 0.01)
    wait_for(lambda: world.depth("middle") == PRESSED_DEPTH and crossings)
    assert [crossing.finger for crossing in crossings] == ["middle"]
    cancel()
