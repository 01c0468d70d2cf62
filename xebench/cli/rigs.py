"""xebench rigs"""

import click

from xebench.cli.output import Output, with_output
from xebench.rig.file import read_rig, shipped_rigs


@click.command()
@with_output
def command(out: Output) -> None:
    rigs = [
        {"name": name, "description": read_rig(path).description, "file": str(path)}
        for name, path in sorted(shipped_rigs().items())
    ]
    out.document({"rigs": rigs})
    out.table(["Rig", "What it is"], [(rig["name"], rig["description"]) for rig in rigs])
    out.say("Use one with --rig NAME. `xebench rigs --json` gives the files, to copy and edit.")
