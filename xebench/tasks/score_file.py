"""The verdict of a finished file."""

from pathlib import Path
from typing import Any

import msgspec

from xebench.errors import InputError
from xebench.files import convert
from xebench.recording.reader import Recording
from xebench.tasks import BUILT_IN, Task, find_task, task_names
from xebench.tasks.scorer import Scorer
from xebench.topics import TRIAL


class Start(msgspec.Struct):
    """A recorded trial's task id, and its t0 in ns on the body's clock."""

    task: str | None = None
    t0_ns: int | None = None


def find_start(recording: Recording) -> Start:
    """The task and t0: from the trial's marker, which has a checksum, or else its metadata."""
    for _, message in recording.surviving({TRIAL}):
        data = message.event().data
        if data.get("t0"):
            found: dict[str, Any] = {"task": data.get("task"), "t0_ns": message.timestamp_ns}
            return convert(found, Start, f"{recording.path}: {TRIAL}")
    return convert(recording.run, Start, str(recording.path))


def recorded_task(path: Path, recorded: str | None, given: str | Task | None) -> Task:
    """The task to judge a file by. A file never gets to name code that is then imported."""
    if given is None:
        if recorded is None or (recorded not in BUILT_IN and recorded not in task_names()):
            raise InputError(f"{path} is of the unknown task {recorded!r}; name it with --task")
        return find_task(recorded)
    task = find_task(given)
    if recorded not in (None, task.id):
        raise InputError(f"{path} is a trial of {recorded}, not {task.id}; correct --task")
    return task


def task_of_trial(recording: Recording, start: Start, given: str | Task | None) -> Task:
    """As `recorded_task`, and only if it still has the limit that the trial was played under."""
    task, limit_s = recorded_task(recording.path, start.task, given), recording.run.get("limit_s")
    if limit_s not in (None, task.limit_s):
        raise InputError(
            f"{recording.path} was recorded with a limit of {limit_s!s:.20} s, "
            f"but {task.id} now has {task.limit_s:g} s; give --task as it was then"
        )
    return task


def judge(recording: Recording, task: str | Task | None = None) -> Scorer:
    """A scorer that has been fed the whole file."""
    start = find_start(recording)
    if start.t0_ns is None or recording.cut or recording.corrupt:
        recording.require_whole()
        raise InputError(f"{recording.path} has no {TRIAL} event, so its t0 is unknown")
    found = task_of_trial(recording, start, task)
    scorer = found.scorer(found, start.t0_ns)
    for message in recording.stream(scorer.evidence):
        try:
            scorer.feed(message)
        except InputError as error:
            raise InputError(f"{recording.path}: {error}") from None
    scorer.consult(recording.during)
    recording.require_whole()
    return scorer


def judge_file(path: Path, task: str | Task | None = None) -> Scorer:
    with Recording(path) as recording:
        return judge(recording, task)
