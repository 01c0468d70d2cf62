"""xebench run"""

import shlex
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import click

from xebench.cli.output import Output, percent, with_output
from xebench.cli.run_console import RunConsole, tally
from xebench.cli.terminal import view_option
from xebench.errors import Halt, InputError, Interrupted
from xebench.results.fit import fit_of
from xebench.results.marks import flagged_successes
from xebench.results.record import Results
from xebench.running import run
from xebench.running.policy_host.kinds import KINDS
from xebench.running.settings import MAX_TRIALS, Settings
from xebench.scenes import parse_range, varied_settings

SEED = click.IntRange(0, 2**32 - 1)
SCENES = click.Choice(["protocol", "wide"])
SET_HELP = "One setting of the scenes, such as friction=0.5 or friction=0.5..1."
_DELAY_HELP = "Charge this time for each chunk of a served policy, or each action of another."


def given_options(options: dict[str, Any], resume: Path | None, what: str) -> dict[str, Any]:
    """The options that were typed to start a "run" or an "experiment". Resuming takes none."""
    given = {key: v for key, v in options.items() if v is not None and v is not False and v != ()}
    if resume and given:
        option = next(iter(given)).replace("scene_settings", "set").replace("_", "-")
        raise InputError(f"--resume uses the {what}'s stored settings; drop --{option}")
    if not resume and "task" not in given:
        raise InputError("--task is missing; `xebench tasks` lists them")
    if typed := given.get("scene_settings"):
        given["scene_settings"] = dict(map(parse_range, typed))
    return given


class _Command(click.Command):
    """Lets `--replay-topics` take several values, as the protocol has it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        for arg in args:
            if spread[-2:-1] == ["--replay-topics"] and not arg.startswith("-"):
                spread.append("--replay-topics")
            spread.append(arg)
        return super().parse_args(ctx, spread)


@click.command(cls=_Command)
@click.option("--task", help="A name from `xebench tasks`, or module:factory.")
@click.option("--policy", type=click.Choice(list(KINDS)), help="[default: scripted]")
@click.option("--policy-factory", metavar="MODULE:FACTORY", help="Builds a custom policy.")
@click.option("--adapter", metavar="mock|MODULE:FACTORY", help="Your own body. [default: mock]")
@click.option("--rig", metavar="NAME|FILE", help="A name from `xebench rigs`, or a rig file.")
@click.option("--emulate", is_flag=True, help="Rehearse the rig against emulators.")
@click.option("--realtime", is_flag=True, help="Keep a simulator going while the policy thinks.")
@click.option("--cameras", is_flag=True, help="Record a MuJoCo rig's colour cameras.")
@click.option("--scenes", type=SCENES, help="[default: the rig file's, or the protocol's]")
@click.option("--set", "scene_settings", multiple=True, metavar="NAME=VALUE", help=SET_HELP)
@click.option("--inference-delay", type=float, metavar="S", help=_DELAY_HELP)
@click.option("--seed", type=SEED, help="For simulated scenes. [default: a new one]")
@click.option("--trials", type=click.IntRange(1, MAX_TRIALS), help="[default: a full round]")
@click.option("--max-actions", type=click.IntRange(1), help="End a trial after this many actions.")
@click.option("--output", metavar="DIR", help="Where the run's folder goes. [default: runs]")
@click.option("--run-id", help="The folder's name. [default: the time and a random tag]")
@click.option("--encoding", type=click.Choice(["protobuf", "json"]), help="[default: protobuf]")
@click.option("--calib-id", help="Must equal the session file's calib_id.")
@click.option("--session-metadata", metavar="FILE", help="The session file.")
@click.option(
    "--replay-results", metavar="RUN_DIR|FILE", help="Replay this teleop run's median trial."
)
@click.option("--replay-from", metavar="MCAP", help="Replay this trial.")
@click.option("--replay-topics", multiple=True, metavar="TOPIC...", help="[default: hand and arm]")
@click.option("--replay-per-object", is_flag=True, help="Replay each object's own median trial.")
@click.option("--instruction", metavar="TEXT", help="Tell the policy this. [default: the task's]")
@click.option("--policy-url", metavar="URL", help="The server of a remote policy.")
@click.option("--policy-map", metavar="NAME|FILE", help="What its inputs and outputs mean.")
@click.option("--llm-model", help="The LLM to ask. [default: XEBENCH_LLM_MODEL]")
@click.option("--llm-image", metavar="TOPIC", help="Show the LLM this camera's latest image.")
@click.option(
    "--operator",
    metavar="DRIVER",
    help="The teleop device. [default: the rig file's, else page with --view, else terminal]",
)
@click.option("--in-process", is_flag=True, help="Keep a custom policy here, for a debugger.")
@click.option("--embodiment", help="The body's id in cohorts.")
@click.option("--checkpoint", help="The policy's checkpoint, for the record.")
@click.option("--policy-version", help="The policy's version, for the record.")
@click.option(
    "--live",
    is_flag=False,
    flag_value="8765",
    metavar="[HOST:]PORT",
    help="Serve the streams to Foxglove. [default: 127.0.0.1:8765]",
)
@view_option
@click.option("--resume", type=Path, metavar="RUN_DIR", help="Finish a run that was cut short.")
@with_output
def command(
    out: Output, /, resume: Path | None, live: str | None, view: int | None, **options: Any
) -> None:
    given = given_options(options, resume, "run")
    console = RunConsole(view)
    try:
        with ExitStack() as stack:
            if live:
                stack.enter_context(console.serve(live))
            stack.enter_context(console)
            if resume:
                run.resume(resume, console, console.sinks)
            else:
                run.start(Settings(**given), console, console.sinks)
    except Halt as halt:
        if console.folder is None:
            raise
        raise Halt(f"{halt}; go on with `{_resuming(console.folder)}`") from halt
    except Interrupted:
        if console.folder and console.present and not out.for_people:  # Ctrl-C ends `tee` too
            console.tell(f"Go on with `{_resuming(console.folder)}`")
        raise
    finally:
        if console.folder and console.results:
            with suppress(OSError):
                _show(out, console.folder, console.results, console.total)
    results = console.results
    if results and results.trials and results.success_rate is None:
        last = results.trials[-1]
        raise Halt(f"no trial was valid; the last: {last.error or last.reason}")


def _resuming(folder: Path) -> str:
    return f"xebench run --resume {shlex.quote(str(folder))}"


def _show(out: Output, folder: Path, results: Results, total: int) -> None:
    out.document({"output": str(folder), "summary": results})
    reasons = Counter(trial.reason for trial in results.trials)
    title = f"\n{tally(results)}: {percent(results.success_rate)}"
    out.table(["Verdict", "Trials"], reasons.most_common(), title)
    if results.goal_success_rate is not None:
        out.say(f"Goal reached, safely or not: {percent(results.goal_success_rate)}")
    by_kind = results.success_rate_by_object | results.success_rate_by_grasp_type
    if by_kind:
        out.table(["Object or grasp", "Success"], [(k, percent(v)) for k, v in by_kind.items()])
    if flagged := flagged_successes(results.trials):
        out.say(f"{flagged}.", "bold yellow")
    if varied_settings(results.scene_set):
        out.say(f"These are not the protocol's scenes, but the set {results.scene_set}.", "yellow")
    if fit := fit_of(results):
        out.say(str(fit))
    if results.mock:
        out.say(f"The body was not real (origin: {results.origin}).", "bold yellow")
    step = "report" if len(results.trials) >= total else "run --resume"
    out.say(f"Next: xebench {step} {shlex.quote(str(folder))}")
