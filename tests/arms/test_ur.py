"""The UR driver where ur-rtde, or a stop from a second thread, could catch it out."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest

from arms_support import arm_settings
from xebench.errors import DeviceFault
from xebench.rig.devices import Bench
from xebench.rig.file import load_driver
from xebench_adapters.arms import ur_control
from xebench_adapters.arms.ur import UrArm
from xebench_adapters.contract import fault_of, wait_for


@pytest.fixture
def arm(tmp_path):
    bench = Bench("pick-place-ab", tmp_path, tmp_path / "rig", emulate=True)
    with closing(UrArm(load_driver(arm_settings("ur"), "arm"), bench)) as arm:
        arm._receiver_class = Mock(wraps=arm._receiver_class)
        arm.connect()
        yield arm


def playing(arm):
    return json.loads(arm.emulator.tell("status"))["playing"]


def test_halts_from_other_threads_are_safe_while_it_starts_and_while_it_moves(arm):
    assert arm._receiver_class.call_args.kwargs["rt_priority"] < 0
    arm.halt()
    with ThreadPoolExecutor() as threads:
        starting = threads.submit(arm.engage)
        wait_for(lambda: arm._program)
        arm.halt()
        with pytest.raises(DeviceFault, match="is stopped"):
            starting.result()
        wait_for(lambda: not playing(arm))
        arm.engage()
        here = arm.position()
        halts = [threads.submit(arm.halt) for _ in range(3)]
        wait_for(lambda: arm.send(here) or all(halt.done() for halt in halts))
        assert [halt.exception() for halt in halts] == [None] * 3
    arm.send(here + 0.2)
    wait_for(lambda: not playing(arm))
    assert arm.position() == pytest.approx(here, abs=1e-3)


def test_a_lowered_speed_slider_starts_no_trial_and_makes_one_under_way_invalid(arm):
    arm.enable()
    arm.emulator.tell("slider=0.4")
    wait_for(arm.unready)
    assert "speed slider is at 40%" in arm.unready()
    arm.check()
    arm.emulator.tell("slider=1")
    wait_for(lambda: arm.unready() is None)
    arm.zero()
    arm.emulator.tell("slider=0.9")
    assert fault_of(arm).reason == "arm_slowed"
    arm.stop()
    wait_for(lambda: not playing(arm))


def test_the_dashboard_ends_a_script_that_hears_no_command(arm):
    arm.engage()
    ur_control.end_paused_script(arm._address)
    assert not playing(arm)


def test_a_stop_overtakes_targets_that_were_not_yet_sent():
    control, (targets, sink) = Mock(), os.pipe()
    os.write(sink, ur_control.TARGET.pack(*[1.0] * 6))
    os.close(sink)
    ur_control.follow(control, 0.01, targets)
    os.close(targets)
    control.servoJ.assert_not_called()
