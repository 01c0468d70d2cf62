"""xebench export"""

import re
from pathlib import Path
from typing import Any

import click

from xebench.cli.cohort import manifest_option, show_left_out
from xebench.cli.output import Output, warn, with_output
from xebench.cli.verify import task_option
from xebench.errors import Halt, InputError
from xebench.results.cohorts.manifest import select
from xebench.results.export.csv_export import write_csv
from xebench.results.publishing.copies import new_folder, write_copy
from xebench.results.publishing.verify import task_of, verify
from xebench.results.runs import Run, open_run
from xebench.spaces.standard import ACTION_KINDS, STATE_FIELDS
from xebench.tasks import Task


def _size(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    """WIDTHxHEIGHT as height and width."""
    found = re.fullmatch(r"\s*(\d{1,4})\s*[xX×]\s*(\d{1,4})\s*", text or "")
    if text is not None and not (found and all(1 <= int(n) <= 4096 for n in found.groups())):
        raise InputError(f"--image-size {text} is no WIDTHxHEIGHT up to 4096; try 320x240")
    return found and (int(found[2]), int(found[1]))


def _words(context: click.Context, option: click.Parameter, text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()


@click.command()
@click.argument("paths", nargs=-1, type=Path, metavar="PATH...")
@manifest_option
@click.option(
    "--format", "kind", type=click.Choice(["csv", "json", "lerobot"]), help="[default: csv]"
)
@click.option("--output", required=True, type=Path, help="A new file for CSV, else a new folder.")
@click.option("--fps", type=click.IntRange(1, 240), help="LeRobot: frames a second. [default: 30]")
@click.option(
    "--actions",
    type=click.Choice(ACTION_KINDS),
    help="LeRobot: the kind of action. [default: joints]",
)
@click.option(
    "--state",
    callback=_words,
    metavar="A,B",
    help=f"LeRobot: what the state holds, out of {', '.join(STATE_FIELDS)}.",
)
@click.option(
    "--camera", multiple=True, metavar="TOPIC", help="LeRobot: only this camera. Repeat for more."
)
@click.option(
    "--image-size",
    callback=_size,
    metavar="WxH",
    help="LeRobot: scale and pad pictures to this size.",
)
@click.option("--lossless", is_flag=True, help="LeRobot: PNG pictures in place of video.")
@click.option("--failures", is_flag=True, help="LeRobot: include failed trials, marked.")
@task_option
@with_output
def command(
    out: Output,
    /,
    paths: tuple[Path, ...],
    manifest: Path | None,
    kind: str | None,
    output: Path,
    task: str | None,
    **dataset: Any,
) -> None:
    given = {name: value for name, value in dataset.items() if value}
    if given and kind != "lerobot":
        option = min(given).replace("_", "-")
        raise InputError(f"--{option} applies only to --format lerobot; add that or drop it")
    selection = select(paths, manifest)
    runs = selection.runs
    if kind == "lerobot":
        from xebench.results.export.dataset_map import Options
        from xebench.results.export.lerobot import write_dataset

        options = Options(cameras=given.pop("camera", ()), **given)
        with new_folder(output) as scratch:
            verified = [(run, _verified(run, task)) for run in runs]
            info = write_dataset(verified, scratch, options, warn)
        trials = info["total_episodes"]
    elif kind == "json":
        if len(runs) != 1:
            raise InputError(f"--format json copies one run, and {len(runs)} were found; name one")
        with new_folder(output) as scratch:
            write_copy(open_run(runs[0].path), _verified(runs[0], task), scratch)
        trials = len(runs[0].results.trials)
    else:
        trials = write_csv(runs, output)
    skipped = sum(len(run.results.trials) for run in runs) - trials if kind == "lerobot" else 0
    out.document(
        {"output": output, "trials": trials, "skipped": skipped, "left_out": selection.left_out}
    )
    show_left_out(out, selection.left_out)
    out.say(f"Wrote {trials} trials to {output}")
    if skipped:
        out.say(f"Skipped {skipped} that failed or are invalid; --failures keeps the failed ones.")


def _verified(run: Run, given: str | None) -> Task:
    """A run is read again, since a manifest may have filled in what its recordings lack."""
    task = task_of(run, given)
    if not (checked := verify(open_run(run.path), task)).ok:
        raise Halt(str(checked))
    return task
