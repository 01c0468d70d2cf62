import json
import shutil
from pathlib import Path

import pytest

from bench_support import calls, rig_file
from xebench.calibration.doctor import Measurement, device_checks, disk_check, examine
from xebench.rig.assembly import Assembly
from xebench.rig.devices import DeviceInfo
from xebench.stopping.interrupts import Interrupts
from xebench.tasks.keypress import TASK
from xebench_adapters.hands.servo_hand import ServoDriver

SENSOR = 'driver = "bench_support:Sensor"\n'


def by_name(report):
    return {(check["subject"], check["name"]): check for check in report["checks"]}


def test_a_sound_rig_passes_and_its_measurement_is_saved(cli):
    done = cli("doctor", "--rig", "sim-slim")
    assert done.status == 0
    saved = json.loads(Path(done.json["output"]).read_text())
    assert saved["ok"]
    assert saved["devices"]["body.hand"]["rate_hz"] == pytest.approx(200, rel=0.01)


def test_every_device_is_reported_whichever_fail_and_nothing_is_switched_on(cli):
    rig = rig_file(
        absent=SENSOR + 'fails_at = "connect"',
        body='driver = "bench_support:Watched"',
        dying=SENSOR + 'fails_at = "read"',
        slow=SENSOR + "delivers_hz = 100\nhealth = { retries = 3 }",
        miscounted=SENSOR + "tick_hz = 2e6",
        sound=SENSOR,
    )
    done = cli("doctor", "--rig", rig, "--seconds", 0.5)
    checks = by_name(done.json)
    assert done.status == 1
    failed = {key for key, check in checks.items() if check["status"] == "failed"}
    assert failed == {
        ("absent", "connection"),
        ("dying", "readings"),
        ("slow", "rate"),
        ("miscounted", "clock"),
    }
    assert checks["slow", "errors"]["status"] == "warning"
    assert checks["sound", "rate"]["status"] == checks["sound", "clock"]["status"] == "ok"
    assert calls() == ["stop", "close"]


def test_a_joint_far_outside_its_range_fails_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(ServoDriver, "own_process", lambda *_: False)  # to reach its emulator
    assembly = Assembly("leap-keyboard", TASK.id, emulate=True)
    assembly.devices["hand"].emulator.motors[1].reading = (0, 0, 4000)
    report = examine(assembly, TASK, 0.1, tmp_path, Interrupts())
    (check,) = [check for check in report.checks if check.name == "joint range"]
    assert check.status == "failed" and "index_mcp reads 2.99 rad" in check.detail


def test_untaught_poses_are_named_with_the_next_step(cli):
    done = cli(
        "doctor", "--rig", rig_file(body='driver = "bench_support:Watched"'), "--seconds", 0.5
    )
    assert done.status == 0
    assert "xebench calibrate poses" in by_name(done.json)["rig", "task"]["detail"]


def test_a_16_ms_round_trip_puts_100_hz_out_of_reach_and_the_timer_is_suggested(cli):
    hand = 'driver = "leap"\nserial = "x"\nrate_hz = 100\nemulator = { delay_ms = 16 }'
    done = cli("doctor", "--rig", rig_file(hand=hand), "--emulate", "--seconds", 1)
    assert done.status == 1
    assert "100 Hz is out of reach" in done.err
    assert "latency_timer" in done.err
    measured = json.loads(Path(done.json["output"]).read_text())["devices"]["hand"]
    assert measured["health"]["round_trip_ms"] >= 16
    assert measured["rate_hz"] < 65


def test_a_timer_left_at_16_ms_fails_even_where_the_rate_is_met():
    info = DeviceInfo(role="hand", manufacturer="", model="hand", rate_hz=30)
    health = {"round_trip_ms": 17, "latency_timer_ms": 16, "latency_timer": "/sys/x/latency_timer"}
    checks = device_checks("hand", Measurement(info=info, rate_hz=30, health=health), None)
    (failed,) = [check for check in checks if check.status == "failed"]
    assert "echo 1 | sudo tee /sys/x/latency_timer" in failed.detail


def test_a_round_that_would_not_fit_on_the_disk_fails():
    free = shutil.disk_usage(".").free
    assert disk_check(Path("not/yet/made"), free / 100, TASK).status == "failed"
