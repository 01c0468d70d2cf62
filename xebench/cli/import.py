"""xebench import"""

import inspect
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from xebench.cli.output import Output, warn, with_output
from xebench.errors import InputError, UnknownName
from xebench.loading import load_plugin, plugins
from xebench.results.imported import Reader, scores, store, to_runs
from xebench.results.importing.counts import Macro, read_counts

_FOR_RUNS = ("output", "policy", "embodiment")


@click.command()
@click.argument("kind", metavar="handson|humanoidtoolbench|softvtbench|counts")
@click.argument("path", type=Path)
@click.option("--output", type=Path, metavar="DIR", help="Where the runs go. [default: runs]")
@click.option("--policy", metavar="NAME", help="Needed where the logs do not name it.")
@click.option("--embodiment", metavar="ID", help="[default: the benchmark's own robot]")
@click.option("--thresholds", type=Path, metavar="FILE", help="softvtbench: for safe success.")
@click.option("--suite", metavar="NAME", help="softvtbench: the suite of an episodes.csv.")
@click.option("--by", multiple=True, metavar="COLUMN", help="counts: also group by this column.")
@click.option("--trials", metavar="COLUMN", help="counts: the denominator. [default: trials]")
@click.option("--successes", metavar="COLUMN", help="counts: [default: successes]")
@with_output
def command(out: Output, /, kind: str, path: Path, **options: Any) -> None:
    if kind != "counts" and ":" not in kind and kind not in plugins("importers"):
        raise UnknownName("kind of results", kind, [*plugins("importers"), "counts"])
    read: Any = read_counts if kind == "counts" else load_plugin("importers", "benchmark", kind)
    given = {name: value for name, value in options.items() if value}
    for_runs = {} if kind == "counts" else {name: given.pop(name, None) for name in _FOR_RUNS}
    if idle := given.keys() - inspect.signature(read).parameters.keys():
        raise InputError(f"--{min(idle)} does not apply to {kind}; drop it")
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    if kind == "counts":
        _counts(out, path, given)
    else:
        _runs(out, read, path, given, **for_runs)


def _counts(out: Output, path: Path, options: dict[str, Any]) -> None:
    counts = read_counts(path, **options)
    out.document(counts)
    _show(out, [*counts.groups, *([counts] if counts.macro_success_pct is not None else [])])
    if counts.skipped_lines:
        out.say(f"Totals or notes, not counted: line {', '.join(map(str, counts.skipped_lines))}")


def _runs(
    out: Output,
    read: Reader,
    path: Path,
    options: dict[str, Any],
    output: Path | None,
    policy: str | None,
    embodiment: str | None,
) -> None:
    logs, output = read(path, **options), output or Path("runs")
    if not logs.batches:
        why = logs.notes[0] if logs.notes else "give the folder that the benchmark wrote"
        raise InputError(f"no episodes to import in {path}; {why}")
    runs = to_runs(logs.batches, policy, embodiment)
    store(runs, output)
    fields = ("task", "policy", "verdict_source", "trial_count", "invalid_count", "success_rate")
    listed = [
        {"output": output / run.run_id} | {name: getattr(run, name) for name in fields}
        for run in runs
    ]
    figures = scores(runs)
    out.document({"output": output, "runs": listed, "scores": figures, "notes": logs.notes})
    for note in logs.notes:
        warn(note)
    _show(out, figures)
    out.say(f"{len(runs)} simulated runs are in {output}.")
    out.say(f"Next: xebench cohort {shlex.quote(str(output))}")


def _show(out: Output, figures: Sequence[Macro]) -> None:
    rows = [
        (
            list(figure.group.values()) or "all",
            figure.tasks,
            f"{figure.successes}/{figure.trials}",
            f"{figure.macro_success_pct:.2f}",
            "{:.2f} to {:.2f}".format(*figure.macro_interval_pct or ()),
            f"{figure.pooled_success_pct:.2f}",
        )
        for figure in figures
    ]
    if rows:
        headers = ["Group", "Tasks", "Succeeded", "Mean of tasks, %", "95% interval", "Pooled, %"]
        out.table(headers, rows)
