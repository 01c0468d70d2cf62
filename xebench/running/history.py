"""The events that a policy sees. They stay encoded until it looks at them."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import overload

from xebench.models import Event
from xebench.recording.message import Message, encode

BULKY_BYTES = 16_384

_stamp = attrgetter("timestamp_ns")


class History:
    """Messages in timestamp order. An image loses its data when its camera sends the next."""

    def __init__(self) -> None:
        self.items: list[Message | Event] = []
        self.newest: dict[str, Message] = {}

    def add(self, message: Message) -> None:
        items = self.items
        previous = self.newest.get(message.topic)
        if previous is None or previous.timestamp_ns <= message.timestamp_ns:
            self.newest[message.topic] = message
            if previous and _is_image(previous):
                self._forget(previous)
        elif _is_image(message):
            message = _emptied(message)
        if items and message.timestamp_ns < items[-1].timestamp_ns:
            insort(items, message, key=_stamp)
        else:
            items.append(message)

    def _forget(self, image: Message) -> None:
        place = bisect_left(self.items, image.timestamp_ns, key=_stamp)
        for item in self.items[place:]:
            if item.timestamp_ns > image.timestamp_ns:
                return
            if item.topic == image.topic:
                self.items[place] = _emptied(image)
            place += 1

    def take(self) -> list[Message]:
        """Hand over everything, and start afresh."""
        items, self.items, self.newest = self.items, [], {}
        return items  # type: ignore[return-value]


def _is_image(message: Message) -> bool:
    if len(message.payload) < BULKY_BYTES:
        return False
    return message.is_image or message.topic.startswith("/camera/")


def _emptied(image: Message) -> Message:
    return encode(Event(image.topic, image.timestamp_ns, {}))


class Events(Sequence[Event]):
    """A history as long as it is now."""

    def __init__(self, history: History) -> None:
        self._items = history.items
        self._newest = history.newest
        self._length = len(history.items)

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, place: int) -> Event: ...
    @overload
    def __getitem__(self, place: slice) -> tuple[Event, ...]: ...
    def __getitem__(self, place: int | slice) -> Event | tuple[Event, ...]:
        if isinstance(place, slice):
            return tuple(map(self._decoded, range(self._length)[place]))
        return self._decoded(range(self._length)[place])

    def __iter__(self) -> Iterator[Event]:
        for place, item in enumerate(islice(self._items, self._length)):
            yield item if type(item) is Event else self._decoded(place)

    def _decoded(self, place: int) -> Event:
        item = self._items[place]
        if isinstance(item, Message):
            item = self._items[place] = item.event()
        return item

    def latest(self, topic: str) -> Event | None:
        return message.event() if (message := self._newest.get(topic)) else None
