"""The verdict rules that all tasks share. One scorer serves the live loop and the finished file."""

from bisect import insort
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from xebench.endings import FAILING_CAUSES, EndCause
from xebench.models import Score
from xebench.recording.message import Message
from xebench.sensors import Key
from xebench.topics import END, FAILURE, INVALID, TIMEOUT

MARKERS = frozenset((INVALID, FAILURE, TIMEOUT, END))


During = Callable[[Collection[str], Sequence[range]], Iterable[list[Message]]]
"""Gives a recording's messages on some topics, within each of some spans of ns."""
Stamped = TypeVar("Stamped", bound=tuple[Any, ...])


class Outcome(NamedTuple):
    """What the sensors show so far."""

    state: Literal["success", "wrong", "unfinished"]
    """The state "wrong" is a failure that nothing later can undo."""
    reason: str
    deciding_ns: int | None = None


class FingerLatency(NamedTuple):
    """The time in s from the onset of a finger's press to the first contact of its own key."""

    finger: str
    seconds: float
    contact_ns: int


class _Marker(msgspec.Struct):
    reason: str | None = None
    type: str | None = None
    cause: str | None = None
    error: Any = None


def keep_in_order(items: list[Stamped], item: Stamped) -> None:
    """Add a tuple that starts with its stamp. Equal stamps stay in order of arrival."""
    if items and item[0] < items[-1][0]:
        insort(items, item, key=itemgetter(0))
    else:
        items.append(item)


class Scorer:
    """Judges one trial from its messages, which may come in any order.

    A task's subclass sets `topics` and writes `take`, `outcome` and, if it has any, `metrics`.
    `outcome` is called at every step, so it must be quick. Stamps are in ns on the body's clock.
    """

    topics: frozenset[str] = frozenset()

    def __init__(self, task: Any, t0_ns: int) -> None:
        self.task = task
        """The `Task` that made this scorer."""
        self.t0_ns = t0_ns
        self.limit_ns: int = t0_ns + round(task.limit_s * 1e9)
        self.evidence = self.topics | MARKERS
        """Every topic that the verdict depends on."""
        self.end_cause: str | None = None
        self.ending: dict[str, Any] = {}
        """All of the end marker's data."""
        self.error: str | None = None
        """The text of the first failure or fault."""
        self._invalid: list[tuple[int, str]] = []
        self._causes: set[str | None] = set()

    def take(self, message: Message) -> None:
        """A message on one of `topics`, stamped from t0 to the limit."""
        raise NotImplementedError

    def outcome(self) -> Outcome:
        raise NotImplementedError

    def consult(self, during: During) -> None:
        """After a whole file was fed, read what informs the metrics but never the verdict."""

    def metrics(self) -> dict[str, Any]:
        return {}

    def key_presses(self) -> list[tuple[int, Key]]:
        """The stamp and key of each press that counts, in order."""
        return []

    def finger_latencies(self) -> list[FingerLatency]:
        """One for each finger whose key was pressed after a command to press it."""
        return []

    def touch_and_velocity(self) -> list[tuple[float, float]]:
        """The force in N at each note that has one, with the note's velocity."""
        return []

    @property
    def over(self) -> bool:
        """Whether a trial that has not succeeded should end before its limit."""
        return False

    def done_before_start(self, acted: bool) -> str | None:
        """What shows that the task was already done at t0, if anything does. Only the live loop
        asks, and `acted` says whether the policy has sent an action yet."""
        return None

    def feed(self, message: Message) -> None:
        """InputError names a wrongly typed field, and leaves the scorer as it was."""
        if message.topic in MARKERS:
            self._mark(message)
        elif message.topic in self.topics and self.t0_ns <= message.timestamp_ns <= self.limit_ns:
            self.take(message)

    def _mark(self, message: Message) -> None:
        marker = message.fields(_Marker)
        if self.error is None and marker.error is not None:
            self.error = str(marker.error)
        if message.topic == INVALID:
            keep_in_order(self._invalid, (message.timestamp_ns, marker.reason or "invalid"))
        elif message.topic == FAILURE:
            self._causes.add(marker.type if marker.type in FAILING_CAUSES else None)
        elif message.topic == TIMEOUT:
            self._causes.add(EndCause.TIMEOUT)
        else:
            self.end_cause, self.ending = marker.cause, message.event().data

    @property
    def invalid(self) -> bool:
        return bool(self._invalid)

    @property
    def safety_stop(self) -> bool:
        return EndCause.SAFETY_STOP in (*self._causes, self.end_cause)

    @property
    def failure_cause(self) -> str | None:
        """Why the trial was ended against the policy, if it was."""
        if self.end_cause in FAILING_CAUSES:
            return self.end_cause
        causes = [cause for cause in FAILING_CAUSES if cause in self._causes]
        causes += [EndCause.INTERRUPTED] * (self.end_cause == EndCause.INTERRUPTED)
        return causes[0].value if causes else None

    @property
    def failed(self) -> bool:
        """Whether the trial has already failed."""
        state = self.outcome().state
        ended = state == "unfinished" and self.failure_cause is not None
        return self.safety_stop or state == "wrong" or ended

    def score(self) -> Score:
        state, reason, deciding_ns = self.outcome()
        if self._invalid:
            reason = self._invalid[0][1]
        elif self.safety_stop:
            reason = EndCause.SAFETY_STOP.value
        elif state == "unfinished":
            reason = self.failure_cause or reason
        success = state == "success" and not self.invalid and not self.safety_stop
        seconds = (deciding_ns - self.t0_ns) / 1e9 if success and deciding_ns is not None else None
        metrics = {"completion_time_s": seconds, **self.metrics()}
        return Score(success, reason, metrics, self.invalid)
