"""Runs in Isaac Lab's own environment: `make test-isaac`."""

from importlib.util import find_spec

import numpy as np
import pytest

import xebench
from models_support import (
    PUBLIC_TIPS,
    events,
    hand_xml,
    own_hand,
    public_hand,
    reasons,
    run,
    write_rig,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(find_spec("isaaclab") is None, reason="run `make test-isaac`"),
]

TOPICS = {"keypress-ldr": "/keyboard/events", "piano-seq": "/midi/events"}


def assert_agreement(task, in_mujoco, in_isaac, trials=1):
    """The same verdicts, and the same key events in the same order within 20 ms."""
    runs = [run(task, rig, trials) for rig in (in_mujoco, in_isaac)]
    assert reasons(runs[0]) == reasons(runs[1])
    gaps = []
    for trial in range(trials):
        both = [events(done, TOPICS[task], trial) for done in runs]
        ours, theirs = ([(e["kind"], e.get("key", e.get("note"))) for _, e in b] for b in both)
        assert ours and ours == theirs
        gaps += [abs(one[0] - other[0]) for one, other in zip(*both, strict=True)]
    print(f"\n{task} on {in_isaac}: {len(gaps)} events, at most {max(gaps):.0f} ms apart")
    assert max(gaps) <= 20
    return runs


def test_the_shipped_rig_presses_the_keys_as_mujoco_does():
    mujoco, isaac = assert_agreement("keypress-ldr", "sim-slim", "isaac-slim", trials=3)
    assert reasons(isaac) == ["success"] * 3
    assert isaac["summary"]["origin"] == "sim"
    assert isaac["summary"]["scene_set"] != mujoco["summary"]["scene_set"]
    ours, theirs = (
        np.array([state["position"] for _, state in events(done, "/hand/state")[:150]])
        for done in (mujoco, isaac)
    )
    assert np.abs(ours - theirs).max() < 0.02
    touches = events(isaac, "/hand/tactile")
    felt = dict.fromkeys(touch["finger"] for _, touch in touches if touch["force_n"] > 0.3)
    assert list(felt) == ["index", "middle", "ring"]


def test_the_piano_is_played_as_in_mujoco():
    assert_agreement("piano-seq", "sim-slim", "isaac-slim")


def rigs_for(hand, name):
    return [write_rig(f"{driver}-{name}", driver, hand=hand) for driver in ("mjcf", "isaac")]


def test_a_users_hand_with_a_wrist_on_its_root_and_an_offset_zero_agrees():
    xml = hand_xml().replace("<freejoint/>", '<joint name="wrist" range="-30 30"/>', 1)
    xml = xml.replace("<actuator>", '<actuator><position joint="wrist" kp="50" kv="1"/>')
    xml = xml.replace('name="index2"', 'name="index2" ref="15"')
    assert_agreement("keypress-ldr", *rigs_for(own_hand(xml), "own"))


@pytest.mark.parametrize("name", PUBLIC_TIPS)
def test_published_hands_agree(shared, name):
    assert_agreement("keypress-ldr", *rigs_for(public_hand(shared, name), name))


@pytest.fixture
def example(root, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(root / "examples"))
    monkeypatch.syspath_prepend(root / "examples")
    return ["--task", "isaac_push:task", "--adapter", "isaac_push:adapter", "--seed", 1]


def test_the_direct_rl_example_runs_from_the_command_line(cli, example):
    policy = ["--policy", "custom", "--policy-factory", "isaac_push:policy"]
    done = cli("run", *example, *policy, "--trials", 3).json
    assert reasons(done) == ["success"] * 3
    steps = [step for _, step in events(done, "/privileged/step")]
    # The last step shows the end of its own episode, although the environment resets itself.
    assert steps[-1]["terminated"] and steps[-1]["cube"][0] > 0.06 > steps[-2]["cube"][0]
    assert done["summary"]["trials"][0]["metrics"]["completion_time_s"] == pytest.approx(
        0.02 * len(steps)
    )
    assert max(touch["force_n"] for _, touch in events(done, "/hand/tactile")) > 0.3
    depth = np.frombuffer(events(done, "/camera/top")[-1][1]["data"], np.float32)
    assert depth.max() - depth.min() == pytest.approx(0.057, abs=0.003)


def test_an_episode_that_merely_ends_is_no_success(example):
    class Still:
        name = "still"

        def reset(self, task, trial_id):
            pass

        def act(self, observation):
            return xebench.Action("step", {"action": [0, 0]})

    done = xebench.run("isaac_push:task", Still(), "isaac_push:adapter", trials=1, seed=1)
    assert reasons(done) == ["episode_ended"]
