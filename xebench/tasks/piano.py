"""piano-seq: three notes, three fingers, and how hard each was played."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from xebench.recording.message import Message
from xebench.sensors import MidiEvent
from xebench.tasks.layout import PIANO_KEYS, key_name
from xebench.tasks.scorer import Outcome, keep_in_order
from xebench.tasks.sequence import (
    FELT_WITHIN_NS,
    FingerScorer,
    Touch,
    accuracy,
    judge_sequence,
    key_layout,
    nearest_first,
)
from xebench.tasks.task import Task
from xebench.topics import HAND_COMMAND, MIDI, TACTILE

MEDIUM_VELOCITY = (50, 90)
TOUCH_WITHIN_NS = 50_000_000


def medium_share(velocities: Sequence[float]) -> float | None:
    """The share of MIDI velocities within `MEDIUM_VELOCITY`, or None if there are none."""
    low, high = MEDIUM_VELOCITY
    return sum(low <= v <= high for v in velocities) / len(velocities) if velocities else None


class PianoScorer(FingerScorer):
    """Succeeds when a MIDI keyboard reports exactly the layout's sequence of notes."""

    topics = frozenset((MIDI, HAND_COMMAND, TACTILE))
    default_layout = PIANO_KEYS

    def __init__(self, task: Task, t0_ns: int) -> None:
        super().__init__(task, t0_ns)
        self._touches: list[tuple[int, Message]] = []

    def take(self, message: Message) -> None:
        if message.topic == TACTILE:
            message.check(Touch)
            keep_in_order(self._touches, (message.timestamp_ns, message))
        elif message.topic == MIDI:
            self._take_note(message)
        else:
            super().take(message)

    def _take_note(self, message: Message) -> None:
        event = message.fields(MidiEvent)
        if not event.is_press:
            return
        if event.note is None or event.note not in range(128):
            raise message.malformed(f"field `note` is {event.note}, not a MIDI note")
        if event.velocity is not None and not 0 < event.velocity < 128:
            raise message.malformed(f"field `velocity` is {event.velocity}, not 0 to 127")
        keep_in_order(self.contacts, (message.timestamp_ns, int(event.note), event.velocity))

    def outcome(self) -> Outcome:
        incorrect = "note_sequence_incorrect"
        return judge_sequence(self.contacts, self.layout.sequence, incorrect, incorrect)

    def metrics(self) -> dict[str, Any]:
        known = [velocity for _, _, velocity in self.contacts if velocity is not None]
        return {
            "notes": [note for _, note, _ in self.contacts],
            "velocities": [velocity for _, _, velocity in self.contacts],
            "per_finger_latency_s": self.latencies(),
            "within_trial_velocity_stddev": statistics.pstdev(known) if known else None,
            "medium_velocity_hit_rate": medium_share(known),
            "tactile_velocity_correlation": _correlation(self.touch_and_velocity()),
            "wrong_finger": self.wrong_fingers("note"),
        }

    def touched_by(self, contact_ns: int, expected: str) -> str | None:
        return self.who_felt(self._touches_near(contact_ns, FELT_WITHIN_NS), contact_ns, expected)

    def _touches_near(self, stamp: int, within_ns: int) -> list[Message]:
        first = bisect_left(self._touches, stamp - within_ns, key=itemgetter(0))
        last = bisect_left(self._touches, stamp + within_ns + 1, key=itemgetter(0))
        return [message for _, message in self._touches[first:last]]

    def touch_and_velocity(self) -> list[tuple[float, float]]:
        return [
            (force, velocity)
            for stamp, note, velocity in self.contacts
            if velocity is not None and (force := self._force(stamp, note)) is not None
        ]

    def _force(self, stamp: int, note: int) -> float | None:
        for message in nearest_first(self._touches_near(stamp, TOUCH_WITHIN_NS), stamp):
            touch = message.fields(Touch)
            own = not isinstance(touch.finger, str) or touch.finger == self.layout.finger_on(note)
            if own and touch.force_n is not None and math.isfinite(touch.force_n):
                return touch.force_n
        return None


def _correlation(pairs: list[tuple[float, float]]) -> float | None:
    forces, velocities = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    # Equal floats can leave a variance of rounding noise, so they are compared directly.
    if len(set(forces)) < 2 or len(set(velocities)) < 2:
        return None
    try:
        return max(-1.0, min(1.0, statistics.correlation(forces, velocities)))
    except (ValueError, OverflowError):
        return None


def played_notes(metrics: Sequence[Mapping[str, Any]]) -> list[tuple[int, float]]:
    """Every note in these trials' metrics whose velocity is known, with that velocity."""
    return [
        (note, velocity)
        for trial in metrics
        for note, velocity in zip(
            trial.get("notes") or (), trial.get("velocities") or (), strict=False
        )
        if velocity is not None
    ]


def _summary(task: Task, metrics: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    played = played_notes(metrics)
    by_finger = {}
    for finger, own in key_layout(task).keys.items():
        velocities = [velocity for note, velocity in played if note == own]
        by_finger[f"{finger}_{key_name(own)}"] = {
            "count": len(velocities),
            "mean": statistics.fmean(velocities) if velocities else None,
            "stddev": statistics.pstdev(velocities) if velocities else None,
        }
    velocity = {
        "note_count": len(played),
        "velocity_50_90_hit_rate": medium_share([velocity for _, velocity in played]),
        "by_finger": by_finger,
    }
    return {"piano_velocity_by_finger": velocity}


def _leaderboard_figures(task: Task, metrics: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    velocities = [v for trial in metrics for v in trial.get("velocities") or () if v is not None]
    return {
        "note_accuracy": accuracy(task, metrics, "notes"),
        "medium_velocity_hit_rate": medium_share(velocities),
    }


TASK = Task(
    id="piano-seq",
    description="Play C4, D4 and E4 on a MIDI keyboard, one finger each",
    instruction=(
        "Within 10 seconds, play C4 (60), then D4 (62), then E4 (64), once each. Strike all "
        "three with the same medium force, going by feel and not by a displayed number."
    ),
    limit_s=10,
    round_trials=20,
    scorer=PianoScorer,
    devices=("hand", "midi"),
    layout=PIANO_KEYS,
    summary=_summary,
    leaderboard_figures=_leaderboard_figures,
    public_metrics=("notes", "velocities"),
)
