"""xebench init"""

import importlib
import shlex
from pathlib import Path

import click

from xebench.cli.output import Output, with_output
from xebench.errors import InputError
from xebench.loading import extra
from xebench.rig.draft import draft, survey


@click.command()
@click.argument("file", type=click.Path(path_type=Path), default="rig.toml")
@with_output
def command(out: Output, file: Path) -> None:
    """List what is plugged in, and write a rig file for it to FILE (rig.toml).

    Nothing is sent to any device, and no file is overwritten.
    """
    with extra("rig"):  # without it nothing can be found, and the file would be in the way later
        importlib.import_module("serial")
    candidates, skipped = survey()
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(draft(candidates))
    except FileExistsError:
        raise InputError(f"{file} exists; name a new file, as in `xebench init new.toml`") from None
    devices = [{"driver": driver, **vars(device)} for driver, device in candidates]
    out.document({"rig": file, "devices": devices, "skipped": skipped})
    if candidates:
        rows = [
            (d.role, driver, d.description, f"no: {d.doubt}" if d.doubt else "yes")
            for driver, d in candidates
        ]
        out.table(["Role", "Driver", "Device", "In use"], rows)
    else:
        out.say("No device was found. Those on a network, such as arms, are never searched for.")
    for problem in dict.fromkeys(d.problem for _, d in candidates if d.problem):
        out.say(problem, "yellow")
    for why in dict.fromkeys(skipped.values()):
        out.say(f"Not asked: {', '.join(n for n in skipped if skipped[n] == why)}: {why}", "yellow")
    out.say(f"Wrote {file}. Read it, then run: xebench doctor --rig {shlex.quote(str(file))}")
