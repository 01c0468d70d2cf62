"""Trains a small policy on exported demonstrations, and serves it over the OpenPI protocol.

python examples/learned_policy.py evaluate [--rig FILE]...   # record, train, serve and sweep
python examples/learned_policy.py serve RUN_DIR [--port 8000]
"""

import argparse
import hashlib
import json
import math
import shlex
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import av
import msgspec
import numpy as np
import pyarrow.parquet as pq
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from websockets.sync.server import Server, serve

TASK = ("--task", "keypress-ldr", "--scenes", "wide")
HANDS = ("sim-slim", "sim-broad", "sim-soft")
HZ, CAMERA, ROUND_TRIALS = 20, "observation.images.front_color", 20
TRAINING_SEED, HELD_OUT_SEED = 1, 7001


def xebench(*arguments: object) -> dict:
    """Run a command, and return what it prints."""
    command = [sys.executable, "-m", "xebench", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise SystemExit(done.returncode)
    return json.loads(done.stdout)


def export(run: Path, dataset: Path) -> None:
    spaces = ("--actions", "fingertips", "--state", "elapsed", "--image-size", "160x120")
    xebench("export", run, "--format", "lerobot", "--fps", HZ, *spaces, "--output", dataset)


def read_dataset(dataset: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each episode's actions and, if there is a camera, its first picture."""
    files = sorted(dataset.glob("data/*/*.parquet"))
    actions = [np.array(pq.read_table(file)["action"].to_pylist()) for file in files]
    starts = set(np.cumsum([0, *map(len, actions)]))
    pictures, index = [], 0
    for file in sorted(dataset.glob(f"videos/{CAMERA}/*/*.mp4")):
        with av.open(str(file)) as video:
            for frame in video.decode(video=0):
                if index in starts:
                    pictures.append(frame.to_ndarray(format="rgb24"))
                index += 1
    return actions, pictures


def features(picture: np.ndarray) -> np.ndarray:
    """The part of a picture below the hand: grey, blurred, and the same in any light."""
    grey = picture[len(picture) * 11 // 20 :].mean(axis=2)
    return gaussian_filter(grey / (grey.mean() + 1), 2)[::2, ::2].ravel()


class Policy:
    """Kernel ridge regression from one look at the keyboard to every action of the episode.

    Without a camera there is nothing to tell scenes apart by, so it plays the median demonstration.
    """

    def __init__(self, dataset: Path) -> None:
        actions, pictures = read_dataset(dataset)
        self.seen = np.array([features(picture) for picture in pictures])
        if len(pictures) < 2:
            self.mean, self.weights = sorted(actions, key=len)[len(actions) // 2], np.zeros(0)
            return
        longest = max(map(len, actions))
        plans = np.array([np.pad(a, ((0, longest - len(a)), (0, 0)), "edge") for a in actions])
        self.mean = plans.mean(axis=0)
        self.width = 4 * cdist(self.seen, self.seen, "sqeuclidean").mean() + 1e-9
        kernel = self.likeness(self.seen) + 1e-3 * np.eye(len(plans))
        self.weights = np.linalg.solve(kernel, (plans - self.mean).reshape(len(plans), -1))

    def likeness(self, looks: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(looks, self.seen, "sqeuclidean") / self.width)

    def chunk(self, elapsed_s: float, picture: np.ndarray | None) -> np.ndarray:
        """The rest of the episode's actions."""
        plan = self.mean
        if self.weights.size:
            plan = plan + (self.likeness(features(picture)[None]) @ self.weights).reshape(
                plan.shape
            )
        return plan[min(round(elapsed_s * HZ), len(plan) - 1) :]


def server(policy: Policy, port: int) -> Server:
    digest = hashlib.sha256(policy.mean.tobytes() + policy.weights.tobytes()).hexdigest()

    def answer(client) -> None:
        client.send(msgspec.msgpack.encode({"model": "kernel-ridge", "checkpoint_sha256": digest}))
        for frame in client:
            inputs = {
                f"observation.{key}": np.frombuffer(a[b"data"], a[b"dtype"]).reshape(a[b"shape"])
                for key, a in msgspec.msgpack.decode(frame)["observation"].items()
            }
            chunk = policy.chunk(float(inputs["observation.state"][0]), inputs.get(CAMERA))
            client.send(msgspec.msgpack.encode({"actions": chunk.tolist()}))

    return serve(answer, "127.0.0.1", port, compression=None)


def evaluate(output: Path, trials: int, demonstrations: int = 100, rigs: tuple = ()) -> Path:
    """Returns the folder of the sweep, which has the learned policy and the blind script."""
    shown = xebench(
        *("run", *TASK, "--rig", HANDS[0], "--policy", "privileged", "--cameras"),
        *("--trials", demonstrations, "--seed", TRAINING_SEED),
        *("--output", output / "demonstrations"),
    )
    name = Path(shown["output"]).name
    dataset, swept = output / "datasets" / name, output / "learned" / name
    export(shown["output"], dataset)
    with server(Policy(dataset), port=0) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{serving.socket.getsockname()[1]}"
        xebench(
            *("sweep", *TASK, *(f"--rig={rig}" for rig in (*HANDS, *rigs))),
            *("--policy", "scripted", "--policy", url, "--policy-map", dataset / "policy-map.toml"),
            *("--rounds", math.ceil(trials / ROUND_TRIALS), "--seed", HELD_OUT_SEED),
            *("--output", swept),
        )
    for policy, rates in success_rates(swept).items():
        bodies = ", ".join(f"{body} {rate:.1%}" for body, rate in rates.items())
        print(f"{policy} (simulated): {bodies}; σ {100 * np.std([*rates.values()]):.1f} pp")
    print(f"Next: xebench report {shlex.quote(str(swept))}")
    return swept


def success_rates(swept: Path) -> dict[str, dict[str, float]]:
    """By policy and body, over the valid trials."""
    verdicts: dict[str, dict[str, list[bool]]] = {}
    for path in sorted(swept.glob("*/results.json")):
        run = json.loads(path.read_bytes())
        own = verdicts.setdefault(run["policy"], {}).setdefault(run["embodiment"], [])
        own += [trial["success"] for trial in run["trials"] if not trial["invalid"]]
    return {p: {body: np.mean(v) for body, v in by.items() if v} for p, by in verdicts.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["evaluate", "serve"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("runs"))
    parser.add_argument("--trials", type=int, default=40, help="for each hand, in rounds of 20")
    parser.add_argument("--demonstrations", type=int, default=100)
    parser.add_argument("--rig", action="append", default=[], help="a further hand to try")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    if arguments.what == "evaluate":
        evaluate(arguments.folder, arguments.trials, arguments.demonstrations, arguments.rig)
    elif not (arguments.folder / "results.json").is_file():
        parser.error(f"{arguments.folder} is no run; name the folder of a keypress-ldr run")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            export(arguments.folder, Path(scratch, "dataset"))
            trained = Policy(Path(scratch, "dataset"))
        with server(trained, arguments.port) as serving:
            print(f"Serving on ws://127.0.0.1:{serving.socket.getsockname()[1]}", flush=True)
            serving.serve_forever()
