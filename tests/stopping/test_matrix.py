"""Each way of stopping, in each phase, stops the motors of each emulated hand and arm.

`make test` runs a sample that has each way, phase and hand. The rest is marked slow.
"""

import itertools
import os
import signal
import termios
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from core_support import results, wait_for
from ros_support import ARM, arm_urdf
from stop_support import WAYS, Rehearsal, events, motors
from xebench.rig.file import find_rig

HANDS = (
    "leap-keyboard",
    "dynamixel-keyboard",
    "feetech-keyboard",
    "inspire-keyboard",
    "wuji-keyboard",
    "ros2-keyboard",
)
ARMS = ("yam-wuji", "ur-leap", "franka-leap", "ros2-arm.toml")
PHASES = ("homing", "start-up", "reset", "hang", "trial", "calibration", "parking")
POLICY = ("--policy", "custom", "--policy-factory", "stop_support:Restless")
SAMPLE = {
    ("leap-keyboard", "homing", "Ctrl-\\"),
    ("inspire-keyboard", "start-up", "Space"),
    ("wuji-keyboard", "reset", "SIGHUP"),
    ("leap-keyboard", "hang", "Ctrl-Z"),
    ("wuji-keyboard", "trial", "Ctrl-C"),
    ("leap-keyboard", "calibration", "SIGTERM"),
    ("yam-wuji", "homing", "Space"),
}


def cells():
    for cell in itertools.product(HANDS + ARMS, PHASES, WAYS):
        if cell[1] != "parking" or cell[0] == "yam-wuji":
            yield pytest.param(*cell, marks=() if cell in SAMPLE else pytest.mark.slow)


def write_ros_arm(rig):
    """No rig with a ROS 2 arm is shipped, since it needs the user's own model."""
    Path("arm.urdf").write_text(arm_urdf())
    others = find_rig("ur-leap").read_text().partition("[devices.hand]")[2]
    Path(rig).write_text(f"[devices.arm]\n{ARM}[devices.hand]{others}")


def rehearse(rig, phase, *more, redirect=""):
    if rig == "ros2-arm.toml":
        write_ros_arm(rig)
    task = ("--task", "pick-place-ab" if rig in ARMS else "keypress-ldr", "--rig", rig)
    if phase == "calibration":
        return Rehearsal("calibrate", "poses" if rig in ARMS else "clock", *task)
    policy, trials = ("reset", 1) if phase == "parking" else (phase, 2)
    run = ("run", *task, *POLICY, "--run-id", "r", "--trials", trials, *more)
    return Rehearsal(*run, redirect=redirect, env={"STOP_PHASE": policy})


def enter(person, rig, phase):
    """Return when the phase is under way, with the roles that are powered in it."""
    roles = ["arm", "hand"] if rig in ARMS else ["hand"]
    if phase in ("homing", "calibration"):
        person.until(lambda: all("powered" in events(role) for role in roles))
        if rig not in ARMS and phase == "calibration":
            person.until(lambda: events("hand").count("target") > 20)
    elif phase == "parking":
        person.until(lambda: "must park" in person.seen)
        began_ns = time.monotonic_ns()
        person.until(lambda: events("arm", began_ns).count("target") > 20)
        roles = ["arm"]
    else:
        person.until(Path(phase).exists)
    return roles


def require_stopped(person, roles, since_ns):
    for role in roles:
        person.await_stop(role, since_ns)
    settled_ns = time.monotonic_ns() + 300_000_000
    time.sleep(0.6)
    for role in roles:
        later = motors(role, settled_ns)
        # An arm that never left its rest is switched off as the command ends.
        rest = motors(role)[0]["position"]
        later = [line for line in later if (line["event"], line["position"]) != ("limp", rest)]
        assert {line["event"] for line in later} <= {"stopped", "target"}, person.seen
        # An arm that holds may be sent its place again, but no hand is sent anything.
        targets = [line["position"] for line in later if line["event"] == "target"]
        assert not targets or (role == "arm" and np.ptp(targets, axis=0).max() < 0.01)


@pytest.mark.parametrize(("rig", "phase", "way"), list(cells()))
def test_the_motors_stop_and_stay_stopped(rig, phase, way):
    with rehearse(rig, phase) as person:
        roles = enter(person, rig, phase)
        require_stopped(person, roles, person.stop(way))


@pytest.mark.parametrize(
    ("phase", "redirect", "more"),
    [
        ("trial", "2>&1 | tee run.log", ()),
        ("helper", "> run.log 2>&1", ("--in-process",)),
        pytest.param("helper", "", (), marks=pytest.mark.slow),
        pytest.param("spin", "", ("--in-process",), marks=pytest.mark.slow),
    ],
)
def test_space_works_wherever_output_goes_and_whoever_reads_input(phase, redirect, more):
    with rehearse("leap-keyboard", phase, *more, redirect=redirect) as person:
        roles = enter(person, "leap-keyboard", phase)
        require_stopped(person, roles, person.stop("Space"))
        person.until(lambda: "ended in a stop" in person.seen, answer=None)
    (trial,) = results("runs/r")["trials"]
    assert (trial["success"], trial["invalid"], trial["stopped"]) == (False, False, True)


@pytest.mark.parametrize(
    "rig", [HANDS[0], *(pytest.param(rig, marks=pytest.mark.slow) for rig in HANDS[1:])]
)
def test_space_stops_a_hand_while_the_policy_holds_the_interpreter_lock(rig):
    with rehearse(rig, "regex", "--in-process") as person:
        roles = enter(person, rig, "regex")
        require_stopped(person, roles, person.stop("Space"))


@pytest.mark.parametrize("way", ["Ctrl-C", pytest.param("Space", marks=pytest.mark.slow)])
def test_no_motor_comes_on_after_a_stop_while_the_arm_connects(way):
    def arm_process_runs():
        children = Path(f"/proc/{person.pid}/task/{person.pid}/children").read_text().split()
        with suppress(OSError):  # a short-lived child may have ended since
            return any("driver_process" in Path(f"/proc/{c}/cmdline").read_text() for c in children)

    with Rehearsal("run", "--task", "pick-place-ab", "--rig", "yam-wuji") as person:
        person.until(arm_process_runs)
        person.stop(way)
        assert person.finish() != 0 and motors() == [], person.seen


def test_a_rig_whose_xebench_is_frozen_is_stopped_anyway_and_the_trial_counts():
    with rehearse("wuji-keyboard", "trial") as person:
        roles = enter(person, "wuji-keyboard", "trial")
        os.kill(person.pid, signal.SIGSTOP)
        require_stopped(person, roles, time.monotonic_ns())
        os.kill(person.pid, signal.SIGCONT)
        person.until(lambda: "ended in a stop" in person.seen, answer=None)
    (trial,) = results("runs/r")["trials"]
    assert (trial["reason"], trial["invalid"]) == ("safety_stop", False)
    assert "went silent" in trial["error"]


@pytest.mark.parametrize(
    "rig", [HANDS[0], *(pytest.param(rig, marks=pytest.mark.slow) for rig in HANDS[1:])]
)
def test_a_hand_is_stopped_when_xebench_is_killed(rig):
    with rehearse(rig, "trial") as person:
        enter(person, rig, "trial")
        since_ns = time.monotonic_ns()
        os.kill(person.pid, signal.SIGKILL)
        wait_for(lambda: "stopped" in events("hand", since_ns))
    assert "powered" not in events("hand", since_ns)


def test_a_hand_asks_once_before_its_first_motion_and_a_no_leaves_it_unpowered():
    run = ("run", "--task", "keypress-ldr", "--rig", "leap-keyboard", "--trials", 2)
    with Rehearsal(*run) as person:
        person.until(lambda: "was not confirmed" in person.seen, answer="no")
        assert person.finish() == 1 and events("hand") == []
    with Rehearsal(*run) as person:
        person.until(lambda: "2/2 succeeded" in person.seen)
        assert person.seen.count("[yes/no]") == 1


def test_keys_still_work_after_a_shell_has_reset_the_terminal_of_a_suspended_run():
    with rehearse("leap-keyboard", "hang") as person:
        cooked = termios.tcgetattr(person.fd)
        enter(person, "leap-keyboard", "hang")
        cooked[3] |= termios.ICANON
        os.kill(person.pid, signal.SIGSTOP)
        termios.tcsetattr(person.fd, termios.TCSANOW, cooked)
        os.kill(person.pid, signal.SIGCONT)
        person.until(lambda: not termios.tcgetattr(person.fd)[3] & termios.ICANON)
        require_stopped(person, ["hand"], person.stop("Space"))
