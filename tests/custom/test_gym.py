import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import xebench
from custom_support import Script, Slider, make_task, slider
from xebench import Action, InputError
from xebench.tasks.rules import Held, Rules, Safety

REACH = Rules(Held())


def play(adapter, policy, rules=REACH, trials=1, **task):
    run = xebench.run(make_task(rules, **task), policy, adapter, trials=trials, seed=7)
    trial = run["summary"]["trials"][0]
    return trial, Path(run["output"]) / trial["mcap"]


def test_each_action_is_one_step_in_simulated_time():
    env = Slider()
    trial, path = play(slider(env), Script(0.25, 0.25, 0.5, 0.125))
    assert trial["metrics"] == {"completion_time_s": 0.06, "steps": 3}
    assert env.taken == [0.25, 0.25, 0.5]
    states = xebench.read_events(path, ["/hand/state"])
    assert [event.data["position"] for event in states] == [[0.0], [0.25], [0.5], [1.0]]
    assert np.diff([event.timestamp_ns for event in states]).tolist() == [20_000_000] * 3
    assert env.closed


def test_an_episode_that_merely_ends_is_no_success_and_is_not_stepped_again():
    env = Slider()
    trial, _ = play(slider(env), Script(-1.0, 1.0, 1.0))
    assert (trial["success"], trial["reason"], trial["invalid"]) == (False, "episode_ended", False)
    assert env.taken == [-1.0]


def test_no_step_follows_a_policy_that_stops():
    env = Slider()
    trial, _ = play(slider(env), Script(0.5))
    assert (trial["reason"], env.taken) == ("goal_not_reached", [0.5])


@pytest.mark.parametrize("idle, taken", [(None, [0.125] * 4), ([0], [0.125, 0, 0, 0])])
def test_waiting_steps_with_the_idle_action_or_else_the_last(idle, taken):
    env = Slider()
    play(slider(env, idle), Script(0.125, Action("wait", {"seconds": 0.06})))
    assert env.taken == taken


def test_timed_commands_and_joint_targets_are_steps_too():
    env = Slider()
    data = {"topic": "/hand/command", "data": {"targets": [0.5]}}
    late = Action("replay_command", data, at_ns=1_060_000_000)
    play(slider(env, idle=[0]), Script(Action("joints", {"hand": [0.25]}), late))
    assert env.taken == [0.25, 0, 0, 0.5]


def test_the_last_step_of_the_limit_counts_at_60_hz():
    env = Slider()
    env.dt = 1 / 60
    trial, _ = play(slider(env), Script(*[0.0] * 1199, 1.0), limit_s=20)
    assert trial["success"]


def test_privileged_values_decide_the_verdict_and_never_reach_the_policy():
    policy = Script(0.25, 0.75)
    adapter = slider(
        privileged={"deformation": lambda step: step.env.taken[-1]},
        options=lambda trial: {"object": trial["object_id"]},
    )
    rules = Rules(Held(), safety=Safety({"bun": 0.5, "tofu": 0.8}, dropped=None))
    task = make_task(rules, objects={"bun": "pinch", "tofu": "pinch"})
    summary = xebench.run(task, policy, adapter)["summary"]
    assert [trial["reason"] for trial in summary["trials"]] == ["deformed", "success"] * 2
    assert (summary["goal_success_rate"], summary["success_rate"]) == (1.0, 0.5)
    assert "/hand/state" in policy.topics
    assert not [topic for topic in policy.topics if topic.startswith("/privileged")]


def test_touch_cameras_and_other_events_are_recorded():
    colour = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    adapter = slider(
        touch={"index": "obs.0", "palm": lambda step: np.ones((2, 2))},
        cameras={"front": lambda step: colour[::-1], "depth": lambda step: np.ones((2, 4, 1))},
        events=lambda step: [("/lamp", {"on": step.obs[0] > 0})],
    )
    _, path = play(adapter, Script(1.0))
    last = {(e.topic, e.data.get("finger")): e.data for e in xebench.read_events(path)}
    assert last["/hand/tactile", "index"]["force_n"] == 1.0
    assert last["/hand/tactile", "palm"]["values"] == [1.0] * 4
    assert last["/lamp", None] == {"on": True}
    size = {"width": 4, "height": 2}
    front = size | {"step": 12, "encoding": "rgb8", "data": colour[::-1].tobytes()}
    assert last["/camera/front", None] == front
    assert last["/camera/depth", None]["data"] == np.ones(8, "<f4").tobytes()


@pytest.mark.parametrize(
    "action",
    [
        Action("step", {"action": [math.nan]}),
        Action("step", {"action": [1e300]}),
        Action("step", {"action": [1, 1]}),
        Action("step", {"action": "left"}),
        Action("step", {}),
        Action("press", {"finger": "index"}),
    ],
)
def test_a_bad_action_fails_the_trial_and_moves_nothing(action):
    env = Slider()
    trial, _ = play(slider(env), Script(action))
    assert (trial["reason"], trial["invalid"], env.taken) == ("policy_error", False, [])


def test_an_environment_that_raises_makes_the_trial_invalid():
    class Brittle(Slider):
        def step(self, action):
            if action[0] > 0:
                raise ValueError("the solver diverged")
            return super().step(action)

    trial, _ = play(slider(Brittle()), Script(0.5))
    assert trial["invalid"] and "diverged" in trial["error"]


@pytest.mark.parametrize(
    "mapping, words",
    [
        ({"success": "info.is_success"}, "`success`.*no key 'is_success', only success"),
        ({"success": lambda step: 0.3}, "neither true nor false"),
        ({"cameras": {"front": lambda step: None}}, "cameras.front.*render_mode"),
        ({"cameras": {"front": lambda step: np.ones((4, 4, 3))}}, "no image"),
        ({"privileged": {"success": "reward"}}, "rename"),
    ],
)
def test_a_wrong_mapping_is_refused_before_it_costs_a_trial(mapping, words):
    with pytest.raises(InputError, match=words):
        play(slider(**mapping), Script(1.0))
    assert not list(Path().rglob("*.mcap"))


def test_a_vector_environment_is_refused():
    with pytest.raises(InputError, match=r"gymnasium\.make"):
        slider(gymnasium.vector.SyncVectorEnv([Slider]))


class Tensor:
    """The few methods of a torch tensor that the adapter may use."""

    def __init__(self, values):
        self.array = np.asarray(values)

    detach = cpu = float = lambda self: self

    def numpy(self):
        return self.array

    def new_tensor(self, values):
        return Tensor(values)


class Batched(Slider):
    """Like Isaac Lab: a leading axis, and a reset inside the step that ends an episode."""

    num_envs, step_dt = 1, 0.05
    single_action_space = Slider.action_space

    def _reset_idx(self, env_ids):
        self.x[:] = 0

    def reset(self, seed=None, options=None):
        assert seed < 2**32
        self._reset_idx([0])
        return {"policy": Tensor([self.x])}, {}

    def step(self, action):
        assert action.array.shape == (1, 1)
        self.x += action.array[0]
        if done := abs(self.x[0]) >= 1:
            self._reset_idx([0])
        return {"policy": Tensor([self.x])}, Tensor([0.0]), Tensor([done]), Tensor([False]), {}


@pytest.mark.parametrize("push, reason", [(0.5, "success"), (-0.5, "episode_ended")])
def test_a_batched_environment_is_judged_before_it_resets_itself(push, reason):
    adapter = slider(
        Batched(), success=lambda step: Tensor([step.env.x >= 1]), state={"position": "obs.policy"}
    )
    run = xebench.run(make_task(REACH), Script(push, push, push), adapter, seed=2**32 - 1)
    assert [trial["reason"] for trial in run["summary"]["trials"]] == [reason] * 4
    states = xebench.read_events(Path(run["output"]) / "trial-004.mcap", ["/hand/state"])
    assert [event.data["position"] for event in states] == [[0.0], [push], [2 * push]]
    assert states[1].timestamp_ns - states[0].timestamp_ns == 50_000_000


def test_a_batch_of_several_is_refused():
    env = Batched()
    env.num_envs = 64
    with pytest.raises(InputError, match="num_envs is 64"):
        slider(env)
