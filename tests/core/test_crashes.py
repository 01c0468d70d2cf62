"""Signals, kills and failing disks lose no finished trial."""

import json
import random
import resource
import shlex
import signal
import threading
import time
from pathlib import Path

import pytest

import xebench
from core_support import ENV, Script, SteppedBody, reasons, results, running, wait_for
from xebench import Event
from xebench.recording import recorder
from xebench.recording.reader import Recording
from xebench.recording.writer import Writer
from xebench.running import run
from xebench.running.supervisor import Supervisor
from xebench.stopping.monitor import STOP_SIGNALS

RUN = ("run", "--task", "keypress-ldr", "--run-id", "r")
LOGGED = (*RUN, "--adapter", "core_support:Logged")


def recordings():
    return {path.name: path.read_bytes() for path in Path("runs/r").glob("*.mcap")}


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_closes_the_body_and_keeps_every_trial(number):
    Path("hang").write_text("002")
    with running(*LOGGED) as process:
        wait_for(Path("hanging").exists)
        process.send_signal(number)
        out, err = process.communicate()
    assert process.returncode == 128 + number and "Traceback" not in err
    assert Path("closed").exists()
    assert reasons(json.loads(out)) == ["success", "interrupted"]
    assert results("runs/r")["success_rate"] == 0.5
    assert xebench.score("runs/r/trial-002.mcap").metrics["key_events"] == ["LEFT", "DOWN"]


def test_more_signals_abandon_a_close_that_hangs_and_the_trial_is_still_stored():
    Path("hang").write_text("001")
    Path("hang-closing").touch()
    with running(*LOGGED) as process:
        wait_for(Path("hanging").exists)
        process.send_signal(signal.SIGINT)
        wait_for(Path("closed").exists)
        wait_for(lambda: process.send_signal(signal.SIGTERM) or process.poll() is not None)
        _, err = process.communicate()
    assert reasons({"summary": results("runs/r")}) == ["interrupted"]
    assert "may not have stopped" in err


def test_resume_keeps_the_killed_trial_and_finishes_the_round_unless_something_changed(cli):
    session = Path("session.json")
    session.write_text('{"calib_id": "one"}')
    Path("hang").write_text("003")
    with running(*LOGGED, "--trials", 4, "--session-metadata", session) as process:
        wait_for(Path("hanging").exists)
        assert cli("run", "--resume", "runs/r").refused("still going")
        process.kill()
    before = recordings()
    assert cli("score", "--mcap", "runs/r/trial-003.mcap").refused("truncated")
    session.write_text('{"calib_id": "two"}')
    assert cli("run", "--resume", "runs/r", env=ENV).refused("session file has changed")
    assert recordings() == before
    session.write_text('{"calib_id": "one"}')
    done = cli("run", "--resume", Path("runs/r").absolute(), env=ENV, cwd="/").json
    assert reasons(done) == ["success", "success", "interrupted", "success"]
    assert done["summary"]["trials"][2]["metrics"]["key_events"] == ["LEFT", "DOWN"]
    del before["trial-003.mcap"]
    assert before.items() <= recordings().items()


def test_resume_refuses_a_changed_rig():
    rig = Path("bench.toml")
    rig.write_text('[devices.body]\ndriver = "mock"\n')
    xebench.run("keypress-ldr", rig=rig, trials=1, run_id="r")
    rig.write_text("control_hz = 50\n" + rig.read_text())
    with pytest.raises(xebench.InputError, match="rig or its calibration has changed"):
        run.resume(Path("runs/r"), Supervisor())


@pytest.mark.parametrize(
    "kills", [4, pytest.param(200, marks=[pytest.mark.slow, pytest.mark.timeout(3000)])]
)
def test_kills_at_random_moments_change_no_finished_trial_and_leave_no_process(kills):
    chance, finished, losses_ms = random.Random(7), {}, [0]
    arguments = (
        *RUN,
        "--adapter",
        "core_support:Streaming",
        "--trials",
        5000,
        "--policy",
        "custom",
    )
    arguments += ("--policy-factory", "core_support:announced")
    for _ in range(kills):
        Path("pid").unlink(missing_ok=True)
        with running(*arguments) as process:
            wait_for(lambda: Path("pid").exists() and Path("pid").read_text())
            time.sleep(chance.uniform(0, 1))
            process.kill()
            killed_ns = time.monotonic_ns()
        status = Path(f"/proc/{Path('pid').read_text()}/stat")
        wait_for(lambda: not status.exists() or " Z " in status.read_text())  # noqa: B023
        trials, files = results("runs/r")["trials"], recordings()
        assert len(files) - len(trials) in (0, 1)
        for trial in trials:
            now = (trial, files[trial["mcap"]])
            assert finished.setdefault(trial["trial_id"], now) == now
            assert trial["reason"] in ("success", "interrupted")
        assert len(trials) == len(finished)
        if files[last := max(files)]:
            with Recording(Path("runs/r", last)) as file:
                stamps = [message.timestamp_ns for _, message in file.surviving()]
                if file.cut and (newest := max([file.run.get("t0_ns", 0), *stamps])):
                    losses_ms.append((killed_ns - newest) / 1e6)
        arguments = ("run", "--resume", "runs/r")
    assert finished
    print(f"{len(losses_ms) - 1} cut files; the worst lost {max(losses_ms):.0f} ms")


def test_a_full_disk_stops_the_body_and_the_run_can_be_resumed(cli):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3300, 3300))

    options = ("--trials", 2, "--output", "Jo's  runs; $HOME")
    done = cli(*LOGGED, *options, env=ENV, preexec_fn=little_room)
    assert done.status == 1 and "cannot write" in done.err
    assert Path("closed").exists()
    printed = done.err.rpartition("go on with `xebench ")[2].partition("`")[0]
    again = cli(*shlex.split(printed), env=ENV).json
    assert len(reasons(again)) == 2 and reasons(again)[1] == "success"
    assert "interrupted" not in reasons(again)


@pytest.mark.parametrize(
    ("topic", "reason"), [("/camera/a", "success"), ("/hand/command", "evidence_lost")]
)
def test_a_stalled_disk_never_blocks_the_loop_and_drops_are_counted(monkeypatch, topic, reason):
    flowing, write = threading.Event(), Writer.write
    monkeypatch.setattr(Writer, "write", lambda *args: flowing.wait() and write(*args))
    monkeypatch.setattr(recorder, "_WAKE_BYTES", 0)
    monkeypatch.setattr(recorder, "MAX_BACKLOG_BYTES", 100_000)

    sent = []

    class Bulky(SteppedBody):
        def execute(self, action):
            bulk = [Event(topic, self.now(), {"bulk": "x" * 10_000}) for _ in range(10)]
            sent.extend(events := [*super().execute(action), *bulk])
            return events

        def observe(self):
            if len(self.actions) == 3:
                flowing.set()
            return super().observe()

    done = xebench.run("keypress-ldr", Script("index", "middle", "ring"), Bulky(), trials=1)
    assert reasons(done) == [reason]
    path = Path(done["output"]) / "trial-001.mcap"
    (dropped,) = xebench.read_events(path, ["/dexbench/dropped"])
    lost, kept = dropped.data["counts"][topic], len(xebench.read_events(path, [topic]))
    assert lost > 0 and lost + kept == sum(event.topic == topic for event in sent)
