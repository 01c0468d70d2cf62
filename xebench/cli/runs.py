"""xebench runs"""

import gc
from pathlib import Path

import click

from xebench.cli.output import Output, printable, warn, with_output
from xebench.results.listing import list_runs
from xebench.results.runs import NOT_REAL
from xebench.results.wording import date


@click.command()
@click.argument("paths", nargs=-1, type=Path, metavar="[PATH...]")
@with_output
def command(out: Output, paths: tuple[Path, ...]) -> None:
    """List the runs under the paths, newest first. The default is ./runs."""
    gc.disable()  # Many runs make many objects, and no cycles.
    listing = list_runs(paths or [Path("runs")])
    unread = {
        kind: [item for item in listing.damaged if item.kind == kind]
        for kind in ("damaged", "blind")
    }
    out.document({"runs": listing.runs} | unread)
    rows = [
        (
            date(run.date),
            run.task,
            f"{run.body or '-'}" + f" ({run.origin})" * (run.origin in NOT_REAL),
            run.policy,
            run.tally,
            run.path,
        )
        for run in listing.runs
    ]
    if not rows and not listing.damaged:
        out.say("No runs were found; `xebench run` writes one.")
    elif rows and out.for_people:
        # Plain lines keep each path whole, to be copied, and a thousand of them print at once.
        lines = [["Date", "Task", "Body", "Policy", "Succeeded", "Run"]]
        lines += [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
        widths = [min(max(map(len, column)), 40) for column in zip(*lines, strict=True)]
        out.write("".join(f"{'  '.join(map(str.ljust, row, widths)).rstrip()}\n" for row in lines))
    for item in listing.damaged:
        warn(f"left out: {item.reason}")
