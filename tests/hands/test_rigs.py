"""The shipped rigs, rehearsed through the command."""

from pathlib import Path

import pytest

import xebench
from stop_support import LOG, events
from xebench.rig.assembly import Assembly
from xebench.rig.file import find_rig
from xebench_adapters.contract import fault_of

slow = pytest.mark.slow
RIGS = ["leap-piano", "inspire-keyboard"]
RIGS += [pytest.param(rig, marks=slow) for rig in ("leap-keyboard", "wuji-keyboard", "wuji-piano")]
RIGS += [pytest.param(f"{maker}-keyboard", marks=slow) for maker in ("dynamixel", "feetech")]


def task_of(rig):
    return "piano-seq" if "piano" in str(rig) else "keypress-ldr"


def run(cli, rig, *options, policy="scripted", trials=1):
    options += ("--task", task_of(rig), "--policy", policy, "--trials", trials)
    done = cli("run", "--rig", rig, "--emulate", *options)
    assert done.status == 0, done.err
    return done.json


def edited(rig, old, new):
    text = find_rig(rig).read_text()
    assert old in text
    (path := Path(f"my-{rig}.toml")).write_text(text.replace(old, new))
    return path


@pytest.mark.parametrize("rig", RIGS)
def test_a_shipped_rig_succeeds_with_no_set_up(cli, rig):
    summary = run(cli, rig)["summary"]
    assert (summary["success_rate"], summary["origin"], summary["mock"]) == (1, "emulated", True)


@pytest.mark.parametrize(
    ("rig", "name", "reason"),
    [
        ("leap-keyboard", "hand", "hand_lost"),
        pytest.param("leap-keyboard", "keyboard", "keyboard_lost", marks=slow),
        pytest.param("leap-piano", "touch", "touch_lost", marks=slow),
        pytest.param("leap-piano", "piano", "midi_lost", marks=slow),
        pytest.param("inspire-keyboard", "hand", "hand_lost", marks=slow),
        pytest.param("wuji-piano", "hand", "hand_lost", marks=slow),
    ],
)
def test_unplugging_spoils_one_trial_and_the_next_reopens_the_device(cli, rig, name, reason):
    heading = f"[devices.{name}]\n"
    path = edited(rig, heading, heading + "emulator = { unplug_after_s = 0.3 }\n")
    first, second = run(cli, path, trials=2)["summary"]["trials"]
    assert (first["invalid"], first["reason"]) == (True, reason)
    assert second["success"]


def test_the_hand_is_released_before_the_loss_of_a_sensor_is_reported(monkeypatch):
    monkeypatch.setenv("XEBENCH_MOTOR_LOG", str(Path(LOG).absolute()))
    with Assembly("leap-piano", "piano-seq", emulate=True) as assembly:
        assembly.followers["hand"].gate.open(assembly.clock.now_ns())
        assert "powered" in events("hand") and "stopped" not in events("hand")
        assembly.devices["touch"].emulator.unplug()
        assert fault_of(assembly).reason == "touch_lost"
        assert "stopped" in events("hand")


@pytest.mark.parametrize("rig", ["wuji-keyboard", pytest.param("leap-piano", marks=slow)])
def test_the_glove_drives_a_hand_and_is_recorded(cli, rig):
    done = run(cli, rig, "--operator", "wuji-glove", policy="teleop")
    assert done["summary"]["success_rate"] == 1
    recorded = xebench.read_events(Path(done["output"]) / "trial-001.mcap")
    skeletons = [event for event in recorded if event.topic == "/glove/skeleton"]
    assert len(skeletons[0].data["points"]) == 21
