"""`xebench serve` without LeRobot. tests/lerobot has the real package."""

import json
import os
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import xebench
from xebench.errors import InputError
from xebench.policies.serving.lerobot_files import checkpoint_sha256, find_checkpoint, training_map
from xebench.policies.serving.websocket import serving
from xebench.running.sweeps.plan import Plan, assign_maps
from xebench.spaces.policy_map import read_policy_map

MAP = """
control_hz = 20
state = [{ key = "observation.state", size = 2, elapsed = 0 }, { key = "other", size = 1 }]
images = { "observation.images.front" = { height = 6, width = 8 } }
action = { size = 3, fingers = [0, 1, 2] }
"""


class Counting:
    """Presses the next key at each request, so it succeeds only if each episode starts afresh."""

    model, sha256 = "counting", "c0ffee"

    def new_episode(self):
        requests = count()

        def act(observation):
            self.shapes = {key: np.shape(value) for key, value in observation.items()}
            return np.tile(np.eye(4, 3)[min(next(requests), 3)], (6, 1))

        return act


@contextmanager
def served(checkpoint=None, key=None, texts=(MAP,)):
    for number, text in enumerate(texts):
        Path(f"{number}.toml").write_text(text)
    maps = [read_policy_map(f"{number}.toml") for number in range(len(texts))]
    with serving(checkpoint or Counting(), maps, "127.0.0.1", 0, key) as url:
        yield url


def run(url, text=MAP, trials=1):
    Path("map.toml").write_text(text)
    options = {"policy_url": url, "policy_map": "map.toml", "trials": trials, "rig": "sim-slim"}
    return xebench.run("keypress-ldr", "remote", **options)["summary"]


def test_each_trial_gets_a_fresh_episode_and_the_maps_own_keys():
    with served(checkpoint := Counting()) as url:
        summary = run(url, "timeout_s = 30\nhorizon = 5" + MAP, trials=2)
    assert (summary["success_rate"], summary["checkpoint"]) == (1, "c0ffee")
    assert checkpoint.shapes == {
        "observation.state": (2,),
        "other": (1,),
        "observation.images.front": (6, 8, 3),
        "prompt": (),
    }


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("= 20", "= 25", "control_hz"),
        ("elapsed = 0", "contacts = 0", "state.observation.state.contacts"),
        ("[0, 1, 2]", "[2, 1, 0]", "action.fingers"),
        ("width = 8", 'width = 8, fit = "crop"', "images.observation.images.front.fit"),
        ("control_hz", 'joints = { hand = ["a"] }\ncontrol_hz', "joints.hand"),
    ],
)
def test_a_map_of_the_same_shapes_but_another_meaning_is_refused(old, new, field):
    with served() as url, pytest.raises(InputError, match=f"another `{field}`"):
        run(url, MAP.replace(old, new))


def test_only_a_client_with_the_key_is_let_in_and_no_web_page(monkeypatch):
    with served(key="secret-key") as url:
        with pytest.raises(InputError, match="401"):
            run(url)
        monkeypatch.setenv("XEBENCH_POLICY_API_KEY", "secret-key")
        assert run(url)["success_rate"] == 1
    with served() as url, pytest.raises(InvalidStatus, match="403"):
        connect(url, origin="http://localhost", proxy=None).close()


def test_a_bad_request_gets_its_cause_and_the_server_goes_on():
    with served() as url:
        with connect(url, proxy=None) as client:
            client.recv()
            client.send(b"\x01")
            assert "Expected `object`" in client.recv()
        assert run(url)["success_rate"] == 1


def test_a_checkpoint_is_named_by_its_weights_and_normalisation_wherever_it_lies():
    (folder := Path("out/checkpoints/last/pretrained_model")).mkdir(parents=True)
    names = []
    for name in ("config.json", "model.safetensors", "normalizer.safetensors"):
        for content in ("1", "2"):
            (folder / name).write_text(content)
            names.append(checkpoint_sha256(find_checkpoint(Path("out"))))
    (folder / "train_config.json").write_text(json.dumps({"dataset": {"root": "data"}}))
    folder = folder.rename("moved")
    assert len(set(names)) == 6 and checkpoint_sha256(folder) == names[-1]
    with pytest.raises(InputError, match=r"moved or data.*--policy-map"):
        training_map(folder)


def test_the_map_of_a_dataset_that_was_exported_again_after_the_training_is_not_served():
    Path("data/meta").mkdir(parents=True)
    Path("act").mkdir()
    config = json.dumps({"dataset": {"root": "data"}})
    files = {"data/meta/info.json": "{}", "act/train_config.json": config}
    for second, (name, text) in enumerate((files | {"data/policy-map.toml": MAP}).items()):
        Path(name).write_text(text)
        os.utime(name, (second, second))
    assert training_map(Path("act")) == Path("data/policy-map.toml")
    Path("data/meta/info.json").write_text("{}")
    with pytest.raises(InputError, match=r"newer than the checkpoint.*--policy-map"):
        training_map(Path("act"))
    Path("act/policy-map.toml").write_text(MAP)
    assert training_map(Path("act")) == Path("act/policy-map.toml")


def test_the_command_refuses_a_folder_without_a_checkpoint(cli):
    assert cli("serve", ".").refused("no LeRobot checkpoint")


def test_a_body_without_a_map_of_its_own_gets_the_general_one():
    rigs, options = ["mock", "sim-slim"], ["sim-slim=handson-http", "handson-right"]
    maps, policies = assign_maps(options, rigs), ["http://127.0.0.1:8000"]
    plan = Plan(tasks=["keypress-ldr"], rigs=rigs, policies=policies, seed=0, **maps)
    given = {job.settings.rig: job.settings.policy_map for job in plan.jobs()}
    assert given == {"mock": "handson-right", "sim-slim": "handson-http"}


@pytest.mark.slow
def test_a_sweep_gives_each_body_its_own_map(cli):
    maps = [MAP, MAP.replace("= 20", "= 25")]
    with served(texts=maps) as url:
        done = cli(
            *("sweep", "--task", "keypress-ldr", "--rounds", 1, "--output", "out"),
            *("--rig", "mock", "--rig", "sim-slim", "--policy", url),
            *("--policy-map", "0.toml", "--policy-map", "sim-slim=1.toml"),
        )
    runs = [json.loads(Path("out", run, "results.json").read_text()) for run in done.json["runs"]]
    assert [(run["policy_map"]["control_hz"], run["success_rate"]) for run in runs] == [
        (20, 1),
        (25, 1),
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["sim-slim=handson-right"], "mock has no policy map; add --policy-map mock=FILE"),
        (["sim-slmi=a.toml"], "'sim-slmi'; choose from mock, sim-slim"),
        (["a.toml", "b.toml"], "two maps"),
        (["mock="], "names no map"),
        (["handson-right", "mock=gone.toml"], "gone.toml"),
    ],
)
def test_a_sweep_with_wrong_maps_plays_no_round(options, cause):
    rigs, policies = ["mock", "sim-slim"], ["ws://127.0.0.1:8000"]
    with pytest.raises(InputError, match=cause):
        maps = assign_maps(options, rigs)
        Plan(tasks=["keypress-ldr"], rigs=rigs, policies=policies, seed=0, **maps).jobs()
