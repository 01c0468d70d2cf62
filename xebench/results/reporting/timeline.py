"""What happened in one trial, reduced to what a small picture can show. Times are s from t0."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from mcap.records import Channel

from xebench.errors import InputError
from xebench.recording.arrays import STAMPS, topic_slices
from xebench.recording.chunks import stamp_of
from xebench.recording.columns import Column
from xebench.recording.reader import Recording
from xebench.results.publishing.redactor import public_key
from xebench.tasks import Task
from xebench.tasks.layout import key_name
from xebench.tasks.score_file import find_start
from xebench.tasks.scorer import MARKERS, Scorer
from xebench.tasks.sequence import STRETCH_GAP_NS
from xebench.tasks.task import FINGERS
from xebench.topics import ACTIONS, ARM_COMMAND, END, HAND_COMMAND, HAND_STATE, TACTILE, TRAY

FORCE_BINS = 160
MAX_SHAPES = 200
"""Of each kind, in one trial."""

_STATES = {TRAY: ("object_inside", "in tray"), HAND_STATE: ("open", "open")}


class _Command(msgspec.Struct):
    finger: Any = None
    pressed: Any = None
    pressed_fingers: Any = None

    def pressing(self) -> list[Any]:
        fingers = self.pressed_fingers if isinstance(self.pressed_fingers, list) else []
        return [*fingers, self.finger] if self.pressed else fingers


class _Series(NamedTuple):
    times: Column
    values: Column
    labels: Column


@dataclass
class Timeline:
    """One trial's commands, contacts and forces for drawing, in s from t0."""

    end_s: float = 0.0
    deciding_s: float | None = None
    stretches: dict[str, list[list[float]]] = field(default_factory=lambda: defaultdict(list))
    """Starts and ends: of `hand` and `arm` commands, each finger's presses, `in tray`, `open`."""
    contacts: list[tuple[float, str]] = field(default_factory=list)
    forces: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """By finger, in N: the peak of each short stretch of time."""
    touch_and_velocity: list[tuple[float, float]] = field(default_factory=list)

    @property
    def peak_n(self) -> float:
        return max((force for points in self.forces.values() for _, force in points), default=0.0)


def read_timeline(path: Path, task: Task | None) -> Timeline:
    """Without the task, the end of the trial stands for the deciding event."""
    with Recording(path) as recording:
        if (t0_ns := find_start(recording).t0_ns) is None:
            raise InputError(f"{path} does not say when the trial began")
        scorer = task.scorer(task, t0_ns) if task else None
        if scorer:
            for message in recording.stream(scorer.evidence):
                scorer.feed(message)
        timeline = Timeline()
        marks, last_s = _add_commands(timeline, recording, t0_ns)
        last_touch_ns = max(map(stamp_of, recording.walk(_is_touch)), default=t0_ns)
        timeline.end_s = max(last_s, (last_touch_ns - t0_ns) / 1e9)
        if task:  # A marker may be on the wall's clock while the sensors are on another.
            timeline.end_s = min(timeline.end_s, 1.2 * task.limit_s)
        _add_forces(timeline, _series(recording, t0_ns, TACTILE, "force_n", "finger"))
        for topic, (key, name) in _STATES.items() if scorer and TRAY in scorer.topics else ():
            stretches = _Stretches(timeline.end_s)
            for times, values, _ in _series(recording, t0_ns, topic, key):
                for time, value in zip(times.tolist(), values.tolist(), strict=True):
                    stretches.add(time, bool(value))
            timeline.stretches[name] = stretches.found
    timeline.deciding_s = marks[0] if marks else timeline.end_s
    if scorer:
        _add_evidence(timeline, scorer)
    return timeline


def _is_touch(channel: Channel) -> bool:
    return channel.topic == TACTILE


def _series(
    recording: Recording, t0_ns: int, topic: str, field: str, label: str = ""
) -> Iterator[_Series]:
    """The finite readings of one numeric field from t0 on, a slice at a time."""
    for arrays in topic_slices(recording, topic, (field, label)):
        stamps, values = arrays[STAMPS], arrays.get(field)
        if values is not None and values.ndim == 1 and values.dtype.kind != "U":
            labels = arrays.get(label, np.full(len(stamps), ""))
            kept = (stamps >= t0_ns) & np.isfinite(values)
            yield _Series((stamps[kept] - t0_ns) / 1e9, values[kept], labels[kept])


class _Stretches:
    """Where samples are true. A false one, or a gap of over `gap_s`, ends a stretch."""

    def __init__(self, gap_s: float = STRETCH_GAP_NS / 1e9) -> None:
        self.found: list[list[float]] = []
        self._gap_s, self._going = gap_s, False

    def add(self, time: float, on: bool = True) -> None:
        if self._going and time - self.found[-1][1] <= self._gap_s:
            self.found[-1][1] = time
        elif on := on and len(self.found) < MAX_SHAPES:
            self.found.append([time, time])
        self._going = on


def _add_commands(
    timeline: Timeline, recording: Recording, t0_ns: int
) -> tuple[list[float], float]:
    """Returns the times of the markers that decide a trial, and that of the last message."""
    streams = {topic: _Stretches() for topic in (HAND_COMMAND, ARM_COMMAND, ACTIONS)}
    fingers = {finger: _Stretches() for finger in FINGERS}
    marks, time = [], 0.0
    for message in recording.messages({*streams, *MARKERS}):
        if message.timestamp_ns < t0_ns:
            continue
        time = (message.timestamp_ns - t0_ns) / 1e9
        if message.topic in streams:
            streams[message.topic].add(time)
        elif message.topic != END:
            marks.append(time)
        if message.topic == HAND_COMMAND:
            pressing = message.fields(_Command).pressing()
            for finger, stretches in fingers.items():
                stretches.add(time, finger in pressing)
    hand, arm, actions = (stretches.found for stretches in streams.values())
    timeline.stretches |= {"hand": hand, "arm": arm} if hand or arm else {"hand": actions}
    timeline.stretches |= {finger: stretches.found for finger, stretches in fingers.items()}
    return marks, time


def _add_forces(timeline: Timeline, touch: Iterable[_Series]) -> None:
    edges = np.linspace(0, timeline.end_s, FORCE_BINS + 1)[1:]
    peaks: defaultdict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    for series in touch:
        for finger in np.unique(series.labels):
            own, found = series.labels == finger, peaks[str(finger) or "None"]
            times, forces = series.times[own], series.values[own]
            spans = pairwise([0, *np.searchsorted(times, edges, side="right").tolist()])
            for number, (start, end) in enumerate(spans):
                if end > start:
                    peak = start + forces[start:end].argmax()
                    if number not in found or forces[peak] > found[number][1]:
                        found[number] = times[peak].item(), forces[peak].item()
    timeline.forces = {finger: list(peaks[finger].values()) for finger in sorted(peaks)}


def _add_evidence(timeline: Timeline, scorer: Scorer) -> None:
    deciding_ns = scorer.outcome().deciding_ns
    if deciding_ns is not None and not (scorer.invalid or scorer.safety_stop):
        timeline.deciding_s = (deciding_ns - scorer.t0_ns) / 1e9
    for stamp, key in scorer.key_presses()[:MAX_SHAPES]:
        note = isinstance(key, int)
        name = key_name(key).replace("#", "♯") if note else public_key(key, scorer.task.layout)
        timeline.contacts.append(((stamp - scorer.t0_ns) / 1e9, name))
    timeline.touch_and_velocity = scorer.touch_and_velocity()
