"""The base install runs the demo outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def call(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_and_its_recordings_repeat_their_verdicts(root, source):
    requirement = f"git+file://{root}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--outdir", "dist", root)
        (requirement,) = Path("dist").glob("*.whl")
    call(sys.executable, "-m", "venv", "env")
    call("env/bin/pip", "install", "-q", requirement)
    call("env/bin/xebench", "demo")
    (summary,) = json.loads(call("env/bin/dexbench", "cohort", "runs"))["summaries"]
    assert summary["coverage"] == 3 and summary["sigma_pp"] > 0
    runs = list(Path("runs").rglob("results.json"))
    assert len(runs) == 3
    for results in runs:
        call("env/bin/xebench", "verify", results.parent)
