"""A recording's events as a list that is read from the file only as far as it has to be."""

from collections import UserList
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from xebench.models import Event
from xebench.recording.chunks import Raw
from xebench.recording.reader import Recording

_READ_AT_ONCE_BYTES = 4 << 20
"""Up to this much is decoded straight away, so that the file need not stay open."""


class EventList(UserList[Event]):
    """Events in timestamp order. A loop over them streams, and any other use reads them all."""

    def __init__(self, events: Iterable[Event] | None = None) -> None:
        self._events = list(events or ())
        self._stream: Callable[[], Iterator[Event]] | None = None
        self._count = 0

    @classmethod
    def read(cls, path: Path, topics: Collection[str] | None, aligned: bool) -> "EventList":
        """Raises InputError at once unless the file is whole."""
        recording = Recording(path)
        size = recording.check(topics)
        batches: Callable[[], Iterator[list[Raw]]] = partial(recording.in_order, topics)
        if aligned:
            from xebench.recording.align import AlignedOrder

            batches = AlignedOrder(recording, topics).batches
        if size <= _READ_AT_ONCE_BYTES:
            with recording:
                return cls(recording.decoded(batches()))
        events = cls()
        events._stream, events._count = (
            lambda: recording.decoded(batches()),
            recording.count(topics),
        )
        return events

    @property
    def data(self) -> list[Event]:
        if self._stream:
            self._events, self._stream = list(self._stream()), None
        return self._events

    @data.setter
    def data(self, events: list[Event]) -> None:
        self._events, self._stream = events, None

    def __iter__(self) -> Iterator[Event]:
        return self._stream() if self._stream else iter(self._events)

    def __len__(self) -> int:
        return self._count if self._stream else len(self._events)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)

    def __copy__(self) -> "EventList":
        return EventList(self)
