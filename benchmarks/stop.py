"""From the stop key or a signal to the stop command at the motors, p99 (target: 20 ms)

Each stop is made at a pseudo-terminal in mid-trial, and timed to its arrival at an emulated hand.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import show
from xebench.files import chdir

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from stop_support import WAYS, Rehearsal

SPACES, SIGNALS_EACH = 100, 4
POLICIES = {
    "a moving policy": ("trial",),
    "a policy that spins in-process": ("spin", "--in-process"),
}


def stops(rig, phase, *options, way, count):
    run = ("run", "--task", "keypress-ldr", "--rig", rig, "--trials", count, *options)
    policy = ("--policy", "custom", "--policy-factory", "stop_support:Restless")
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        Rehearsal(*run, *policy, env={"STOP_PHASE": phase}) as person,
    ):
        for number in range(count):
            person.until(Path(phase).exists)
            time.sleep(0.02 + 0.0013 * (number % 16))
            yield person.await_stop("hand", person.stop(way))
            Path(phase).unlink()


def main():
    for rig in ("leap-keyboard", "wuji-keyboard"):
        for name, policy in POLICIES.items():
            ms = [
                took
                for way in WAYS[1:]
                for _ in range(SIGNALS_EACH)
                for took in stops(rig, *policy, way=way, count=1)
            ]
            # Each spinning call is left running, so those runs are one trial long.
            count, runs = (SPACES, 1) if len(policy) == 1 else (1, SIGNALS_EACH)
            ms += [
                took for _ in range(runs) for took in stops(rig, *policy, way="Space", count=count)
            ]
            note = f"median {np.median(ms):.1f}, of {len(ms)}"
            show(f"{rig.partition('-')[0]}, {name}", np.percentile(ms, 99), "ms", note)
