"""Trains a small policy on demonstrations, and serves it over the OpenPI protocol.

python examples/learned_policy.py evaluate   # record, train, serve and run on three hands
python examples/learned_policy.py serve RUN_DIR [--port 8000]
"""

import argparse
import hashlib
import json
import threading
from pathlib import Path

import msgspec
import numpy as np
from websockets.sync.server import Server, serve

import xebench
from xebench.policies.servers import pack_array, unpack_array

HZ, HORIZON = 50, 10
FINGERS = ("index", "middle", "ring")
HANDS = ("sim-slim", "sim-broad", "sim-soft")
MAP = Path(__file__).with_suffix(".toml")
CENTRES_S = np.arange(0, 4, 0.04)


def features(states: np.ndarray) -> np.ndarray:
    """Bumps along the time axis, and how many keys have gone down."""
    bumps = np.exp(-(((states[:, :1] - CENTRES_S) / 0.05) ** 2))
    return np.hstack([bumps, states[:, 1:] == np.arange(4)])


def demonstration(recording: Path) -> tuple[np.ndarray, np.ndarray]:
    """At each step the state, and which fingers the demonstrator went on to press."""
    t0_ns = xebench.read_events(recording, ["/dexbench/trial"])[0].timestamp_ns
    commands = xebench.read_events(recording, ["/hand/command"])
    keys = xebench.read_events(recording, ["/keyboard/events"])
    sent = [(command.timestamp_ns - t0_ns) / 1e9 for command in commands]
    downs = [(key.timestamp_ns - t0_ns) / 1e9 for key in keys if key.data["kind"] == "key_down"]
    pressing = [[f in c.data.get("pressed_fingers", ()) for f in FINGERS] for c in commands]
    pressing = np.array([[False] * 3, *pressing], float)
    times = np.arange(0, sent[-1], 1 / HZ)
    ahead = times[:, None] + np.arange(HORIZON) / HZ
    chunks = pressing[np.searchsorted(sent, ahead, side="right")]
    return np.column_stack([times, np.searchsorted(downs, times)]), chunks.reshape(len(times), -1)


def train(run: Path) -> np.ndarray:
    """Ridge regression from a state to the next chunk, on the successful trials."""
    trials = json.loads((run / "results.json").read_bytes())["trials"]
    pairs = [demonstration(run / trial["mcap"]) for trial in trials if trial["success"]]
    if not pairs:
        raise SystemExit(f"{run} has no successful trial to learn from")
    x, y = features(np.vstack([p[0] for p in pairs])), np.vstack([p[1] for p in pairs])
    return np.linalg.solve(x.T @ x + 0.1 * np.eye(x.shape[1]), x.T @ y)


def server(weights: np.ndarray, port: int) -> Server:
    about = {"model": "ridge", "checkpoint_sha256": hashlib.sha256(weights).hexdigest()}

    def answer(client) -> None:
        client.send(msgspec.msgpack.encode(about))
        for frame in client:
            state = unpack_array(msgspec.msgpack.decode(frame)["state"])
            chunk = (features(state[None]) @ weights).reshape(HORIZON, 3).astype(np.float32)
            client.send(msgspec.msgpack.encode({"actions": pack_array(chunk)}))

    return serve(answer, "127.0.0.1", port, compression=None)


def evaluate(output: Path, trials: int) -> None:
    shown = xebench.run("keypress-ldr", rig=HANDS[0], trials=10, output=output / "demonstrations")
    with server(train(Path(shown["output"])), port=0) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{serving.socket.getsockname()[1]}"
        for hand in HANDS:
            options = {"rig": hand, "trials": trials, "output": output / "learned"}
            run = xebench.run("keypress-ldr", "remote", policy_url=url, policy_map=MAP, **options)
            print(f"{hand} (simulated): {run['summary']['success_count']}/{trials}")
    print(f"Next: xebench cohort {output / 'learned'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["evaluate", "serve"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("runs"))
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    if arguments.what == "evaluate":
        evaluate(arguments.folder, arguments.trials)
    elif not (arguments.folder / "results.json").is_file():
        parser.error(f"{arguments.folder} is no run; name the folder of a keypress-ldr run")
    else:
        with server(train(arguments.folder), arguments.port) as serving:
            print(f"Serving on ws://127.0.0.1:{serving.socket.getsockname()[1]}", flush=True)
            serving.serve_forever()
