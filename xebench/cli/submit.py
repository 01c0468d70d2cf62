"""xebench submit"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import click

from xebench.cli.output import Output, with_output
from xebench.cli.verify import task_option
from xebench.errors import Halt, InputError
from xebench.files import read_json, write_json
from xebench.results.experiment import refuse_blind_side
from xebench.results.publishing import submission
from xebench.results.publishing.copies import new_folder, write_public_copy
from xebench.results.publishing.envelope import UPLOAD_RECORDINGS, UPLOAD_RESULTS, Submission
from xebench.results.publishing.redactor import Redactor
from xebench.results.publishing.submission import OPTIONS
from xebench.results.publishing.verify import task_of, verify
from xebench.results.record import PolicyType
from xebench.results.runs import open_run
from xebench.tasks import BUILT_IN

_HELP = {
    "hardware": "[default: from the rig]",
    "policy": "[default: from the run]",
    "policy.type": f"One of {', '.join(get_args(PolicyType))}. [default: from the run]",
    "artifacts.mcap_viewer_url": f"The public link to the recordings, at {UPLOAD_RECORDINGS}.",
    "artifacts": "A public link to the results.json that goes with them.",
    "contributor": "Shown on the leaderboard.",
    "contributor.contact_email": "The leaderboard keeps it private.",
    "benchmark": "For a custom task. [default: from the task]",
}


def _form_options(function: Callable[..., None]) -> Callable[..., None]:
    for path, option in reversed(OPTIONS.items()):
        text = _HELP.get(path) or _HELP[path.partition(".")[0]]
        function = click.option(option, path.replace(".", "__"), help=text)(function)
    return function


@click.command()
@click.argument("run_dir", type=Path)
@click.option("--output", type=Path, metavar="FILE", help="[default: <run>-submission.json]")
@click.option("--recordings-only", is_flag=True, help="Write just the copies, to get their link.")
@click.option("--rehearse", is_flag=True, help="Write the files for a body that is not real, too.")
@_form_options
@click.option("--contact-for-incentive", "incentive", is_flag=True, help="Agree to be contacted.")
@task_option
@with_output
def command(
    out: Output,
    /,
    run_dir: Path,
    output: Path | None,
    recordings_only: bool,
    rehearse: bool,
    incentive: bool,
    task: str | None,
    **fields: Any,
) -> None:
    run = open_run(run_dir)
    refuse_blind_side(run.path)
    found, redactor = task_of(run, task), Redactor(run.results)
    given = {key.replace("__", "."): text for key, text in fields.items() if text is not None}
    envelope = submission.fill(run, found, given, incentive)
    rehearsal = rehearse and envelope.run.mock
    name = run.folder.resolve().name + "-rehearsal" * rehearsal
    output = output or Path(f"{name}-submission.json")
    checked = verify(run, found)
    problems = [] if checked.ok else [str(checked)]
    if envelope.run.mock and not rehearsal:
        problems.append(
            f"its origin is {run.conditions.origin}, which the leaderboard refuses as mock, "
            "so run a real body or add --rehearse"
        )
    problems += submission.run_problems(run, envelope.run)
    if not recordings_only:
        problems += submission.form_problems(envelope, redactor)
        problems += _command_problems(envelope, given, output)
    if problems:
        out.document({"problems": problems})
        if len(problems) > 1:
            out.table(["Problem"], [[problem] for problem in problems])
        error = InputError if checked.ok else Halt
        raise error(f"cannot submit {run.name}: {'; '.join(problems)}")
    recordings = output.parent / f"{output.stem}-recordings"
    with new_folder(recordings, unless_same=True) as scratch:
        copied = write_public_copy(run, found, scratch)
    if not recordings_only:
        write_json(output, envelope)
    score = submission.leaderboard_score(envelope.run, found)
    out.document(
        {
            "output": None if recordings_only else output,
            "recordings": recordings,
            "score": score,
            "attempts": checked.attempts,
            "notes": checked.notes,
            "cameras": sorted(copied.cameras),
            "topics_left_out": sorted(copied.topics_left_out),
            "explained": checked.explained,
            "upload": {"recordings": UPLOAD_RECORDINGS, "results": UPLOAD_RESULTS},
        }
    )
    out.table(["Figure", "Value"], score.items(), "The score that the leaderboard will compute")
    if checked.explained:
        out.say(
            "These are the published tool's verdicts; `xebench verify` shows where ours differ."
        )
    for note in checked.notes:
        out.say(note, "yellow")
    if cameras := ", ".join(sorted(copied.cameras)):
        out.say(f"The copies hold the pictures of {cameras}. Look at what they show.", "yellow")
    if copied.topics_left_out:
        out.say(f"The copies leave out {', '.join(sorted(copied.topics_left_out))}.")
    if rehearsal:
        out.say(f"Wrote {recordings}" + f" and {output}" * (not recordings_only))
        out.say(
            "This was a rehearsal: the files are marked as mock, and cannot be entered.", "yellow"
        )
        return
    out.say(f"Nothing was sent. Upload the recordings in {recordings} at {UPLOAD_RECORDINGS}")
    if recordings_only:
        out.say("Then run this again with their link as --viewer-url.")
    else:
        out.say(f"Then enter {output} at {UPLOAD_RESULTS}")
        out.say(f"Where the form asks for results.json, give it {recordings / 'results.json'}")


def _command_problems(envelope: Submission, given: dict[str, str], output: Path) -> list[str]:
    problems = []
    if envelope.run.task in BUILT_IN:
        custom = [OPTIONS[path] for path in given if path.startswith("benchmark.")]
        problems += [f"{option} applies only to a custom task" for option in custom]
    if "artifacts.mcap_viewer_url" not in given:
        problems.append("to get a viewer link, upload what --recordings-only writes")
    with suppress(InputError):
        if read_json(output, Submission).run == envelope.run:
            return problems
    return problems + [f"{output} exists, so choose another --output"] * output.exists()
