"""Any adapter, given the one shape that the loop drives."""

import time
from collections.abc import Callable, Iterable, Iterator
from operator import index
from typing import Any, TypeVar

from xebench.body import Clock, WallClock
from xebench.errors import Halt, describe
from xebench.models import Action, Adapter, Event
from xebench.running.adapter_abilities import adapter_abilities
from xebench.stopping.interrupts import Interrupts

T = TypeVar("T")

_REJECTIONS = (
    ValueError,
    TypeError,
    LookupError,
    AssertionError,
    ArithmeticError,
    NotImplementedError,
)


class Rejected(Exception):
    """The adapter refused an action."""


class AdapterExit(Halt):
    """The adapter called `sys.exit`."""

    def __init__(self, error: SystemExit) -> None:
        super().__init__(f"the adapter called sys.exit({'' if error.code is None else error.code})")


class _FollowingClock(WallClock):
    """The time that an adapter last gave, carried on by the wall clock."""

    offset_ns = 0

    def now_ns(self) -> int:
        return time.monotonic_ns() + self.offset_ns


class AdapterRunner:
    """Calls an adapter for the loop, so that a signal can break into any call that blocks."""

    def __init__(self, adapter: Adapter, interrupts: Interrupts) -> None:
        self.adapter = adapter
        self._interrupts = interrupts
        self._following = _FollowingClock()
        self.abilities = abilities = adapter_abilities(adapter)
        self.clock: Clock = abilities.clock or self._following
        self.has_clock = abilities.clock is not None
        self._stoppable = abilities.non_blocking
        self.blocks = self._stoppable is None
        """Whether `execute` returns only when its motion is over."""
        self._stopped = self._closed = False
        interrupts.reclaim()

    def reset(self, task: str, trial_id: str, metadata: dict[str, Any]) -> int:
        self._stopped = False
        t0_ns = self._call(self.adapter.reset, task, trial_id, metadata)
        self._interrupts.reclaim()
        return self._follow(t0_ns)

    def reset_teleop(self) -> None:
        if reset := self.abilities.reset_teleop:
            self._stopped = False
            self._call(reset)

    def observe(self) -> tuple[int, Iterable[Event]]:
        if self._stoppable:
            return self.adapter.observe()
        now_ns, events = self._call(self.adapter.observe)
        return self._follow(now_ns), self._each(events, ())

    def execute(self, action: Action) -> Iterable[Event]:
        """Raises Rejected, as may the iteration of what it returns."""
        try:
            if self._stoppable:
                return self.adapter.execute(action)
            events = self._call(self.adapter.execute, action)
        except _REJECTIONS as error:
            raise Rejected(describe(error)) from None
        return self._each(events, _REJECTIONS)

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return self._interrupts.blocking(method, *arguments)
        except SystemExit as error:
            raise AdapterExit(error) from None

    def _each(
        self, events: Iterable[Event] | None, rejections: tuple[type[Exception], ...]
    ) -> Iterable[Event]:
        return events if isinstance(events, list | tuple) else self._generated(events, rejections)

    def _generated(
        self, events: Iterable[Event] | None, rejections: tuple[type[Exception], ...]
    ) -> Iterator[Event]:
        """A generator may block, raise, or reuse its data, so each event is handed on at once."""
        rest = iter(events or ())
        try:
            while (event := self._call(next, rest, None)) is not None:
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
        """Whether the next action has to wait."""
        return self._stoppable is not None and self._stoppable.busy

    @property
    def moving(self) -> bool:
        """Whether the body is still on its way to its last target."""
        return self.abilities.moving() if self.abilities.moving else self.busy

    def hold(self) -> None:
        if self._stoppable:
            self._stoppable.hold()

    def stop(self, for_good: bool = False) -> None:
        """An adapter with no `stop` is stopped by closing it, so only when the run is over."""
        if (stop := self.abilities.stop) is None:
            if for_good:
                self.close()
        elif not (self._closed or (self._stopped and for_good)):
            self._make_safe(stop)
            self._stopped = True

    def end_trial(self) -> Iterable[Event]:
        end_trial = self.abilities.end_trial
        return end_trial() if end_trial and not self._closed else ()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._make_safe(self.adapter.close)

    def _make_safe(self, step: Callable[[], None]) -> None:
        try:
            if self._stoppable:
                step()  # an arm may be parking, and its stop switch heeds the signals
            else:
                self._interrupts.shielded(step)
        except SystemExit as error:
            raise AdapterExit(error) from None
