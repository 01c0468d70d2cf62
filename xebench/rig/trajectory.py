"""One actuator's motion, played through its gate at the control rate."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from xebench.body import SECOND
from xebench.models import Event
from xebench.rig.devices import Vector
from xebench.rig.gate import Gate
from xebench.topics import command_topic


class Segment(msgspec.Struct, frozen=True):
    """A straight move in joint space, which takes `seconds` or as long as the limits need."""

    goal: Vector
    seconds: float = 0.0
    labels: dict[str, Any] = {}
    """Recorded with each command of the segment."""
    until: Callable[[Vector, int], bool] | None = None
    """Makes the segment a wait of at most `seconds`, which ends once this is true of the measured
    position and the time in ns."""


class TrajectoryFollower:
    """Moves one actuator along segments, sending its gate a target every control period.

    Times are in ns on the body's clock, and targets in rad.
    """

    def __init__(self, gate: Gate, period_ns: int) -> None:
        self.gate = gate
        self._topic = command_topic(gate.role)
        self._period_ns = period_ns
        self._segments: deque[tuple[Segment, int]] = deque()
        self._start = gate.sent
        self._start_ns = 0
        self._due_ns = 0

    @property
    def moving(self) -> bool:
        return bool(self._segments)

    @property
    def goal(self) -> Vector:
        """Where the actuator is headed."""
        return self._segments[-1][0].goal if self._segments else self.gate.sent

    def start(self, segments: Sequence[Segment], now_ns: int) -> list[Event]:
        """Replace the motion under way, and send the new one's first command at once."""
        self._segments.clear()
        self._start = start = self.gate.sent
        self._start_ns = end_ns = now_ns - self._period_ns
        for segment in segments:
            end_ns += round(max(segment.seconds, self.gate.seconds(start, segment.goal)) * SECOND)
            self._segments.append((segment, end_ns))
            start = segment.goal
        self._due_ns = now_ns
        return self.advance(now_ns)

    def advance(self, now_ns: int) -> list[Event]:
        """Send the next command, if one is due."""
        if not self._segments or now_ns < self._due_ns:
            return []
        # A late call slows the motion down. Catching up would cut corners and skip presses.
        late_ns = now_ns - self._due_ns
        if late_ns > self._period_ns:
            self._delay(late_ns)
        self._due_ns += self._period_ns
        while len(self._segments) > 1 and self._first_is_over(now_ns):
            segment, self._start_ns = self._segments.popleft()
            self._start = segment.goal
        segment, end_ns = self._segments[0]
        if now_ns < end_ns:
            share = (now_ns - self._start_ns) / (end_ns - self._start_ns)
            self.gate.send(self._start + (segment.goal - self._start) * share, now_ns)
        elif self.gate.send(segment.goal, now_ns) and len(self._segments) == 1:
            self._segments.clear()
        if not self.gate.is_open:
            self.hold()
            return []
        return [Event(self._topic, now_ns, {"targets": self.gate.sent, **segment.labels})]

    def hold(self) -> None:
        self._segments.clear()

    def _first_is_over(self, now_ns: int) -> bool:
        """Whether the segment under way has ended. A wait that is met brings the rest forward."""
        segment, end_ns = self._segments[0]
        if now_ns > end_ns:
            return True
        if segment.until and segment.until(self.gate.actuator.position(), now_ns):
            early_ns = end_ns - max(self._start_ns, now_ns - self._period_ns)
            self._segments = deque((each, ns - early_ns) for each, ns in self._segments)
            return True
        return False

    def _delay(self, by_ns: int) -> None:
        self._start_ns += by_ns
        self._due_ns += by_ns
        self._segments = deque((segment, end_ns + by_ns) for segment, end_ns in self._segments)
