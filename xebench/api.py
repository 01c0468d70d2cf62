"""The Python interface. Each call imports what it needs, so that `import xebench` stays quick."""

import os
from collections.abc import Iterable, MutableSequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xebench.errors import InputError, Interrupted, UnknownName
from xebench.models import Adapter, Event, Policy, Score

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from xebench.environment.env import TaskEnv
    from xebench.tasks import Task

StrPath = str | os.PathLike[str]


def run(
    task: "str | Task",
    policy: str | Policy = "scripted",
    adapter: str | Adapter | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Run trials, and return `{"output": folder, "summary": results}` as `xebench run` prints it.

    `options` are the command's options, such as `rig="sim-slim"` or `trials=40`. A policy or
    adapter object runs in this process, and the adapter is closed at the end.
    """
    import signal

    import msgspec

    from xebench.files import convert, plain
    from xebench.running.run import UserObjects, start
    from xebench.running.settings import Settings
    from xebench.running.supervisor import Supervisor

    given = UserObjects(
        None if isinstance(task, str) else task,
        None if isinstance(adapter, str) else adapter,
        None if isinstance(policy, str) else policy,
    )
    options["task"] = task if isinstance(task, str) else task.id
    options["policy"] = policy if isinstance(policy, str) else "custom"
    options["adapter"] = type(adapter).__name__ if given.adapter else adapter
    settings = convert(msgspec.to_builtins(options, enc_hook=plain), Settings, "xebench.run")
    try:
        store = start(settings, Supervisor(), given=given)
    except Interrupted as interrupted:
        # The body is safe and the trials are stored, so the signal now does what it would have.
        signal.raise_signal(interrupted.signal)
        raise
    return {"output": str(store.folder), "summary": msgspec.to_builtins(store.results)}


def make_env(task: "str | Task", rig: StrPath | None = None, **options: Any) -> "TaskEnv":
    """A task on a MuJoCo rig as a Gymnasium environment, whose episodes are scored as trials.

    `actions`, `state`, `cameras` and `control_hz` choose the spaces, or else `policy_map` does.
    The other options are `scenes`, `scene_settings` and `render_mode`.
    """
    from xebench.loading import extra

    with extra("gym"):
        from xebench.environment.env import TaskEnv
    return TaskEnv(task, rig=rig, **options)


def score(path: StrPath, task: "str | Task | None" = None) -> Score:
    """The verdict of a recording. The task is read from the file unless it is a custom one."""
    from xebench.results.experiment import refuse_blind_trial
    from xebench.tasks.score_file import judge_file

    refuse_blind_trial(Path(path))
    return judge_file(Path(path), task).score()


def read_events(
    path: StrPath, topics: Iterable[str] | None = None, *, aligned: bool = False
) -> MutableSequence[Event]:
    """A recording's events in timestamp order, on all topics or the given ones.

    A loop over them streams the file, and any other use works as on a list. With `aligned`, stamps
    follow the devices' fitted clocks, less their measured delays.
    """
    from xebench.recording.event_list import EventList

    wanted = None if topics is None else {topics} if isinstance(topics, str) else set(topics)
    return EventList.read(Path(path), wanted, aligned)


def read_arrays(path: StrPath, topic: str, aligned: bool = False) -> dict[str, "NDArray[Any]"]:
    """One topic as numpy arrays with a row for each event, in timestamp order.

    They are `timestamp_ns` and each field that holds numbers or a text. A number that an event
    lacks is NaN. `aligned` is as in `read_events`.
    """
    from xebench.recording.align import aligned_arrays
    from xebench.recording.arrays import topic_arrays
    from xebench.recording.reader import Recording

    if not isinstance(topic, str):
        raise InputError(f"read_arrays takes one topic's name, not {topic!r:.100}")
    with Recording(Path(path)) as recording:
        arrays = (aligned_arrays if aligned else topic_arrays)(recording, topic)
        topics = {channel.topic for channel in recording.channels.values()}
    if topic not in topics:
        raise UnknownName("topic", topic, topics)
    return arrays
