"""A successful trial, resampled at a fixed rate from its aligned timeline."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xebench.errors import InputError
from xebench.recording.align import aligned_messages
from xebench.recording.images import pixels
from xebench.recording.message import Message
from xebench.recording.reader import Recording
from xebench.results.runs import number
from xebench.tasks.piano import TACTILE
from xebench.tasks.scoring import find_start

Table = NDArray[np.float64]

_ROLES = ("hand", "arm")
_JOINT_KEYS = ("position", "positions", "joints")


@dataclass
class Episode:
    columns: dict[str, Table]
    """`observation.state`, `action` and perhaps `observation.force`: frames × channels."""
    names: dict[str, list[str]]
    cameras: dict[str, list[Message]]
    """By feature name, the image of each frame."""


def resample(path: Path, seconds: float, fps: int) -> Episode:
    """From t0 to the first frame at or after `seconds`.

    Joints are interpolated. Commands, force and images are the latest at each frame, so that no
    frame shows a policy what it could not have seen.
    """
    with Recording(path) as recording:
        t0_ns, run = find_start(recording).t0_ns or 0, recording.run
        topics = {f"/{role}/{kind}" for role in _ROLES for kind in ("state", "command")}
        topics |= {c.topic for c in recording.channels.values() if c.topic.startswith("/camera/")}
        streams: defaultdict[str, list[Message]] = defaultdict(list)
        for message in aligned_messages(recording, topics | {TACTILE}):
            streams[message.topic].append(message)
    frames_ns = t0_ns + np.arange(int(np.ceil(seconds * fps)) + 1) * 10**9 // fps
    parts: defaultdict[str, dict[str, Table]] = defaultdict(dict)
    try:
        for role in _ROLES:
            _add_joints(parts, role, streams, frames_ns, run)
        _add_forces(parts, streams[TACTILE], frames_ns)
        cameras = _cameras(streams, frames_ns)
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: {error}; leave this run out") from None
    if not parts["observation.state"] or not parts["action"]:
        raise InputError(
            f"{path} has no joints to learn from; states need `position`, and commands `targets`"
        )
    columns = {name: np.column_stack(list(part.values())) for name, part in parts.items()}
    return Episode(columns, {name: list(part) for name, part in parts.items()}, cameras)


def _latest(stamps_ns: Any, frames_ns: NDArray[np.int64]) -> NDArray[np.intp]:
    """For each frame, the place of the last stamp up to it, or -1."""
    return np.searchsorted(stamps_ns, frames_ns, side="right") - 1


def _vectors(messages: list[Message], keys: tuple[str, ...]) -> tuple[NDArray[np.int64], Table]:
    stamps, rows = [], []
    for message in messages:
        data = message.event().data
        if row := next((data[key] for key in keys if data.get(key)), None):
            stamps.append(message.timestamp_ns)
            rows.append(list(row.values()) if isinstance(row, dict) else row)
    table = np.array(rows, float)
    if rows and (table.ndim != 2 or not np.isfinite(table).all()):
        raise ValueError(f"{messages[0].topic} has joints that are not a list of finite numbers")
    return np.array(stamps, np.int64), table


def _add_joints(
    parts: dict[str, dict[str, Table]],
    role: str,
    streams: dict[str, list[Message]],
    frames_ns: NDArray[np.int64],
    run: dict[str, Any],
) -> None:
    stamps, positions = _vectors(streams[f"/{role}/state"], _JOINT_KEYS)
    if not len(stamps):
        return
    joints = run.get("body", {}).get("joints", {}).get(role, {}).get("names")
    names = [f"{role}.{name}" for name in joints or range(positions.shape[1])]
    for name, values in zip(names, positions.T, strict=True):
        start = frames_ns[0]
        parts["observation.state"][name] = np.interp(frames_ns - start, stamps - start, values)
    stamps, targets = _vectors(streams[f"/{role}/command"], ("targets",))
    if len(stamps):
        if targets.shape[1] != len(names):
            names = [f"{role}.{place}" for place in range(targets.shape[1])]
        # Until the first command, the body holds where it stands.
        before = positions[0] if targets.shape[1] == positions.shape[1] else targets[0]
        held = np.vstack([before, targets])[_latest(stamps, frames_ns) + 1]
        parts["action"].update(zip(names, held.T, strict=True))


def _add_forces(
    parts: dict[str, dict[str, Table]], messages: list[Message], frames_ns: NDArray[np.int64]
) -> None:
    samples = defaultdict(list)
    for message in messages:
        data = message.event().data
        if (force := number(data.get("force_n"))) is not None:
            samples[str(data.get("finger", "hand"))].append((message.timestamp_ns, force))
    for finger in sorted(samples):
        stamps, forces = zip(*samples[finger], strict=True)
        parts["observation.force"][finger] = np.array([0, *forces])[_latest(stamps, frames_ns) + 1]


def _cameras(
    streams: dict[str, list[Message]], frames_ns: NDArray[np.int64]
) -> dict[str, list[Message]]:
    """Depth stays out, because a video would keep only 8 bits of it."""
    cameras = {}
    for topic in sorted(streams):
        images = [message for message in streams[topic] if message.is_image]
        if images and pixels(images[0].event().data).dtype == np.uint8:
            places = _latest([image.timestamp_ns for image in images], frames_ns).clip(0)
            name = re.sub(r"\W", "_", topic.removeprefix("/camera/"), flags=re.ASCII)
            cameras[f"observation.images.{name}"] = [images[place] for place in places]
    return cameras
