"""Reads a trial's recording, in either encoding."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from itertools import accumulate, chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from xebench.errors import InputError
from xebench.files import check_version, convert
from xebench.models import Event
from xebench.recording import codecs
from xebench.recording.container import Container, Raw, Wanted
from xebench.recording.message import Message
from xebench.recording.writer import CODEC_KEY, FORMAT, FORMAT_FIELD, PROFILE, RUN_RECORD

_order = itemgetter(2, 1)
_FEW, _BATCH = 100, 1000
"""Events are decoded together in batches between these sizes."""


def _on(topics: Collection[str] | None) -> Wanted:
    return lambda channel: topics is None or channel.topic in topics


class Recording(Container):
    """An open MCAP file of one trial, read as messages or events."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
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
        self,
        topics: Collection[str] | None = None,
        trust_index: bool = True,
        span: range | None = None,
    ) -> Iterator[tuple[int, Message]]:
        """Whatever can be read, in file order, each with its place in the order of arrival."""
        known: dict[int, tuple[str, str | None]] = {}
        for key, place, stamp, payload in self.walk(_on(topics), trust_index, span):
            if key not in known:
                known[key] = self.channels[key].topic, self.codec_of(key)
            topic, codec = known[key]
            if codec:
                yield place, Message(topic, stamp, codec, payload)

    def during(self, topics: Collection[str], span: range) -> Iterator[Message]:
        """The surviving messages stamped within a span of ns, without unpacking the rest."""
        return (m for _, m in self.surviving(topics, span=span) if m.timestamp_ns in span)

    def image_topics(self) -> set[str]:
        """The topics that hold pictures. A cut file knows them only once it has been walked."""
        names = {channel.topic: self.codec_of(key) for key, channel in self.channels.items()}
        return {topic for topic, name in names.items() if name and codecs.BY_NAME[name].is_image}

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
        yield from map(itemgetter(1), self.surviving(topics))
        self.require_whole()

    def messages(self, topics: Collection[str] | None = None) -> list[Message]:
        """A whole file's messages in timestamp order, and on equal stamps in order of arrival."""
        return [
            Message(self.channels[key].topic, stamp, codec, payload)
            for batch in self._in_order(topics)
            for key, _, stamp, payload in batch
            if (codec := self.codec_of(key))
        ]

    def events(self, topics: Collection[str] | None = None) -> list[Event]:
        return list(self.stream_events(topics))

    def stream_events(self, topics: Collection[str] | None = None) -> Iterator[Event]:
        """Events in the order of `messages`, holding only a little of the file at a time."""
        return chain.from_iterable(map(self._decoded, self._in_order(topics)))

    def _decoded(self, batch: list[Raw]) -> Iterator[Event]:
        keys, _, stamps, payloads = zip(*batch, strict=True)
        codec_of = {key: codec for key in set(keys) if (codec := self.codec_of(key))}
        if len(codec_of) < len(set(keys)):
            self.require_whole()
        topic_of = {key: self.channels[key].topic for key in codec_of}
        topics = map(topic_of.__getitem__, keys)
        if len(batch) < _FEW:
            messages = map(Message, topics, stamps, map(codec_of.__getitem__, keys), payloads)
            return map(Message.event, messages)
        from xebench.recording.columns import decode_data

        data_of = {}
        for key, codec in codec_of.items():
            if len(codec_of) > 1:
                _, _, own_stamps, payloads = zip(*[r for r in batch if r[0] == key], strict=True)
            else:
                own_stamps = stamps
            data_of[key] = decode_data(topic_of[key], codec, own_stamps, payloads)
        return map(Event, topics, stamps, map(next, map(data_of.__getitem__, keys)))

    def _in_order(self, topics: Collection[str] | None) -> Iterator[list[Raw]]:
        """Sorted batches, each given once the rest of the file can hold no earlier message."""
        earliest = self._earliest_stamps(self._ids(topics))
        later = [*accumulate(reversed(earliest), min, initial=2**64)][:-1]
        waiting: list[Raw] = []
        sort_at, last_ns = 0, 0
        for found in self.walk_records(_on(topics)):
            waiting += found
            before_ns = later.pop()
            if not waiting or (len(waiting) < sort_at and later):
                continue
            waiting.sort(key=_order)
            if waiting[0][2] < last_ns:
                self._damage("a chunk holds messages from before its start")
            ready = bisect_left(waiting, before_ns, key=itemgetter(2))
            for start in range(0, ready, _BATCH):
                yield waiting[start : min(start + _BATCH, ready)]
            last_ns = waiting[ready - 1][2] if ready else last_ns
            del waiting[:ready]
            sort_at = max(2 * len(waiting), _FEW)
        self.require_whole()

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
