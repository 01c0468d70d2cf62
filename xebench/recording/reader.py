"""Reads a trial's recording, in either encoding."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nsmallest
from itertools import accumulate, chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from mcap.records import Channel

from xebench.errors import InputError
from xebench.files import check_version, convert
from xebench.models import Event
from xebench.recording import codecs
from xebench.recording.chunks import Raw, channel_of, place_of, stamp_of
from xebench.recording.container import Container, Wanted
from xebench.recording.message import Message
from xebench.recording.ordering import FEW, sorted_batches
from xebench.recording.writer import CODEC_KEY, FORMAT, FORMAT_FIELD, PROFILE, RUN_RECORD

_order = itemgetter(2, 1)


def _on(topics: Collection[str] | None) -> Wanted:
    return lambda channel: topics is None or channel.topic in topics


class Recording(Container):
    """An open MCAP file of one trial, read as messages or events."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._topics: dict[int, str] = {}
        self._codecs: dict[int, str] = {}
        if self.profile != PROFILE and not (self.cut or self.corrupt):
            raise InputError(f"{path} is not an xebench trial; `xebench inspect` lists its topics")
        check_version(path, convert(self.run.get(FORMAT_FIELD, FORMAT), int, str(path)), FORMAT)

    @property
    def run(self) -> dict[str, Any]:
        """The run's fields, with this trial's `trial_id` and `t0_ns`."""
        try:
            texts = self.metadata.get(RUN_RECORD, {})
            return {key: codecs.from_json(text) for key, text in texts.items()}
        except (ValueError, RecursionError):
            self.corrupt = self.corrupt or "its run metadata is not JSON"
            return {}

    def surviving(
        self, topics: Collection[str] | None = None, trust_index: bool = True
    ) -> Iterator[tuple[int, Message]]:
        """Whatever can be read, in file order, each with its place in the order of arrival."""
        for found in self.walk_records(_on(topics), trust_index):
            kept = self._readable(found)
            yield from zip(map(place_of, kept), self._messages(kept), strict=True)

    def _readable(self, found: list[Raw]) -> list[Raw]:
        """Those whose channel has a codec. Their topics and codecs are noted by channel."""
        for key in set(map(channel_of, found)) - self._codecs.keys():
            if codec := self.codec_of(key):
                self._topics[key], self._codecs[key] = self.channels[key].topic, codec
            else:
                found = [raw for raw in found if raw[0] != key]
        return found

    def _messages(self, found: list[Raw]) -> list[Message]:
        topics, names, kept = self._topics, self._codecs, self._readable(found)
        return [Message(topics[key], stamp, names[key], payload) for key, _, stamp, payload in kept]

    def during(self, topics: Collection[str], spans: Sequence[range]) -> Iterator[list[Message]]:
        """For each span of ns, the surviving messages in it. Other chunks are not unpacked."""
        found = sorted(self.walk(_on(topics), spans=spans), key=stamp_of) if spans else []
        for span in spans:
            first, last = (bisect_left(found, ns, key=stamp_of) for ns in (span.start, span.stop))
            yield self._messages(found[first:last])

    def nearest_image(self, topic: str, stamp_ns: int, within_ns: int) -> Message | None:
        """The surviving picture that is closest to a moment, if one is close enough."""

        def wanted(channel: Channel) -> bool:
            return channel.topic == topic and self._holds_images(channel.id)

        span = range(stamp_ns - within_ns, stamp_ns + within_ns)
        near = (raw for raw in self.walk(wanted, spans=[span]) if stamp_of(raw) in span)
        closest = nsmallest(1, near, key=lambda raw: abs(stamp_of(raw) - stamp_ns))
        return next(iter(self._messages(closest)), None)

    def image_topics(self) -> set[str]:
        """The topics that hold pictures. A cut file knows them only once it has been walked."""
        return {c.topic for key, c in self.channels.items() if self._holds_images(key)}

    def _holds_images(self, channel_id: int) -> bool:
        name = self.codec_of(channel_id)
        return name is not None and codecs.BY_NAME[name].is_image

    def batches(self, topics: Collection[str] | None, size: int) -> Iterator[list[Raw]]:
        """Raw messages in file order, about `size` bytes at a time."""
        batch: list[Raw] = []
        held = 0
        for found in filter(None, self.walk_records(_on(topics))):
            batch += found
            if (held := held + len(found) * (len(found[0][3]) + 100)) >= size:
                yield batch
                batch, held = [], 0
        yield batch

    def count(self, topics: Collection[str] | None) -> int:
        """How many messages there are, by the summary if there is one."""
        if self._counts is not None:
            listed = sum(self._counts.get(key, 0) for key in self._ids(topics))
            if listed <= self.path.stat().st_size:
                return listed
        return sum(map(len, self.walk_records(_on(topics))))

    def check(self, topics: Collection[str] | None) -> int:
        """Raise InputError for damage that shows without decoding, and return the bytes to read."""
        size = self._check_chunks(self._ids(topics))
        self.require_whole()
        return size

    def _ids(self, topics: Collection[str] | None) -> set[int]:
        return {key for key, channel in self.channels.items() if _on(topics)(channel)}

    def stream(self, topics: Collection[str] | None = None) -> Iterator[Message]:
        """Messages in file order, which within a topic is the order of arrival.

        Raises InputError at the end unless the file is whole.
        """
        for found in filter(None, self.walk_records(_on(topics))):
            yield from self._messages(found)
        self.require_whole()

    def messages(self, topics: Collection[str] | None = None) -> Iterator[Message]:
        """A whole file's messages in timestamp order, and on equal stamps in order of arrival."""
        for batch in self.in_order(topics):
            yield from self._messages(batch)

    def events(self, topics: Collection[str] | None = None) -> list[Event]:
        return list(self.decoded(self.in_order(topics)))

    def in_order(self, topics: Collection[str] | None) -> Iterator[list[Raw]]:
        """Batches in the order of `messages`. Only a little of the file is held at a time."""
        earliest = self._earliest_stamps(self._ids(topics))
        later = [*accumulate(reversed(earliest), min, initial=2**64)][:-1]
        parts = ((found, later.pop()) for found in self.walk_records(_on(topics)))
        last_ns = 0
        for batch in sorted_batches(parts, _order):
            if stamp_of(batch[0]) < last_ns:
                self._damage("a chunk holds messages from before its start")
            last_ns = stamp_of(batch[-1])
            yield batch
        self.require_whole()

    def decoded(self, batches: Iterable[list[Raw]]) -> Iterator[Event]:
        return chain.from_iterable(map(self._decoded, batches))

    def _decoded(self, batch: list[Raw]) -> Iterator[Event]:
        if len(batch := self._readable(batch)) < FEW:
            return map(Message.event, self._messages(batch))
        from xebench.recording.columns import decode_data

        keys, topics = list(map(channel_of, batch)), self._topics
        data_of = {}
        for key in (channels := set(keys)):
            own = batch if len(channels) == 1 else [raw for raw in batch if raw[0] == key]
            data_of[key] = decode_data(topics[key], self._codecs[key], own)
        data = map(next, map(data_of.__getitem__, keys))
        return map(Event, map(topics.__getitem__, keys), map(stamp_of, batch), data)

    def require_whole(self) -> None:
        if self.cut or self.corrupt:
            problem = "truncated" if self.cut else f"damaged ({self.corrupt})"
            count = sum(1 for _ in self.walk(lambda _: True, trust_index=False))
            raise InputError(
                f"{self.path} is {problem}, and {count} events survive; "
                f"`xebench recover` writes them to a new file"
            )

    def codec_of(self, channel_id: int) -> str | None:
        """The name of a channel's codec. One that has none makes the file damaged."""
        channel = self.channels[channel_id]
        schema = self.schemas.get(channel.schema_id)
        if channel.message_encoding == "json":
            is_image = channel.metadata.get(CODEC_KEY) == codecs.JSON_IMAGE.name
            return (codecs.JSON_IMAGE if is_image else codecs.JSON).name
        if schema and schema.name in codecs.BY_NAME:
            return schema.name
        self.corrupt = self.corrupt or f"{channel.topic} has an unknown schema"
        return None
