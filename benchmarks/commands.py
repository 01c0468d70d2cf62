"""The other commands on usual inputs and on ten times as much: seconds and peak memory

Each is a whole process, start-up included. The trials are simulated.
"""

from pathlib import Path

from benchmarks.common import command
from benchmarks.scale import table

SIMULATED = ("--task", "keypress-ldr", "--rig", "sim-broad", "--seed", 3)


def on_trials(count):
    blind, seeing = f"runs/blind-{count}", f"runs/seeing-{count}"
    options = (*SIMULATED, "--trials", count)
    command("run", *options, "--policy-version", 2, "--run-id", Path(blind).name)
    filmed = ("--cameras", "--run-id", Path(seeing).name)
    pair = (
        "--policy",
        "scripted",
        "--policy",
        "scripted",
        "--checkpoint",
        "a",
        "--checkpoint",
        "b",
    )
    figures = {"run --cameras": command("run", *options, *filmed)}
    for form in ("csv", "json", "lerobot"):
        target = ("--format", form, "--output", f"{form}-{count}")
        figures[f"export {form}"] = command("export", seeing, *target)
    return figures | {
        "submit": command(
            "submit",
            seeing,
            "--rehearse",
            "--recordings-only",
            "--output",
            f"submitted-{count}.json",
        ),
        "compare": command("compare", blind, seeing),
        "note": command("note", seeing, count, "The cable was loose."),
        "ab": command("ab", *SIMULATED, *pair, "--max-pairs", count // 2),
    }


def on_rows(count):
    rows = (f"policy-{n % 10},body-{n // 10},keypress-ldr,40,{n % 41}\n" for n in range(count))
    Path("counts.csv").write_text("policy,embodiment,task,trials,successes\n" + "".join(rows))
    return {"import counts": command("import", "counts", "counts.csv", "--by", "embodiment")}


def on_frames(speed):
    trial, output = "runs/seeing-20/trial-001.mcap", f"{speed}.mp4"
    return {"video": command("video", trial, "--speed", speed, "--output", output)}


def main():
    table("20 and 200 trials with cameras", on_trials(20), on_trials(200))
    table("100 and 1,000 rows of counts", on_rows(100), on_rows(1000))
    table("one trial at its own speed, and at a tenth", on_frames(1), on_frames(0.1))
