"""xebench inspect"""

from pathlib import Path

import click

from xebench.cli.output import Output, with_output
from xebench.errors import InputError
from xebench.recording.inspection import inspect

_COLUMNS = {
    "topic": "Topic",
    "schema": "Schema",
    "count": "Count",
    "rate_hz": "Hz",
    "longest_gap_s": "Longest gap (s)",
    "gaps": "Gaps",
}


@click.command()
@click.argument("file", type=Path)
@with_output
def command(out: Output, file: Path) -> None:
    found = inspect(file)
    out.document(found)
    rows = [[topic[key] for key in _COLUMNS] for topic in found["topics"]]
    title = f"{file}: {found['count']} messages over {found['duration_s'] or 0:.3f} s"
    out.table(list(_COLUMNS.values()), rows, title)
    if problem := found["problem"]:
        raise InputError(
            f"{file} is not whole ({problem}), and {found['count']} messages survive; "
            "`xebench recover` writes them to a new file"
        )
