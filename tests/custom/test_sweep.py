import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import ray_support
from xebench.loading import python_command

LAB = '''
import os, signal, subprocess, sys, time
from pathlib import Path
from custom_support import Slider, make_task, nudge, slide, slider
from xebench import Action, Event

FLAGS = Path({flags!r})

class Mortal(Slider):
    """Misbehaves in its third trial, once for each file that asks for it."""
    resets = 0

    def reset(self, seed=None, options=None):
        self.resets += 1
        for flag in sorted(FLAGS.glob("*-*")) if self.resets == 4 else ():
            if flag.name.startswith("die") or list(FLAGS.parent.glob("out/*round-1")):
                flag.unlink()
                if flag.name.startswith("die"):
                    os.kill(os.getpid(), signal.SIGKILL)
                (FLAGS / "stalled").touch()
                time.sleep(100)
        return super().reset(seed, options)

def wide(session):
    (FLAGS / f"{{os.getpid()}}.pid").write_text(" ".join(os.listdir()))
    return slider(Mortal(spread=1.0), embodiment=os.environ.get("BODY", "wide"))

def narrow(session):
    return slider(Slider(spread=0.7), embodiment="narrow")

def policy(session):
    (FLAGS / f"{{os.getpid()}}.pid").write_text(" ".join(os.listdir()))
    return nudge(session)

twin = wide

class Real:
    def __init__(self, session):
        pass
    reset = observe = execute = close = lambda *_: None
'''
SWEEP = ["sweep", "--task", "lab:slide", "--policy", "lab:policy", "--adapter", "lab:wide"]


@pytest.fixture(autouse=True)
def flags(root, monkeypatch):
    (folder := Path("flags").absolute()).mkdir()
    Path("lab.py").write_text(LAB.format(flags=str(folder)))
    shutil.copy(root / "tests/custom_support.py", ".")
    for name, value in ray_support.ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return folder


def verdicts(folder):
    return {
        path.parent.name: [
            (trial["seed"], trial["reason"], trial["metrics"])
            for trial in json.loads(path.read_text())["trials"]
        ]
        for path in Path(folder).glob("*/results.json")
    }


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def assert_no_process_is_left(flags):
    pids = [path.stem for path in flags.glob("*.pid")]
    assert pids
    wait_for(lambda: not any(map(alive, pids)))


@pytest.fixture
def undisturbed(cli):
    assert cli(*SWEEP, "--seed", 5, "--output", "plain", "--workers", 1).status == 0
    found = verdicts("plain")
    assert {reason for run in found.values() for _, reason, _ in run} == {"success", "out_of_steps"}
    return found


def test_a_sweep_of_simulated_hands_ends_with_their_cohort(cli):
    twice = ["--rig", "sim-slim"] * 2
    shown = cli("sweep", "--task", "keypress-ldr", *twice, "--seed", 1).json
    (summary,) = shown["cohort"]["summaries"]
    assert (summary["origin"], summary["bodies"][0]["valid_trials"]) == ("sim", 40)
    assert shown["cohort"]["left_out"] == []
    assert cli("verify", Path(shown["output"], shown["runs"][1])).status == 0


def test_rounds_have_their_own_seeds_and_bodies_share_them(cli, flags):
    shown = cli(*SWEEP, "--adapter", "lab:narrow", "--output", "out").json
    seeds = {name: [seed for seed, *_ in run] for name, run in verdicts("out").items()}
    wide_1, wide_2, narrow_1, narrow_2 = (seeds[name] for name in shown["runs"])
    assert (wide_1, wide_2) == (narrow_1, narrow_2)
    assert len({*wide_1, *wide_2}) == 8
    assert [b["valid_trials"] for b in shown["cohort"]["summaries"][0]["bodies"]] == [8, 8]
    assert_no_process_is_left(flags)
    assert cli(*SWEEP, "--output", "out").refused("exists", "--resume")


def test_a_dead_worker_changes_no_verdict(cli, flags, undisturbed):
    (flags / "die-1").touch()
    done = cli(*SWEEP, "--seed", 5, "--output", "out", "--workers", 1)
    assert (done.status, sum(done.json["worker_deaths"].values())) == (0, 1)
    assert verdicts("out") == undisturbed
    assert_no_process_is_left(flags)


def test_a_round_that_keeps_dying_is_named_and_the_others_are_kept(cli, flags):
    for number in range(3):
        (flags / f"die-{number}").touch()
    done = cli(*SWEEP, "--output", "my out", "--workers", 1)
    assert (done.status, len(done.json["runs"])) == (1, 1)
    assert "round-1: its worker died" in done.err.splitlines()[-1]
    assert "`xebench sweep --resume 'my out'`" in done.err
    changed = cli("sweep", "--resume", "my out", env=os.environ | {"BODY": "other"})
    assert changed.refused("embodiment")
    assert len(cli("sweep", "--resume", "my out").json["runs"]) == 2


def test_two_bodies_that_a_cohort_could_not_tell_apart_are_refused(cli):
    done = cli(*SWEEP, "--adapter", "lab:twin", "--workers", 1)
    assert done.status == 2 and "its own name" in done.err.splitlines()[-1]


def stalled_sweep(flags, *options):
    (flags / "stall-1").touch()
    command = python_command("xebench", *SWEEP, "--seed", "5", "--output", "out")
    sweep = subprocess.Popen([*command, "--workers", "1", *options], stdin=subprocess.DEVNULL)
    try:
        wait_for(lambda: (flags / "stalled").exists() or sweep.poll() is not None)
    except BaseException:
        sweep.kill()
        raise
    return sweep


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_sweep_leaves_no_process_and_resumes(cli, flags, undisturbed, number, status):
    sweep = stalled_sweep(flags)
    meanwhile = cli("sweep", "--resume", "out")
    sweep.send_signal(number)
    assert sweep.wait(60) == status
    assert meanwhile.refused("still going")
    assert_no_process_is_left(flags)
    (kept,) = Path("out").glob("[!.]*/results.json")
    written = kept.stat().st_mtime_ns
    assert cli("sweep", "--resume", Path("out").absolute(), cwd="flags").status == 0
    assert verdicts("out") == undisturbed
    assert kept.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    "options, words",
    [
        (["--rig", "leap-keyboard"], "only simulates"),
        (["--adapter", "lab:Real"], "only simulates"),
        (["--rig", "sim-slin"], "unknown rig"),
        (["--rig", "mock", "--policy", "teleop"], "scripted, privileged, llm"),
        (["--rig", "mock", "--policy", "lab:absent"], "cannot import"),
        (["--rig", "mock", "--rounds", "0"], "rounds"),
        (["--rig", "mock", "--rounds", "10000000000"], "lower --rounds"),
        ([], "--rig"),
    ],
)
def test_a_wrong_sweep_is_refused_and_leaves_nothing(cli, options, words):
    assert cli("sweep", "--task", "keypress-ldr", "--output", "out", *options).refused(words)
    assert not Path("out").exists()


def test_an_address_where_no_ray_listens_is_refused(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert cli(*SWEEP, "--ray", address).refused("no Ray at")


@pytest.fixture(scope="module")
def ray_address():
    # Ray puts sockets in this folder, and their paths must be short.
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        subprocess.Popen(
            [sys.executable, ray_support.__file__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | ray_support.ENVIRONMENT,
        ) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address


def test_ray_gives_the_same_verdicts_despite_a_dead_worker(cli, flags, undisturbed, ray_address):
    for path in flags.glob("*.pid"):
        path.unlink()
    (flags / "die-1").touch()
    Path(".env").write_text("KEY=private")
    done = cli(*SWEEP, "--seed", 5, "--output", "out", "--ray", ray_address, "--workers", 1)
    assert done.status == 0, done.err
    assert sum(done.json["worker_deaths"].values()) == 1
    assert verdicts("out") == undisturbed
    sent = {name for path in flags.glob("*.pid") for name in path.read_text().split()}
    assert "lab.py" in sent and ".env" not in sent
    run = Path("out", done.json["runs"][0])
    assert not json.loads((run / "results.json").read_text())["settings"]["output"].startswith(
        str(Path.cwd())
    )
    assert cli("verify", run, "--task", "lab:slide").status == 0
    assert_no_process_is_left(flags)


@pytest.mark.slow
def test_a_stopped_ray_sweep_ends_its_tasks_and_resumes_here(cli, flags, undisturbed, ray_address):
    sweep = stalled_sweep(flags, "--ray", ray_address)
    sweep.terminate()
    assert sweep.wait(60) == 143
    assert_no_process_is_left(flags)
    assert cli("sweep", "--resume", "out").status == 0
    assert verdicts("out") == undisturbed


@pytest.mark.slow
def test_ray_and_local_processes_agree_on_simulated_hands(cli, ray_address):
    sweep = ["sweep", "--task", "piano-seq", "--rig", "sim-broad", "--rig", "sim-soft", "--seed", 3]
    assert cli(*sweep, "--output", "here").status == 0
    assert cli(*sweep, "--output", "there", "--ray", ray_address).status == 0
    assert verdicts("here") == verdicts("there")
