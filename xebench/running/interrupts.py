"""SIGINT, SIGTERM and SIGHUP, turned into one exception at a point where it loses nothing."""

import signal
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar

from xebench.errors import Halt, Interrupted

P = ParamSpec("P")
T = TypeVar("T")


class Interrupts:
    """A signal is noted for the next `check`, and breaks at once into a `blocking` call."""

    def __init__(self) -> None:
        self._signal: int | None = None
        self._blocking = False
        self._patience = 0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # nohup ignores SIGHUP on purpose.
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, frame: object) -> None:
        self._signal = self._signal or number
        if self._patience:
            self._patience -= 1
            if not self._patience:
                raise Halt("it was still busy after two more signals")
        if self._blocking:
            self._blocking = False
            self.check()

    def check(self) -> None:
        if self._signal:
            raise Interrupted(self._signal)

    def blocking(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            self._blocking = True
            self.check()
            return call(*args, **kwargs)
        finally:
            self._blocking = False

    def patiently(self, call: Callable[[], None]) -> None:
        """For a step that makes the body safe: one signal leaves it alone, and two abandon it."""
        try:
            self._patience = 2
            call()
        finally:
            self._patience = 0
