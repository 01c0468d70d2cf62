import dataclasses
import json
import runpy
import shutil
import time
from pathlib import Path

import gymnasium
import gymnasium_robotics
import numpy as np
import pytest

import xebench
from custom_support import make_task
from xebench import Action, Event
from xebench.tasks.rules import Held, Rules
from xebench_adapters.sim.gym import EventMap, GymAdapter

CUSTOM = ["--policy", "custom", "--policy-factory"]
OWN = ["--task", "own_task:task", *CUSTOM, "own_task:Presser"]

gymnasium.register_envs(gymnasium_robotics)


@pytest.fixture(autouse=True)
def _examples(root):
    for name in ("own_task.py", "gym_latch.py"):
        shutil.copy(root / "examples" / name, ".")


def test_an_own_task_runs_scores_and_is_reported(cli):
    run = cli("run", *OWN, "--rig", "sim-slim").json
    assert run["summary"]["success_rate"] == 1
    trial = Path(run["output"], "trial-001.mcap")
    assert cli("score", "--mcap", trial).refused("--task")
    score = cli("score", "--mcap", trial, "--task", "own_task:task").json
    assert score["metrics"]["sequence"] == ["RIGHT", "LEFT", "LEFT"]
    (summary,) = cli("cohort", "runs").json["summaries"]
    assert (summary["task"], summary["bodies"][0]["successes"]) == ("keypress-rll", 20)
    assert cli("report", "runs", "--output", "report.html").status == 0
    assert "keypress-rll" in Path("report.html").read_text()


class Bench:
    """Stands in for a real bench, since only a real run can be submitted."""

    name = "bench"

    def reset(self, task, trial_id, metadata):
        return time.monotonic_ns()

    def observe(self):
        return time.monotonic_ns(), []

    def execute(self, action):
        key = {"ring": "RIGHT", "index": "LEFT"}[action.parameters["finger"]]
        return [Event("/keyboard/events", time.monotonic_ns(), {"kind": "key_down", "key": key})]

    def close(self):
        pass


def test_an_own_task_is_verified_and_submitted(cli):
    sync = {"method": "taps", "offset_ms_by_channel": {"a": 0}, "residual_ms_by_channel": {"a": 1}}
    session = {"calib_id": "cal-9", "hardware": {"hand_model_serial": "Acme 0042"}, "sync": sync}
    Path("session.json").write_text(json.dumps(session))
    example = runpy.run_path("own_task.py")
    Path("short.py").write_text(
        "import dataclasses, own_task\n"
        "def task(): return dataclasses.replace(own_task.task(), round_trials=2)\n"
    )
    options = {"calib_id": "cal-9", "session_metadata": "session.json"}
    task = dataclasses.replace(example["task"](), round_trials=2)
    run = xebench.run(task, example["Presser"]({}), Bench(), **options)["output"]
    form = ["--hand-manufacturer", "Maker", "--hand-model", "Five", "--output", "entry.json"]
    form += ["--viewer-url", "https://dexdata.roboticscenter.ai/x"]
    done = cli("submit", run, "--task", "short:task", *form)
    assert done.status == 0, done.err
    entry = json.loads(Path("entry.json").read_text())
    assert entry["benchmark"]["custom_task"]["spec_url"] == task.spec_url
    assert [trial["success"] for trial in entry["run"]["trials"]] == [True, True]


def test_an_installed_task_is_found_by_its_id(cli):
    (info := Path("site/own_task-1.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: own-task\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xebench.tasks]\nkeypress-rll = own_task:task\n")
    shutil.copy("own_task.py", "site")
    installed = {"env": {"PYTHONPATH": "site"}}
    assert "keypress-rll" in cli("tasks", **installed).out
    run = cli("run", "--task", "keypress-rll", "--trials", 1, **installed).json
    score = cli("score", "--mcap", Path(run["output"], "trial-001.mcap"), **installed).json
    assert (score["reason"], score["metrics"]["sequence"]) == ("wrong_order", ["LEFT", "RIGHT"])


def test_the_adroit_example_agrees_with_its_commands_replayed_in_the_bare_environment(cli):
    names = ["--task", "gym_latch:task", "--adapter", "gym_latch:adapter"]
    run = cli("run", *names, *CUSTOM, "gym_latch:Unlatcher", "--seed", 1, "--trials", 10).json
    trials, env = run["summary"]["trials"], gymnasium.make("AdroitHandDoor-v1")
    assert {trial["reason"] for trial in trials} == {"success", "out_of_steps"}
    for trial in trials:
        env.reset(seed=trial["seed"])
        commands = xebench.read_events(Path(run["output"], trial["mcap"]), ["/hand/command"])
        latch = [env.step(np.float32(command.data["targets"]))[0][27] for command in commands]
        held = "1" * 20 in "".join("01"[int(angle > 0.8)] for angle in latch)
        assert (held, len(latch)) == (trial["success"], trial["metrics"]["steps"])


class Homing:
    """Heads straight for the goal, so that a wall stops it in some episodes."""

    name = "homing"

    def reset(self, task, trial_id):
        pass

    def act(self, observation):
        state = observation.latest("/hand/state").data
        return Action("step", {"action": self.push(state["point"], state["goal"])})

    @staticmethod
    def push(point, goal):
        return np.clip(10 * np.subtract(goal, point[:2]) - point[2:], -1, 1).astype(np.float32)


def test_a_third_party_environments_own_success_signal_is_the_verdict():
    def make():
        return gymnasium.make("PointMaze_UMaze-v3", max_episode_steps=150)

    state = {"point": "obs.observation", "goal": "obs.desired_goal"}
    mapping = EventMap(success="info.success", state=state)
    adapter = GymAdapter(make(), mapping, embodiment="point", step_s=0.01)
    run = xebench.run(make_task(Rules(Held())), Homing(), adapter, trials=8, seed=1)
    trials, env = run["summary"]["trials"], make()
    assert {trial["reason"] for trial in trials} == {"success", "episode_ended"}
    for trial in trials:
        (obs, _), steps, over = env.reset(seed=trial["seed"]), 0, False
        while not over:
            obs, _, _, truncated, info = env.step(
                Homing.push(obs["observation"], obs["desired_goal"])
            )
            steps, over = steps + 1, truncated or info["success"]
        assert (info["success"], steps) == (trial["success"], trial["metrics"]["steps"])
