"""xebench verify"""

from collections import Counter
from pathlib import Path

import click

from xebench.cli.output import Output, with_output
from xebench.errors import Halt, InputError
from xebench.results.experiment import is_blind_side
from xebench.results.publishing.verify import Verification, task_of, verify
from xebench.results.record import FILE_NAME
from xebench.results.runs import LeftOut, Run, damaged, open_run, results_files
from xebench.tasks import find_task

task_option = click.option(
    "--task", metavar="MODULE:FACTORY", help="The run's task, if it is a custom one."
)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="PATH...")
@task_option
@with_output
def command(out: Output, paths: tuple[Path, ...], task: str | None) -> None:
    """Check a run, or every run under some folders, against its recordings."""
    files = results_files(paths)
    if not files:
        raise InputError(f"no {FILE_NAME} under {', '.join(map(str, paths))}; give a run's folder")
    if len(paths) == 1 and files in ([paths[0]], [paths[0] / FILE_NAME]):
        _verify_one(out, files[0], task)
    else:
        _verify_many(out, files, task)


def _checked(run: Run, task: str | None) -> Verification:
    """The check of a run, without the score of one that is still blind."""
    checked = verify(run, task_of(run, task))
    if is_blind_side(run.path):
        checked.attempts.success_rate_all_attempts = checked.attempts.operator_marks = None
        checked.notes = []
    return checked


def _verify_one(out: Output, file: Path, task: str | None) -> None:
    run = open_run(file)
    checked = _checked(run, task)
    out.document(checked)
    if checked.explained:
        cases = Counter((finding.rule, finding.trial_id) for finding in checked.explained)
        rules = {rule: [trial for own, trial in cases if own == rule] for rule, _ in cases}
        title = (
            "Where xebench's rules differ from those of the published tool, which wrote this run"
        )
        out.table(["Rule", "Trials"], rules.items(), title)
    if not checked.ok:
        out.table(["Trial", "Mismatch"], [(m.trial_id, m.detail) for m in checked.mismatches])
        raise Halt(str(checked))
    digests = "" if run.published else ", digests"
    out.say(f"{checked.trials} trials: verdicts{digests}, count and summary all match.", "green")
    for note in checked.notes:
        out.say(note, "yellow")


def _verify_many(out: Output, files: list[Path], task: str | None) -> None:
    """A run that cannot be checked fails the whole, unless it never had recordings."""
    custom = find_task(task).id if task else None
    runs: list[Verification] = []
    unchecked: list[LeftOut] = []
    for file in files:
        try:
            run = open_run(file)
            if source := run.results.verdict_source:
                why = f"{run.name} has no recordings; its verdicts came from {source}"
                unchecked.append(run.left_out("unusable", why))
                out.say(why)
                continue
            checked = _checked(run, task if run.results.task == custom else None)
        except InputError as error:
            unchecked.append(damaged(file, error))
            out.say(str(error), "red")
            continue
        runs.append(checked)
        if checked.ok:
            out.say(f"{run.name}: {checked.trials} trials match.", "green")
        else:
            out.say(str(checked), "red")
        for note in checked.notes:
            out.say(f"  {note}", "yellow")
    problems = [str(checked) for checked in runs if not checked.ok]
    problems += [item.reason for item in unchecked if item.kind == "damaged"]
    out.document({"ok": bool(runs) and not problems, "runs": runs, "unchecked": unchecked})
    if problems:
        raise Halt(f"{len(problems)} of {len(files)} runs fail the check; the first: {problems[0]}")
    if not runs:
        raise InputError(unchecked[0].reason)
