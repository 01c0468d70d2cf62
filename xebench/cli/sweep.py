"""xebench sweep"""

import secrets
import shlex
from pathlib import Path
from typing import Any

import click

from xebench.cli.cohort import show_cohort
from xebench.cli.output import Output, with_output
from xebench.cli.run import SCENES, SEED
from xebench.cli.terminal import Terminal
from xebench.errors import Halt, InputError, Interrupted
from xebench.files import convert
from xebench.results.cohorts.cohort import cohort_of
from xebench.running.folder import new_run_id
from xebench.running.sweeps.plan import Plan, assign_maps
from xebench.running.sweeps.sweep import Sweep


@click.command()
@click.option("--task", "tasks", multiple=True, help="A name, or module:factory. Repeat for more.")
@click.option(
    "--rig", "rigs", multiple=True, metavar="NAME|FILE", help="A simulated body. Repeat for more."
)
@click.option(
    "--adapter",
    "adapters",
    multiple=True,
    metavar="MODULE:FACTORY",
    help="Your own simulated body. Repeat for more.",
)
@click.option(
    "--policy",
    "policies",
    multiple=True,
    metavar="scripted|privileged|llm|MODULE:FACTORY|URL",
    help="Repeat for more. [default: scripted]",
)
@click.option(
    "--policy-map",
    multiple=True,
    metavar="[BODY=]NAME|FILE",
    help="The map of a policy at a URL. With BODY=, it is only for that --rig or --adapter.",
)
@click.option("--scenes", type=SCENES, help="[default: the rig file's, or the protocol's]")
@click.option("--cameras", is_flag=True, default=None, help="Record the colour cameras.")
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=VALUE,...",
    help="Run every combination at each value of one setting.",
)
@click.option("--rounds", type=click.IntRange(1), help="Of each combination. [default: 2]")
@click.option("--seed", type=SEED, help="Each round's seed follows from it. [default: a new one]")
@click.option(
    "--output", type=Path, metavar="DIR", help="A new or empty folder. [default: a new one in runs]"
)
@click.option("--workers", type=click.IntRange(1, 10_000), help="[default: one for each core]")
@click.option("--ray", metavar="ADDRESS", help="Use this Ray cluster: HOST:PORT or auto.")
@click.option("--resume", type=Path, metavar="DIR", help="Finish a sweep that was cut short.")
@with_output
def command(
    out: Output, /, workers: int | None, ray: str | None, resume: Path | None, **options: Any
) -> None:
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if resume and given:
        raise InputError("--resume uses the stored plan; keep only --workers and --ray beside it")
    if "vary" in given:
        given["vary"], *more = given["vary"]
        if more:
            raise InputError("--vary takes one setting; fix the others in a rig file's [scenes]")
    bodies = [*options["rigs"], *options["adapters"]]
    given |= assign_maps(options["policy_map"], bodies)
    folder = resume or given.pop("output", Path("runs", f"sweep-{new_run_id()}"))
    terminal = Terminal(listen=False)
    sweep = Sweep(folder, workers, ray, terminal.tell)
    go_on = f"go on with `xebench sweep --resume {shlex.quote(str(folder))}`"
    try:
        if resume:
            sweep.resume()
        else:
            sweep.start(convert({"seed": secrets.randbits(31)} | given, Plan, "the sweep"))
    except Interrupted:
        terminal.warn(f"{len(sweep.done)} rounds are stored; {go_on}")
        raise
    cohort = cohort_of([folder]) if sweep.done else None
    summary = {"runs": sorted(sweep.done), "failed": sweep.failed, "worker_deaths": sweep.deaths}
    out.document({"output": folder, **summary, "cohort": cohort})
    if cohort:
        show_cohort(out, cohort)
        out.say(f"Next: xebench report {shlex.quote(str(folder))}")
    if sweep.failed:
        run_id, problem = next(iter(sweep.failed.items()))
        raise Halt(f"{len(sweep.failed)} rounds failed, first {run_id}: {problem}; {go_on}")
    if cohort and not any(body.valid_trials for s in cohort.summaries for body in s.bodies):
        raise Halt(f"no trial was valid; each results.json in {folder} says why")
