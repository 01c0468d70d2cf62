"""The `xebench` command. Each subcommand is the `command` of the module of its name."""

import importlib
import sys
from contextlib import suppress
from typing import NoReturn

import click

from xebench import __version__
from xebench.errors import Interrupted, UnknownName, XebenchError, describe

COMMANDS = {
    "demo": "Compare three simulated hands, ending in σ and a report.",
    "tasks": "List the tasks.",
    "rigs": "List the rigs that ship with xebench.",
    "run": "Run, record and score trials.",
    "runs": "List runs with their dates and results.",
    "note": "Add a note or a hardware-fault mark to a trial.",
    "video": "Write a trial's cameras or simulated scene as an MP4.",
    "view": "Browse runs and play their trials in a browser.",
    "score": "Give the verdict of one recording.",
    "inspect": "List the topics, counts, rates and gaps of any MCAP file.",
    "recover": "Write what survives of a cut recording to a new file.",
    "init": "List what is plugged in, and write a rig file for it.",
    "doctor": "Check a rig's devices, live.",
    "calibrate": "Teach poses, and measure clocks and the tray.",
    "cohort": "Give σ, the spread of success across bodies.",
    "ab": "Decide between two policies, in blind pairs that stop early.",
    "compare": "Test whether two recorded policies or runs differ.",
    "report": "Write a self-contained HTML report.",
    "verify": "Check runs' results against their recordings.",
    "submit": "Write the leaderboard submission of a run.",
    "export": "Write runs as CSV, published JSON or a LeRobot dataset.",
    "import": "Turn other benchmarks' results into runs.",
    "serve": "Serve a LeRobot checkpoint to --policy remote.",
    "sweep": "Run bodies × policies × tasks in simulation.",
}


class LazyGroup(click.Group):
    """Imports a subcommand only when it is called. `modules` maps names to one line of help."""

    def __init__(self, name: str, help: str, modules: dict[str, str], prefix: str = "") -> None:
        super().__init__(name, help=help, context_settings={"help_option_names": ["-h", "--help"]})
        self._modules = modules
        self._prefix = prefix

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args or ["--help"])

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in self._modules:
            raise UnknownName("command", cmd_name, self._modules)
        command: click.Command = importlib.import_module(
            f"xebench.cli.{self._prefix}{cmd_name}"
        ).command
        command.name = cmd_name
        command.help = command.help or self._modules[cmd_name]
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._modules.items()))


def main() -> None:
    group = LazyGroup("xebench", "Measure robot hands.", COMMANDS)
    click.version_option(__version__)(group)
    try:
        group.main(standalone_mode=False)
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "xebench"
        _fail(f"{error.format_message().rstrip('.')}; see `{path} --help`", 2)
    except XebenchError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else describe(error)
        _fail(f"{cause}; check the path and the free space", 2)
    except Interrupted as interrupted:
        _fail(f"stopped by signal {interrupted.signal}", 128 + interrupted.signal)
    except (click.Abort, KeyboardInterrupt):
        _fail("stopped", 130)


def _fail(text: str, status: int) -> NoReturn:
    from xebench.cli.output import printable

    line = " ".join(map(str.strip, text.splitlines()))  # a path in it keeps its spaces
    with suppress(OSError):  # after SIGHUP, the terminal is gone
        print(f"xebench: {printable(line)}", file=sys.stderr, flush=True)
    sys.exit(status)
