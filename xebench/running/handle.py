"""Any adapter, given the one shape that the loop drives."""

import time
from collections.abc import Iterable, Iterator
from operator import index
from typing import Any

from xebench.body import Clock, Clocked, Reporting, Stoppable, WallClock
from xebench.errors import describe
from xebench.models import Action, Adapter, Event
from xebench.running.interrupts import Interrupts

_REJECTIONS = (ValueError, TypeError)


class Rejected(Exception):
    """The adapter refused an action."""


class _FollowingClock(WallClock):
    """The time that an adapter last gave, carried on by the wall clock."""

    offset_ns = 0

    def now_ns(self) -> int:
        return time.monotonic_ns() + self.offset_ns


class Handle:
    def __init__(self, adapter: Adapter, interrupts: Interrupts) -> None:
        self.adapter = adapter
        self._interrupts = interrupts
        self._following = _FollowingClock()
        own = adapter.clock if isinstance(adapter, Clocked) else None
        self.clock: Clock = own if isinstance(own, Clock) else self._following
        self.has_clock = self.clock is own
        self._stoppable = adapter if isinstance(adapter, Stoppable) else None
        extended = self.has_clock or self._stoppable
        self._reporting = adapter if extended and isinstance(adapter, Reporting) else None
        self._closed = False

    def reset(self, task: str, trial_id: str, metadata: dict[str, Any]) -> int:
        return self._follow(self._interrupts.blocking(self.adapter.reset, task, trial_id, metadata))

    def reset_teleop(self) -> None:
        if reset := getattr(self.adapter, "reset_teleop", None):
            self._interrupts.blocking(reset)

    def observe(self) -> tuple[int, Iterable[Event]]:
        if self._stoppable:
            return self.adapter.observe()
        now_ns, events = self._interrupts.blocking(self.adapter.observe)
        return self._follow(now_ns), self._each(events, ())

    def execute(self, action: Action) -> Iterable[Event]:
        """Raises Rejected, as may the iteration of what it returns."""
        try:
            if self._stoppable:
                return self.adapter.execute(action)
            events = self._interrupts.blocking(self.adapter.execute, action)
        except _REJECTIONS as error:
            raise Rejected(describe(error)) from None
        return self._each(events, _REJECTIONS)

    def _each(
        self, events: Iterable[Event] | None, rejections: tuple[type[Exception], ...]
    ) -> Iterator[Event]:
        """A generator may block, raise, or reuse its data, so each event is handed on at once."""
        if isinstance(events, list | tuple):
            yield from events
            return
        rest = iter(events or ())
        try:
            while (event := self._interrupts.blocking(next, rest, None)) is not None:
                yield event
        except rejections as error:
            raise Rejected(describe(error)) from None

    def _follow(self, now_ns: int) -> int:
        if not 0 <= (now_ns := index(now_ns)) < 2**62:
            raise RuntimeError(f"the adapter gave the time {now_ns}, not monotonic nanoseconds")
        self._following.offset_ns = now_ns - time.monotonic_ns()
        return now_ns

    @property
    def busy(self) -> bool:
        return self._stoppable is not None and self._stoppable.busy

    def hold(self) -> None:
        if self._stoppable:
            self._stoppable.hold()

    def stop(self, for_good: bool = False) -> None:
        """An adapter with no `stop` is stopped by closing it, so only when the run is over."""
        if self._stoppable:
            self._stoppable.stop()
        elif for_good:
            self.close()

    def end_trial(self) -> Iterable[Event]:
        return self._reporting.end_trial() if self._reporting and not self._closed else ()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if self._stoppable:
                self.adapter.close()  # an arm may be parking
            else:
                self._interrupts.patiently(self.adapter.close)
