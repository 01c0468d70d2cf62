"""Scoring of contacts that must come in one exact order, each from its own finger."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import msgspec

from xebench.errors import InputError
from xebench.recording.message import Message
from xebench.sensors import Flag, Key
from xebench.tasks.layout import KeyLayout
from xebench.tasks.scorer import FingerLatency, Outcome, Scorer
from xebench.tasks.task import FINGERS, Task

STRETCH_GAP_NS = 250_000_000
COMMAND_BEFORE_NS, COMMAND_AFTER_NS = 500_000_000, 100_000_000
"""A command to press within this much of a contact explains it. Hands lag, and so do stamps."""
FELT_WITHIN_NS = 150_000_000
"""How near to its contact a finger feels the key, with room for a slow stroke and a late sensor."""
FELT_FROM_N = 0.2
"""The force that counts as a contact, where a sample does not say."""
ONE_STROKE_NS = 30_000_000
"""Two keys that go down this close together, with only one finger feeling it, were one stroke."""


def judge_sequence(
    seen: Sequence[tuple[Any, ...]], wanted: Sequence[Any], wrong: str, unfinished: str
) -> Outcome:
    """Compare items that start with (stamp, value) against the one right order."""
    for place, (stamp, value, *_) in enumerate(seen[: len(wanted) + 1]):
        if place == len(wanted) or value != wanted[place]:
            return Outcome("wrong", wrong, stamp)
    if len(seen) == len(wanted):
        return Outcome("success", "success", seen[-1][0])
    return Outcome("unfinished", unfinished)


def key_layout(task: Task) -> KeyLayout:
    """The keys of a task that is scored from a keyboard or a piano."""
    if not isinstance(layout := task.bench_layout, KeyLayout):
        raise InputError(f"{task.id} has no keys; give it a KeyLayout")
    return layout


def accuracy(task: Task, metrics: Sequence[Mapping[str, Any]], name: str) -> float:
    """The share of right places in the metric `name`. A missing or an extra press is wrong."""
    sequences, wanted = [trial.get(name) or [] for trial in metrics], key_layout(task).sequence
    right = sum(a == b for seen in sequences for a, b in zip(seen, wanted, strict=False))
    return float(right / sum(max(len(seen), len(wanted)) for seen in sequences))


def nearest_first(messages: Iterable[Message], stamp_ns: int) -> list[Message]:
    return sorted(messages, key=lambda message: abs(message.timestamp_ns - stamp_ns))


class Touch(msgspec.Struct, gc=False):
    """The fields of a touch sample that scoring reads."""

    force_n: float | None = None
    finger: str | int | None = None


class _Contact(Touch, gc=False):
    contact: Any = None

    @property
    def felt(self) -> bool | None:
        if self.contact is not None:
            return bool(self.contact)
        return None if self.force_n is None else self.force_n >= FELT_FROM_N


class _Command(msgspec.Struct, frozen=True, gc=False):
    finger: str | int | None = None
    pressed: Flag = None
    pressed_fingers: tuple[str, ...] | None = None

    def presses(self, finger: str) -> bool | None:
        """None if the command says nothing of this finger."""
        if self.finger == finger and self.pressed is not None:
            return bool(self.pressed)
        return None if self.pressed_fingers is None else finger in self.pressed_fingers


@lru_cache(maxsize=256)
def _pressing(command: _Command) -> tuple[bool | None, ...]:
    """What a command says of each of `FINGERS`."""
    return tuple(map(command.presses, FINGERS))


class FingerScorer(Scorer):
    """The base of the key tasks' scorers: it matches contacts with the fingers' commands."""

    default_layout: ClassVar[KeyLayout]
    """For a task that has no layout. A task's own must be on the same kind of device."""

    def __init__(self, task: Task, t0_ns: int) -> None:
        super().__init__(task, t0_ns)
        layout = task.layout or self.default_layout
        if not isinstance(layout, KeyLayout) or layout.device != self.default_layout.device:
            raise InputError(
                f"{task.id} is scored from a {self.default_layout.device}; give it keys on one"
            )
        self.layout = layout
        self.contacts: list[tuple[Any, ...]] = []
        """In timestamp order, each starting with its stamp and key."""
        # Commands stream without end, so each is kept as a stamp and a shared tuple.
        self._stamps: list[int] = []
        self._pressing: list[tuple[bool | None, ...]] = []
        self._last_labels: bytes | None = None
        self._last_pressing: tuple[bool | None, ...] = ()

    def take(self, message: Message) -> None:
        if (labels := message.labels) != self._last_labels:
            self._last_pressing, self._last_labels = _pressing(message.fields(_Command)), labels
        place = bisect_right(self._stamps, message.timestamp_ns)
        self._stamps.insert(place, message.timestamp_ns)
        self._pressing.insert(place, self._last_pressing)

    def latencies(self) -> dict[str, float | None]:
        """From the onset of each finger's press to the first contact of its own key."""
        found = {latency.finger: latency.seconds for latency in self.finger_latencies()}
        return {finger: found.get(finger) for finger in FINGERS if finger in self.layout.keys}

    def finger_latencies(self) -> list[FingerLatency]:
        return [latency for finger in FINGERS if (latency := self._latency(finger))]

    def key_presses(self) -> list[tuple[int, Key]]:
        return [(stamp, key) for stamp, key, *_ in self.contacts]

    def wrong_fingers(self, noun: str) -> list[dict[str, Any]]:
        """Contacts of the task's keys that another finger made. `noun` is "key" or "note".

        Touch outranks commands. Evidence that leaves room for the right finger flags nothing.
        """
        flags = []
        for stamp, key, *_ in self.contacts:
            if (expected := self.layout.finger_on(key)) is None:
                continue
            evidence, found = "touch", self.touched_by(stamp, expected)
            if found is None:
                evidence, found = "commands", self._commanded(stamp, expected)
            if found not in (None, expected):
                flags.append(
                    {noun: key, "expected": expected, "found": found, "evidence": evidence}
                )
        return flags

    def touched_by(self, contact_ns: int, expected: str) -> str | None:
        """The finger that felt a contact, `expected` before any other. None if touch cannot say."""
        return None

    def who_felt(self, near: Sequence[Message], contact_ns: int, expected: str) -> str | None:
        """As `touched_by`, from the touch samples around the contact."""
        name = expected.encode()
        if not any(name in message.payload for message in near):
            return None
        samples: dict[str, list[tuple[int, bool]]] = {}
        # Where nothing is amiss the nearest samples settle it, so few are decoded.
        for message in nearest_first(near, contact_ns):
            try:
                touch = message.fields(_Contact)
            except InputError:  # a flag is no reason to refuse a trial
                continue
            if isinstance(touch.finger, str) and touch.felt is not None:
                if touch.finger == expected and touch.felt:
                    return expected
                samples.setdefault(touch.finger, []).append((message.timestamp_ns, touch.felt))
        if expected not in samples:
            return None
        for finger, series in samples.items():
            # Its touch must begin here: a finger that still holds its own key proves nothing.
            began = any(felt for _, felt in series) and not min(series)[1]
            if began and not self._played_near(finger, contact_ns):
                return finger
        return None

    def _played_near(self, finger: str, contact_ns: int) -> bool:
        """Whether a finger's own key explains what it felt around this time."""
        return any(
            self.layout.finger_on(key) == finger
            and ONE_STROKE_NS < abs(stamp - contact_ns) <= 2 * FELT_WITHIN_NS
            for stamp, key, *_ in self.contacts
        )

    def _commanded(self, contact_ns: int, expected: str) -> str | None:
        """The finger last told to press before a contact, or `expected` if it was told at all."""
        stamps, own = self._stamps, FINGERS.index(expected)
        first = bisect_left(stamps, contact_ns - COMMAND_BEFORE_NS)
        at = bisect_right(stamps, contact_ns)
        last = bisect_right(stamps, contact_ns + COMMAND_AFTER_NS)
        # A command holds until the next, so the one before the window may still be pressing.
        earlier = (self._pressing[place][own] for place in reversed(range(first)))
        if any(fingers[own] for fingers in self._pressing[first:last]) or next(
            (pressing for pressing in earlier if pressing is not None), False
        ):
            return expected
        for fingers in reversed(self._pressing[first:at]):
            if True in fingers:
                return FINGERS[fingers.index(True)]
        return None

    def _latency(self, finger: str) -> FingerLatency | None:
        key, number = self.layout.keys.get(finger), FINGERS.index(finger)
        contact_ns = next((contact[0] for contact in self.contacts if contact[1] == key), None)
        if contact_ns is None:
            return None
        onset_ns = previous_ns = None
        for stamp, fingers in zip(self._stamps, self._pressing, strict=True):
            if stamp > contact_ns:
                break
            pressing = fingers[number]
            if pressing:
                if previous_ns is None or stamp - previous_ns > STRETCH_GAP_NS:
                    onset_ns = stamp
                previous_ns = stamp
            elif pressing is not None:
                previous_ns = None
        if onset_ns is None:
            return None
        return FingerLatency(finger, (contact_ns - onset_ns) / 1e9, contact_ns)
