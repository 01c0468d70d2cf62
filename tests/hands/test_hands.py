"""What all three hands promise."""

import numpy as np
import pytest

from xebench.errors import DeviceFault, InputError, SafetyStop
from xebench_adapters import stream
from xebench_adapters.contract import collect, fault_of, wait_for
from xebench_adapters.emulators.world import PRESSED_DEPTH, REST_DEPTH
from xebench_adapters.hands import inspire_frames

each_hand = pytest.mark.parametrize("driver", ["leap", "inspire", "wuji"])
serial_hands = pytest.mark.parametrize("driver", ["leap", "inspire"])
OVERLOAD = {
    "leap": lambda emulator: emulator.motors[5].shut_down(0x20),
    "inspire": lambda emulator: emulator.registers.__setitem__(inspire_frames.ERRORS + 2, 1),
    "wuji": lambda emulator: emulator.trip(8, 0x2102),
}
BREAK = {
    "leap": lambda emulator: emulator.motors[5].shut_down(0x10),
    "inspire": lambda emulator: emulator.registers.__setitem__(inspire_frames.ERRORS + 2, 8),
    "wuji": lambda emulator: emulator.trip(8, 0x2002),
}


def move(hand, pose):
    hand.command(np.array(pose))
    wait_for(lambda: np.allclose(hand.position(), pose, atol=0.003))


@each_hand
def test_the_poses_put_one_fingertip_on_its_key_and_load_its_motor(connect, world, driver):
    hand = connect(driver)
    hand.enable()
    poses = hand.poses()
    move(hand, poses.pressed["middle"])
    assert world.depth("middle") == pytest.approx(PRESSED_DEPTH, abs=5e-4)
    assert world.depth("index") == pytest.approx(REST_DEPTH, abs=5e-4)
    hand.read()
    effort = collect(hand, 2)[-1].data["effort"]
    assert hand.joints.names[effort.argmax()].startswith("middle")
    assert effort.max() > 0.1
    for grasp in poses.grasps.values():
        move(hand, grasp.closed)
        assert world.grip() > 0.98
    move(hand, poses.open)
    assert world.grip() < 0.02


@each_hand
def test_commands_do_nothing_before_enable_or_after_stop(connect, driver):
    hand = connect(driver)
    for _ in range(2):
        hand.command(np.array(hand.poses().pressed["index"]))
        hand.read()
        assert np.abs(collect(hand, 5)[-1].data["position"]).max() < 0.01
        hand.enable()
        hand.stop()


@each_hand
def test_targets_are_cut_to_the_joint_ranges(connect, driver):
    hand = connect(driver)
    hand.enable()
    hand.command(hand.joints.upper + 1)
    wait_for(lambda: np.allclose(hand.position(), hand.joints.upper, atol=0.003))


@each_hand
def test_an_overload_is_a_safety_stop_and_the_next_trial_clears_it(connect, driver):
    hand = connect(driver)
    hand.enable()
    OVERLOAD[driver](hand.emulator)
    with pytest.raises(SafetyStop, match="middle"):
        fault_of(hand)
    with pytest.raises(SafetyStop):
        hand.prepare({})  # nobody has stopped it, so nobody has seen it
    hand.stop()
    hand.prepare({})
    hand.enable()
    move(hand, hand.poses().pressed["middle"])


@each_hand
def test_a_breakdown_is_a_fault_of_the_bench(connect, driver):
    hand = connect(driver)
    hand.enable()
    BREAK[driver](hand.emulator)
    fault = fault_of(hand)
    assert fault.reason == "hand_fault"
    assert "middle" in str(fault)


@each_hand
def test_nothing_is_powered_when_reads_fail_from_the_start(build, driver, monkeypatch):
    monkeypatch.setattr(stream, "FIRST_READING_S", 0.2)
    hand = build(driver, emulator={"missing": 1})
    for step in (hand.connect, hand.position, hand.enable):
        with pytest.raises(DeviceFault):
            step()
    assert not hand.powered
    assert not hand.emulator.servos.state()[0].any()


@each_hand
def test_lasting_silence_is_a_fault_and_no_old_position_is_given(connect, driver):
    hand = connect(driver)
    hand.emulator.faults.missing = 1
    assert fault_of(hand).reason in ("hand_lost", "hand_stale")
    with pytest.raises(DeviceFault):
        hand.position()


@each_hand
def test_stopping_a_hand_that_is_known_to_be_lost_warns_once(connect, bench, driver):
    hand = connect(driver)
    hand.enable()
    hand.emulator.unplug()
    fault_of(hand)
    hand.stop()
    hand.stop()
    (warning,) = bench.operator.warnings
    assert "may still be holding" in warning


@pytest.mark.parametrize(("driver", "name"), [("leap", "middle_mcp"), ("wuji", "index_mcp_abd")])
def test_a_motor_that_refuses_to_stop_is_named_and_the_others_stop(connect, driver, name):
    hand = connect(driver)
    hand.enable()
    emulator = hand.emulator
    if driver == "leap":
        emulator.motors[5].stuck = True
    else:
        emulator.stuck.add(5)
    with pytest.raises(DeviceFault, match=f": {name} [^,]*did not stop"):
        hand.stop()
    on = (
        [m.table[64] for m in emulator.motors] if driver == "leap" else np.equal(emulator.states, 2)
    )
    assert np.flatnonzero(on).tolist() == [5]


@serial_hands
def test_bad_replies_are_retried_and_counted_and_never_become_readings(connect, driver):
    hand = connect(driver, rate_hz=200)
    hand.enable()
    move(hand, rest := hand.poses().rest)
    hand.read()
    faults = hand.emulator.faults
    faults.corrupt, faults.missing, faults.noise = 0.02, 0.01, 0.2
    events = []
    wait_for(lambda: events.extend(hand.read()) or hand.health()["retries"] >= 3)
    assert all(np.allclose(event.data["position"], rest, atol=0.004) for event in events)


@serial_hands
def test_a_slow_adapter_shows_in_the_round_trip_and_cannot_hold_up_a_stop(connect, driver):
    hand = connect(driver, rate_hz=100)
    hand.enable()
    hand.emulator.faults.delay_ms = 16
    hand.zero()
    hand.read()
    collect(hand, 7)
    assert hand.health()["round_trip_ms"] >= 16
    hand.stop()
    assert not hand.powered


@pytest.mark.parametrize(
    ("driver", "keys", "named"),
    [
        ("leap", {"current_limit_ma": 2000}, "current_limit_ma"),
        ("leap", {"serial": 7}, "serial"),
        ("leap", {"emulator": {"delay": 16}}, "delay"),
        ("inspire", {"force_limit_g": 0}, "force_limit_g"),
        ("wuji", {"effort_share": 1.5}, "effort_share"),
        ("anyskin", {"fingers": ["index", "index"]}, "fingers"),
        ("serial-csv", {"columns": ["ticks"]}, "columns"),
        ("serial-csv", {"columns": ["idnex"]}, "columns"),
        ("serial-csv", {"threshold": float("nan")}, "threshold"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(build, driver, keys, named):
    with pytest.raises(InputError, match=named):
        build(driver, **keys)
