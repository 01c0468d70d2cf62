"""xebench cohort"""

import gc
import textwrap
from collections.abc import Sequence
from pathlib import Path

import click

from xebench.cli.output import Output, warn, with_output
from xebench.errors import InputError
from xebench.files import write_json
from xebench.results import wording
from xebench.results.cohorts.cohort import ADAPTED, ELIGIBLE_TRIALS, Cohort, build_cohort
from xebench.results.cohorts.figures import Comparison, Summary, Tally
from xebench.results.cohorts.manifest import manifest_of, select
from xebench.results.runs import LeftOut
from xebench.tasks import BUILT_IN

Columns = dict[str, list[str | None]]

manifest_option = click.option(
    "--manifest", type=Path, metavar="FILE", help="Take the runs and exclusions from this file."
)


@click.command()
@click.argument("paths", nargs=-1, type=Path, metavar="PATH...")
@manifest_option
@click.option("--write-manifest", type=Path, metavar="FILE", help="Write down what was found.")
@click.option(
    "--table",
    "tables",
    type=Path,
    multiple=True,
    metavar="FILE",
    help="Write the body × policy table as .md, .tex or .csv. Repeat for more.",
)
@with_output
def command(
    out: Output,
    paths: tuple[Path, ...],
    manifest: Path | None,
    write_manifest: Path | None,
    tables: tuple[Path, ...],
) -> None:
    for path in (write_manifest, *tables):
        if path and path.exists():
            raise InputError(f"{path} exists; choose another name")
    gc.disable()  # Searching many runs for cycles, of which they have none, takes a fifth longer.
    selection = select(paths, manifest)
    cohort = build_cohort(selection)
    if tables:
        from xebench.results.paper.tables import write_tables

        write_tables(cohort, selection.runs, tables)
    if write_manifest:
        write_json(write_manifest, manifest_of(selection, write_manifest.parent))
    out.document(cohort)
    show_cohort(out, cohort)


def show_cohort(out: Output, cohort: Cohort) -> None:
    """The tables for a person. The caller gives the JSON document."""
    if out.for_people:
        for summary in cohort.summaries:
            _show_summary(out, summary)
        for comparison in cohort.comparisons:
            _show_comparison(out, comparison)
    show_left_out(out, cohort.left_out)
    if not cohort.summaries:
        rounds = ", ".join(f"{task.round_trials} for {task.id}" for task in BUILT_IN.values())
        out.say(f"No run counts. A cohort takes whole rounds of trials: {rounds}.")
        out.say(f"Each body needs {ELIGIBLE_TRIALS} valid trials to count in σ.")
        out.say("Next: `xebench run` without --trials plays a whole round.")


def show_left_out(out: Output, left_out: Sequence[LeftOut], title: str = "Left out") -> None:
    """A damaged or blind run is named on standard error too, where a script's user will see it."""
    if left_out:
        out.table(["Run", "Why"], [(item.path, item.reason) for item in left_out], title)
    for item in left_out:
        if item.kind in ("damaged", "blind") and not out.for_people:
            warn(f"left out: {item.reason}")


def show_tallies(out: Output, before: Columns, bodies: Sequence[Tally], after: Columns) -> None:
    """A row for each, without the columns that are empty."""
    columns: Columns = {
        "Body": [body.body for body in bodies],
        "Succeeded": [wording.tally(body) for body in bodies],
        "Success": [wording.figure(body.success_pct, "%") for body in bodies],
        "95% interval": [wording.span(body.wilson_interval_pct) for body in bodies],
        "Goal, safe or not": [
            None if b.goal_success_pct is None else f"{b.goal_success_pct:.1f}%" for b in bodies
        ],
    }
    shown = {name: cells for name, cells in (before | columns | after).items() if any(cells)}
    out.table(list(shown), zip(*shown.values(), strict=True))


def _show_summary(out: Output, summary: Summary) -> None:
    out.say(f"{summary.task}: {summary.title}", "bold")
    out.say(str(summary.conditions), "dim")
    for label in summary.labels:
        out.say(label, "bold yellow")
    bodies = summary.bodies
    for body in bodies:
        for adapter in body.adapter_settings:
            parts = "; ".join(wording.adapter_parts(adapter))
            brief = textwrap.shorten(parts, 200, placeholder=" … (--json has the rest)")
            out.say(f"Adapter of {body.body}: {brief}", "dim")
    more: Columns = {
        "Against teleop": [wording.pace(b.throughput) if b.throughput else None for b in bodies],
        "Checkpoint": [body.checkpoint if summary.adapted else None for body in bodies],
        "Not in σ": [None if b.eligible else f"needs {b.trials_needed} more" for b in bodies],
    }
    show_tallies(out, {}, bodies, more)
    out.say(wording.headline(summary), "bold")
    if reading := wording.reading(summary):
        out.say(reading)
    if summary.with_ineligible and summary.with_ineligible.coverage > 1:
        out.say(f"With the ineligible bodies: {wording.headline(summary.with_ineligible)}")
    out.say()


def _show_comparison(out: Output, comparison: Comparison) -> None:
    bodies = ", ".join(comparison.common_bodies) or "none"
    out.say(f"{comparison.task}: policies over their common eligible bodies ({bodies})", "bold")
    out.say(str(comparison.conditions), "dim")
    if comparison.provisional:
        out.say("Provisional: too few bodies are eligible for all of them.", "bold yellow")
    if comparison.adapted:
        out.say(ADAPTED, "bold yellow")
    rows = [
        (
            policy.title + (", adapted" if policy.adapted else ""),
            wording.figure(policy.sigma_pp),
            wording.span(policy.sigma_interval_pp),
            wording.figure(policy.chance_sigma_pp),
            wording.figure(policy.mean_success_pct, "%"),
            policy.coverage,
        )
        for policy in comparison.policies
    ]
    out.table(["Policy", "σ", "95% interval", "σ by chance", "Mean", "Bodies"], rows)
