"""xebench's tasks as Gymnasium environments."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest

import xebench
from models_support import own_hand, write_rig
from xebench.actions import idle
from xebench.errors import DeviceFault, InputError
from xebench.spaces.observations import observe
from xebench.spaces.policy_map import read_policy_map
from xebench.spaces.rows import to_action, to_row
from xebench.tasks import BUILT_IN
from xebench_adapters.sim.mujoco_physics import MujocoPhysics

gymnasium = pytest.importorskip("gymnasium")
pytestmark = pytest.mark.filterwarnings("ignore:.*(Box|infinity)")

KEYS = replace(BUILT_IN["keypress-ldr"], id="quick-keys", limit_s=2)
NOTES = replace(BUILT_IN["piano-seq"], id="quick-notes", limit_s=2)
STATE = ("joints", "touch", "contacts", "elapsed")


def strokes(*fingers):
    """Rows of `fingers` at 50 Hz that press and release each in turn, and then rest."""
    rows = [np.eye(3)[finger] * down for finger in fingers for down in [1] * 14 + [0] * 8]
    return np.array(rows + [np.zeros(3)] * 150, np.float32)


def play(env, rows, seed):
    """What was observed before each row that was played, and the last step."""
    seen = [env.reset(seed=seed)[0]]
    for row in rows:
        observed, reward, terminated, truncated, info = env.step(row)
        if terminated or truncated:
            return seen, (reward, terminated, truncated, info)
        assert (reward, info) == (0, {})
        seen.append(observed)
    raise AssertionError("the episode outlasted its rows")


class Rows:
    """A policy that looks, sends a row, and lets the period pass, as a served one does."""

    name = "rows"

    def __init__(self, policy_map, rows):
        self._map, self._all = policy_map, rows

    def reset(self, task, trial_id):
        self._rows, self._due_ns, self.seen = iter(self._all), 0, []

    def act(self, observation):
        if observation.now_ns < self._due_ns:
            return idle(self._due_ns)
        if (row := next(self._rows, None)) is None:
            return None
        self._due_ns = observation.t0_ns + int(self._map.moment_ns(len(self.seen) + 1))
        inputs = observe(self._map, observation, {})
        self.seen.append(inputs.state | inputs.images)
        return to_action(self._map, row.astype(float), observation.metadata.get("grasp_type"))


def agreed_ending(tmp_path, task, rig, rows, scenes=None, **spaces):
    """The last step of an episode, which must have gone just as the trial with its seed does."""
    with xebench.make_env(task, rig, scenes=scenes, **spaces) as env:
        env.reset(seed=5)
        env.step(rows[0])  # nothing carries over from an episode that is dropped
        seen, last = play(env, rows, 7_000_001)
    score = last[-1]["score"]
    # An episode stops at a wrong key, where a trial lets the policy go on.
    for given in (rows[: len(seen)], rows) if last[1] and not score.success else (rows,):
        policy = Rows(env.policy_map, given)
        options = {"rig": rig, "scenes": scenes, "cameras": bool(spaces.get("cameras"))}
        run = xebench.run(task, policy, seed=7, trials=1, output=tmp_path, **options)
        (trial,) = run["summary"]["trials"]
        assert trial["seed"] == 7_000_001
        verdict = trial["success"], trial["reason"], trial["invalid"]
        assert (score.success, score.reason, score.invalid) == verdict
        np.testing.assert_equal(seen, policy.seen[: len(seen)])
        if len(policy.seen) == len(seen):
            # Touch names a wrong finger only from a recording, and an episode has none.
            unflagged = {"wrong_finger": None} if task is KEYS else {}
            assert score.metrics | unflagged == trial["metrics"] | unflagged
    return last


@pytest.mark.parametrize(
    ("task", "rig", "fingers", "reason"),
    [
        (KEYS, "sim-slim", (0, 1, 2), "success"),
        (KEYS, "sim-slim", (0, 2, 1), "wrong_or_extra_key"),
        (KEYS, "sim-slim", (0, 1), "timeout"),
        (NOTES, "sim-slim", (0, 1, 2), "success"),
        (NOTES, "sim-slim", (1, 0), "note_sequence_incorrect"),
    ],
)
def test_an_episode_gets_the_verdict_of_the_trial_with_its_seed_and_actions(
    tmp_path, task, rig, fingers, reason
):
    ending = agreed_ending(tmp_path, task, rig, strokes(*fingers), actions="fingers", state=STATE)
    reward, terminated, truncated, info = ending
    assert info["score"].reason == reason
    assert reward == info["is_success"] == (reason == "success")
    assert (terminated, truncated) == (reason != "timeout", reason == "timeout")


def test_a_wrong_key_while_the_hand_settles_undoes_a_success(tmp_path):
    rows = strokes(0, 1, 2)
    rows[44:, 2] = 1
    with xebench.make_env(KEYS, actions="fingers") as env:
        last = len(play(env, rows, 7_000_001)[0]) - 1
    rows[last:, 0] = 1
    reward, *_, info = agreed_ending(tmp_path, KEYS, "sim-slim", rows, actions="fingers")
    assert (reward, info["score"].reason) == (0, "wrong_or_extra_key")


@pytest.mark.parametrize(
    ("rig", "actions", "hz"),
    [
        ("sim-slim", "joints", 30),
        *(
            pytest.param(rig, actions, hz, marks=pytest.mark.slow)
            for rig in ("sim-slim", "sim-broad", "sim-soft")
            for actions, hz in (("joints", 100), ("fingers", 10), ("fingertips", 50))
        ),
    ],
)
@pytest.mark.parametrize("scenes", ["protocol", "wide"])
def test_random_actions_end_as_their_trial_does(tmp_path, rig, actions, hz, scenes):
    with xebench.make_env(KEYS, rig, actions=actions) as env:
        env.action_space.seed(hz)
        rows = np.repeat([env.action_space.sample() for _ in range(50)], 5, axis=0)
    agreed_ending(tmp_path, KEYS, rig, rows, scenes, actions=actions, state=STATE, control_hz=hz)


@pytest.mark.slow
def test_a_placed_object_is_a_success_as_in_its_trial(tmp_path):
    run = xebench.run("pick-place-ab", rig="sim-arm", seed=7, trials=1, output=tmp_path)
    path = f"{run['output']}/trial-001.mcap"
    with xebench.make_env("pick-place-ab") as env:
        policy_map = env.policy_map
    sent = {role: xebench.read_arrays(path, f"/{role}/command") for role in ("hand", "arm")}
    stamps = min(each["timestamp_ns"][0] for each in sent.values()) + np.arange(700) * 20_000_000
    targets = {
        role: each["targets"][(np.searchsorted(each["timestamp_ns"], stamps) - 1).clip(0)]
        for role, each in sent.items()
    }
    moves = (
        xebench.Action("joints", {"hand": hand, "arm": arm})
        for hand, arm in zip(*targets.values(), strict=True)
    )
    rows = np.array([to_row(policy_map, move) for move in moves], np.float32)
    assert agreed_ending(tmp_path, "pick-place-ab", "sim-arm", rows)[-1]["is_success"]


@pytest.mark.slow
def test_the_gate_fails_an_episode_whose_palm_would_leave_the_workspace(tmp_path):
    rows = np.array([[2, 2, 2, 0, 0, 0, 0]], np.float32)
    ending = agreed_ending(tmp_path, "pick-place-ab", "sim-arm", rows, actions="palm", state="palm")
    assert ending[:3] == (0, True, False)
    assert ending[-1]["score"].reason == "policy_error"


def test_a_camera_shows_what_it_shows_in_the_trial(tmp_path):
    task, spaces = replace(KEYS, limit_s=0.2), {"actions": "fingers", "cameras": ["front"]}
    agreed_ending(tmp_path, task, "sim-slim", strokes(0), "wide", **spaces)


@pytest.mark.slow
def test_so_does_the_camera_on_the_wrist(tmp_path):
    task = replace(BUILT_IN["pick-place-ab"], id="quick-place", limit_s=0.2)
    rows = np.tile(np.float32([0.4, 0, 0.3, 0, 0, 0, 0.5]), (20, 1))
    agreed_ending(tmp_path, task, "sim-arm", rows, "wide", actions="palm", cameras=["wrist"])


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("keypress-ldr", {"render_mode": "rgb_array", "scenes": "wide", "state": STATE}),
        pytest.param("piano-seq", {"cameras": "front"}, marks=pytest.mark.slow),
        pytest.param("pick-place-ab", {"cameras": ["front", "wrist"]}, marks=pytest.mark.slow),
    ],
)
def test_it_passes_gymnasiums_checker(task, options):
    from gymnasium.utils.env_checker import check_env

    with xebench.make_env(task, **options) as env:
        check_env(env)


def test_a_seed_decides_the_scenes_that_follow_and_those_are_no_trials():
    with xebench.make_env(KEYS, scenes="wide", render_mode="rgb_array") as env:

        def next_scene(seed):
            env.reset(seed=seed)
            return env.reset()[1]["seed"], env.render()

        first, again, other = map(next_scene, (1, 1, 2))
    np.testing.assert_equal(first, again)
    assert first[1].shape == (240, 320, 3) and (first[1] != other[1]).any()
    assert min(first[0], other[0]) > 2**32 * 1_000_000


@pytest.mark.parametrize(
    ("kind", "cameras"),
    [
        ("SyncVectorEnv", ()),
        ("AsyncVectorEnv", ()),
        pytest.param("SyncVectorEnv", "front", marks=pytest.mark.slow),
    ],
)
def test_each_of_a_vector_of_environments_goes_as_it_would_alone(kind, cameras):
    task = replace(KEYS, limit_s=0.5)
    make = partial(xebench.make_env, task, actions="fingers", scenes="wide", cameras=cameras)
    rows = strokes(1)
    envs = getattr(gymnasium.vector, kind)([make, make])
    try:
        observed, ended = envs.reset(seed=3)[0], {}
        for row in rows[:30]:
            *_, info = envs.step(np.array([row, row]))
            for place in np.flatnonzero(info.get("_score", [])):
                ended.setdefault(place, info["score"][place])
    finally:
        envs.close()
    with make() as env:
        for place in range(2):
            seen, last = play(env, rows, 3 + place)
            np.testing.assert_equal({key: each[place] for key, each in observed.items()}, seen[0])
            assert ended[place] == last[-1]["score"]


FORKING = """
import gymnasium, xebench
make = lambda: xebench.make_env("keypress-ldr", cameras="front")
envs = gymnasium.vector.AsyncVectorEnv([make] * 2, context="fork")
images = envs.reset(seed=1)[0]["observation.images.front_color"]
envs.close()
print((images[1] == make().reset(seed=2)[0]["observation.images.front_color"]).all())
gymnasium.vector.AsyncVectorEnv([make], context="fork").reset()
"""


@pytest.mark.slow
def test_forked_environments_render_unless_their_parent_has_and_then_they_say_so():
    done = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert 'context="spawn"' in done.stderr


def test_bad_actions_are_refused_or_fail_and_the_bounds_are_accepted():
    with xebench.make_env(KEYS, actions="fingertips") as env:
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(env.action_space.low)
        env.reset(seed=1)
        with pytest.raises(ValueError, match=r"shape \(2,\); give one of \(9,\)"):
            env.step([0, 0])
        assert not env.step(env.action_space.high)[2]
        assert not env.step(env.action_space.low)[2]
        *_, info = env.step(np.full(9, np.nan))
        assert (info["score"].reason, info["is_success"]) == ("policy_error", False)
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(env.action_space.low)


def test_a_simulation_that_breaks_down_truncates_an_invalid_episode_and_the_next_is_sound():
    with xebench.make_env(KEYS, actions="fingers") as env:
        env.reset(seed=1)
        fault = DeviceFault("simulation_unstable", "it broke down")
        with mock.patch.object(MujocoPhysics, "advance", side_effect=fault):
            _, _, terminated, truncated, info = env.step(np.zeros(3))
        assert (terminated, truncated, info["score"].invalid) == (False, True, True)
        assert play(env, strokes(0, 1, 2), 1)[1][-1]["is_success"]


def test_a_long_pause_between_steps_is_no_timeout():
    with xebench.make_env(KEYS, actions="fingers") as env:
        env.reset(seed=1)
        with mock.patch("time.monotonic", return_value=1e12):
            assert env.step(np.zeros(3))[2:4] == (False, False)


def exported_map(tmp_path, task, rig, actions, state):
    run = xebench.run(task, rig=rig, seed=1, trials=1, output=tmp_path)
    options = ["--format", "lerobot", "--actions", actions, "--state", ",".join(state)]
    command = ["xebench", "export", run["output"], *options, "--output", tmp_path / "data"]
    subprocess.run([sys.executable, "-m", *command], check=True)
    return tmp_path / "data" / "policy-map.toml"


@pytest.mark.slow
def test_its_spaces_are_those_of_the_export_with_the_same_options(tmp_path):
    task, state = "pick-place-ab", ("palm", "fingertips", "touch")
    path = exported_map(tmp_path, task, "sim-arm", "palm", state)
    with xebench.make_env(task, actions="palm", state=state, control_hz=30) as env:
        assert env.policy_map == read_policy_map(str(path))


@pytest.mark.slow
def test_a_policy_does_the_same_when_it_is_served(tmp_path):
    task = "keypress-ldr"
    path = exported_map(tmp_path, task, "sim-slim", "fingers", ("contacts", "elapsed", "touch"))

    def decide(observed):
        return np.eye(4)[min(int(observed["observation.state"][0]), 3), :3]

    server = mock.Mock(prompt_key="prompt")
    server.begin.return_value = {}
    server.infer.side_effect = lambda inputs, *_, **__: ([decide(inputs.state)], {})
    served = {"policy_url": "http://127.0.0.1:1", "policy_map": path, "output": tmp_path}
    with mock.patch("xebench.policies.remote.client_for", return_value=server):
        run = xebench.run(task, "remote", rig="sim-slim", seed=2, trials=2, **served)
    with xebench.make_env(task, policy_map=path) as env:
        for trial in run["summary"]["trials"]:
            observed, info = env.reset(seed=trial["seed"])
            while "score" not in info:
                observed, *_, info = env.step(decide(observed))
            assert (info["score"].reason, info["score"].metrics) == ("success", trial["metrics"])


@pytest.mark.slow
def test_a_users_own_model_ends_as_its_trial_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rig = write_rig(hand=own_hand())
    ending = agreed_ending(tmp_path, KEYS, rig, strokes(0, 1, 2), actions="fingers", state=STATE)
    assert ending[-1]["is_success"]


def test_a_policy_map_gives_the_spaces(tmp_path):
    path = tmp_path / "map.toml"
    path.write_text(
        "format = 1\ncontrol_hz = 10\n[state]\nkey = 'clock'\nsize = 1\nelapsed = 0\n"
        "[action]\nsize = 4\nfingers = [1, 2, 3]\n"
    )
    with xebench.make_env(KEYS, policy_map=path) as env:
        env.reset()
        assert env.step(np.zeros(4))[0] == {"clock": pytest.approx([0.1])}


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"rig": "mock"}, "needs a MuJoCo rig"),
        ({"cameras": "wrist"}, "sim-slim has no /camera/wrist/color"),
        ({"actions": "palm"}, "needs an arm"),
        ({"scene": "wide"}, "scene"),
        ({"control_hz": 500}, "takes 100 commands a second"),
        ({"state": []}, "the observation is empty"),
        ({"policy_map": "map.toml", "actions": "joints"}, "give one of them"),
    ],
)
def test_options_that_do_not_fit_get_one_line(options, says):
    with pytest.raises(InputError, match=says):
        xebench.make_env(KEYS, **options)
