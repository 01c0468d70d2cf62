"""Commands on usual inputs and on ten times as much: seconds and peak memory

Each is a whole process, start-up included. Full-rig trials come from an adapter that emits lists.
"""

import json
import sys
from pathlib import Path

from benchmarks.common import Playback, command, full_rig, lasting

TASK, BODY, STILL = f"{__name__}:task", f"{__name__}:body", "benchmarks.common:still"
READ = """import sys, xebench
for event in xebench.read_events(sys.argv[1], ["/hand/state"], aligned=True): pass"""
COPY = ("sh", "-c", 'cp "$0" copy.mcap && sync copy.mcap && rm copy.mcap')


def task():
    return lasting(600)


def body(session):
    return Playback(lambda: full_rig(session["seconds"], lists=True))


def long_trial(seconds, encoding):
    name = f"{encoding}-{seconds}"
    Path("session.json").write_text(json.dumps({"seconds": seconds}))
    trial, custom = f"runs/{name}/trial-001.mcap", ("--task", TASK)
    options = ("--adapter", BODY, "--session-metadata", "session.json", "--encoding", encoding)
    options += ("--policy", "custom", "--policy-factory", STILL, "--run-id", name, "--trials", 1)
    figures = {
        "run": command("run", *custom, *options),
        "score": command("score", *custom, "--mcap", trial),
        "inspect": command("inspect", trial),
        "verify": command("verify", *custom, f"runs/{name}"),
        "report": command("report", f"runs/{name}", "--output", f"{name}.html"),
        "read_events": command(READ, trial, program=(sys.executable, "-c")),
        "recover": command("recover", *custom, trial, "--output", "recovered.mcap"),
        "cp and sync": command(trial, program=COPY),
    }
    Path(trial).unlink()
    Path("recovered.mcap").unlink()
    return figures


def many_trials(count):
    run, options = f"runs/many-{count}", ("--task", "piano-seq", "--rig", "sim-slim", "--seed", 1)
    return {
        "run": command("run", *options, "--trials", count, "--run-id", f"many-{count}"),
        "verify": command("verify", run),
        "report": command("report", run, "--output", f"many-{count}.html"),
    }


def many_runs(count):
    results = json.loads(Path("runs/many-50/results.json").read_bytes())
    for number in range(count):
        name, folder = f"run-{number}", Path(f"cohort-{count}/{number}")
        trials = [
            trial | {"seed": number * 100 + n, "trial_id": f"{name}-{n}", "sha256": None}
            for n, trial in enumerate(results["trials"][:20])
        ]
        changes = {"run_id": name, "embodiment": f"body-{number % 10}", "trial_count": 20}
        folder.mkdir(parents=True)
        (folder / "results.json").write_text(json.dumps(results | changes | {"trials": trials}))
    return {"cohort": command("cohort", f"cohort-{count}")}


def table(title, usual, large):
    print(f"  {title}")
    for name in usual:
        cells = (f"{seconds:8.2f} s {mib:6.0f} MiB" for seconds, mib in (usual[name], large[name]))
        print(f"    {name:<16}{''.join(cells)}", flush=True)


def main():
    for name in ("--help", "tasks"):
        print(f"  xebench {name:<8}{min(command(name) for _ in range(5))[0]:8.2f} s")
    table("50 and 500 simulated trials", many_trials(50), many_trials(500))
    table("100 and 1,000 runs", many_runs(100), many_runs(1000))
    for encoding in ("protobuf", "json"):
        title = f"a full-rig trial of 1 and 10 minutes, {encoding}"
        table(title, long_trial(60, encoding), long_trial(600, encoding))
