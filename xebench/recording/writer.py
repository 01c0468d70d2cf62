"""The MCAP container of a trial.

Stock writers put all topics in the same chunks. Here each stream has chunks of its own, so that
scoring decompresses only what it needs.
"""

import struct
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, repeat
from typing import Any, BinaryIO, TypeVar

import lz4.frame
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from zlib_ng.zlib_ng import crc32

from xebench.recording import codecs
from xebench.recording.message import Message
from xebench.topics import (
    ACTIONS,
    HAND_COMMAND,
    KEYBOARD,
    MARKER_PREFIX,
    MIDI,
    POLICY_TRACE,
    TRAY,
    TRAY_CALIBRATION,
)

T = TypeVar("T")

MAGIC = b"\x89MCAP0\r\n"
PROFILE = "dexbench"
LIBRARY = "xebench"
RUN_RECORD = "dexbench.run"
FORMAT = 1
FORMAT_FIELD = "recording_format"
CODEC_KEY = "xebench.codec"
MAX_CHANNELS = 10_000

_CHUNK_BYTES = 1 << 20
"""Larger buffers come fresh from the kernel each time, which costs a fifth more CPU."""
_SPARSE = (MARKER_PREFIX, KEYBOARD, MIDI, TRAY, TRAY_CALIBRATION, HAND_COMMAND)
_BULKY_MARKERS = (ACTIONS, POLICY_TRACE)
_message_head = struct.Struct("<BQHIQQ").pack
_PROBE_BYTES, _RAW_CHUNKS = 1 << 15, 15
"""After a chunk of this size that hardly shrank, as noisy floats do not, so many are left raw."""

_Stream = tuple[int, list[int], Sequence[Message]]
"""A channel's id, its messages' places in the order of arrival, and those messages."""


def _is_sparse(message: Message) -> bool:
    topic = message.topic
    return topic.startswith(_SPARSE) and topic not in _BULKY_MARKERS and not message.is_image


def _interleaved(first: list[T], second: list[T]) -> list[T]:
    both = first + second
    both[::2], both[1::2] = first, second
    return both


def _serialise(*items: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for item in items:
        item.write(builder)
    return bytes(builder.end())


class Writer:
    """Writes to a stream that the caller opens, flushes and closes."""

    def __init__(self, stream: BinaryIO, metadata: Mapping[str, Any]) -> None:
        self._stream = stream
        self._offset = 0
        self._schemas: dict[codecs.Schema, records.Schema] = {}
        self._channels: list[records.Channel] = []
        self._ids: dict[tuple[str, str], int] = {}
        self._chunks: list[bytes] = []
        self._counts: Counter[int] = Counter()
        self._left_raw: Counter[int] = Counter()
        self._span = (2**63, 0)
        self._arrived = 0
        self._put(MAGIC, _serialise(records.Header(profile=PROFILE, library=LIBRARY)))
        fields = {**metadata, FORMAT_FIELD: FORMAT}
        texts = {key: codecs.to_json(value).decode() for key, value in fields.items()}
        record = _serialise(records.Metadata(name=RUN_RECORD, metadata=texts))
        self._metadata = records.MetadataIndex(self._offset, len(record), RUN_RECORD)
        self._put(record)

    @property
    def count(self) -> int:
        """How many messages have been written."""
        return self._arrived

    def write(self, messages: Sequence[Message]) -> None:
        """Write a batch as whole chunks."""
        first = self._arrived + 1
        places: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for place, message in enumerate(messages, first):
            places[message.topic, message.codec].append(place)
        sparse: list[_Stream] = []
        for (topic, codec), numbers in places.items():
            own = messages if len(places) == 1 else [messages[n - first] for n in numbers]
            stream = (self._ids.get((topic, codec)) or self.add_channel(topic, codec), numbers, own)
            if _is_sparse(own[0]):
                sparse.append(stream)
            else:
                self._chunks_of([stream], compress=codec != codecs.COMPRESSED_IMAGE.name)
        # These go last, so that a cut file never shows a deciding event without the streams that
        # it is judged against.
        self._chunks_of(sparse, compress=True)
        self._arrived += len(messages)

    @property
    def channel_count(self) -> int:
        return len(self._channels)

    def add_channel(self, topic: str, codec_name: str) -> int:
        """Returns its id. They count up from 1."""
        if len(self._channels) >= MAX_CHANNELS:
            raise ValueError(f"a trial has at most {MAX_CHANNELS} topics")
        codec = codecs.BY_NAME[codec_name]
        if (schema := codec.schema()) not in self._schemas:
            self._schemas[schema] = records.Schema(
                len(self._schemas) + 1, schema.data, schema.encoding, schema.name
            )
            self._put(_serialise(self._schemas[schema]))
        channel = records.Channel(
            id=len(self._channels) + 1,
            topic=topic,
            message_encoding=codec.message_encoding,
            metadata={CODEC_KEY: codec.name} if codec is codecs.JSON_IMAGE else {},
            schema_id=self._schemas[schema].id,
        )
        self._channels.append(channel)
        self._put(_serialise(channel))
        self._ids[topic, codec_name] = channel.id
        return channel.id

    def _chunks_of(self, streams: Iterable[_Stream], compress: bool) -> None:
        parts: list[bytes] = []
        entries: dict[int, list[int]] = {}
        size = 0
        for channel, numbers, messages in streams:
            stamps = [message.timestamp_ns for message in messages]
            payloads = [message.payload for message in messages]
            lengths = [len(payload) + 22 for payload in payloads]
            heads = map(_message_head, repeat(5), lengths, repeat(channel), numbers, stamps, stamps)
            offsets = list(accumulate([length + 9 for length in lengths], initial=0))
            pieces, start = _interleaved(list(heads), payloads), 0
            while start < len(stamps):
                if size >= _CHUNK_BYTES:
                    self._put_chunk(b"".join(parts), entries, compress)
                    parts, entries, size = [], {}, 0
                shift = size - offsets[start]
                end = bisect_left(offsets, _CHUNK_BYTES - shift, start + 1, len(stamps))
                own = offsets[start:end]
                own = [offset + shift for offset in own] if shift else own
                entries[channel] = _interleaved(stamps[start:end], own)
                parts += pieces[2 * start : 2 * end]
                size, start = offsets[end] + shift, end
        if parts:
            self._put_chunk(b"".join(parts), entries, compress)

    def _put_chunk(self, body: bytes, entries: dict[int, list[int]], compress: bool) -> None:
        first = min(min(pairs[::2]) for pairs in entries.values())
        last = max(max(pairs[::2]) for pairs in entries.values())
        name, data = b"", body
        if compress and self._worth_compressing(channel := next(iter(entries))):
            name, data = b"lz4", lz4.frame.compress(body)
            if len(body) > _PROBE_BYTES and len(data) > 0.9 * len(body):
                self._left_raw[channel] = _RAW_CHUNKS
        head = struct.pack("<QQQII", first, last, len(body), crc32(body), len(name))
        head += name + struct.pack("<Q", len(data))
        indexes = []
        for channel, pairs in entries.items():
            size, layout = 8 * len(pairs), f"<BQHI{len(pairs)}Q"
            indexes.append(
                struct.pack(layout, Opcode.MESSAGE_INDEX, size + 6, channel, size, *pairs)
            )
        self._put_indexed(head, data, indexes)

    def _worth_compressing(self, channel: int) -> bool:
        self._left_raw[channel] -= 1
        return self._left_raw[channel] < 0

    def copy_chunk(self, chunk: bytes, indexes: Sequence[bytes]) -> None:
        """Add a chunk's body and message indexes from a file that has the same channel ids."""
        head_bytes = 40 + struct.unpack_from("<I", chunk, 28)[0]
        self._put_indexed(chunk[:head_bytes], memoryview(chunk)[head_bytes:], indexes)
        self._arrived = self._counts.total()

    def _put_indexed(self, head: bytes, data: bytes | memoryview, indexes: Sequence[bytes]) -> None:
        first, last, size = struct.unpack_from("<QQQ", head)
        self._span = min(self._span[0], first), max(self._span[1], last)
        start = self._offset
        self._put(struct.pack("<BQ", Opcode.CHUNK, len(head) + len(data)), head, data)
        end = self._offset
        offsets = b""
        for record in indexes:
            channel, length = struct.unpack_from("<HI", record, 9)
            offsets += struct.pack("<HQ", channel, self._offset)
            self._counts[channel] += length // 16
            self._put(record)
        index = struct.pack("<QQQQI", first, last, start, end - start, len(offsets)) + offsets
        index += struct.pack("<Q", self._offset - end) + head[28:] + struct.pack("<Q", size)
        self._chunks.append(struct.pack("<BQ", Opcode.CHUNK_INDEX, len(index)) + index)

    def finish(self) -> None:
        """Write the summary and footer, which mark the file as whole."""
        self._put(_serialise(records.DataEnd(0)))
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=len(self._channels),
            channel_message_counts=self._counts,
            chunk_count=len(self._chunks),
            message_count=self._arrived,
            message_end_time=self._span[1],
            message_start_time=min(self._span),
            metadata_count=1,
            schema_count=len(self._schemas),
        )
        sections: Sequence[tuple[Opcode, bytes]] = (
            (Opcode.SCHEMA, _serialise(*self._schemas.values())),
            (Opcode.CHANNEL, _serialise(*self._channels)),
            (Opcode.STATISTICS, _serialise(statistics)),
            (Opcode.CHUNK_INDEX, b"".join(self._chunks)),
            (Opcode.METADATA_INDEX, _serialise(self._metadata)),
        )
        summary, offsets = b"", []
        for opcode, section in sections:
            offsets.append(records.SummaryOffset(opcode, self._offset + len(summary), len(section)))
            summary += section
        footer = struct.pack("<BQQQ", Opcode.FOOTER, 20, self._offset, self._offset + len(summary))
        summary += _serialise(*offsets) + footer
        self._put(summary, struct.pack("<I", crc32(summary)), MAGIC)

    def _put(self, *parts: bytes | memoryview) -> None:
        for part in parts:
            self._stream.write(part)
            self._offset += len(part)
