"""Walks any MCAP file, whole or not, and says exactly what is missing.

Stock readers trust the lengths in a file and report a cut as a record of impossible size.
"""

import io
import mmap
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from typing_extensions import Self
from zlib_ng.zlib_ng import crc32

from xebench.errors import InputError
from xebench.recording.chunks import (
    MAX_CHUNK_BYTES,
    Raw,
    channel_of,
    listed_counts,
    message_head,
    record_head,
    stamp_at,
    uniform_messages,
    unpack,
)
from xebench.recording.writer import MAGIC

_CHUNK, _MESSAGE_INDEX, _DATA_END = map(int, (Opcode.CHUNK, Opcode.MESSAGE_INDEX, Opcode.DATA_END))
_FOOTER = struct.Struct("<BQQQI")
_MALFORMED = (
    ValueError,
    OverflowError,
    RuntimeError,
    struct.error,
    McapError,
    zstandard.ZstdError,
)

Wanted = Callable[[records.Channel], bool]


class _Record(msgspec.Struct, gc=False):
    """A record of the data section, and the message indexes that follow it. Offsets are bytes."""

    opcode: int
    start: int
    end: int
    indexes_end: int
    channels: tuple[int, ...] = ()
    """Those that the indexes list."""


class Chunk(NamedTuple):
    """A chunk whose checksum holds."""

    record: bytes | None
    """The body of its record, or None if its message indexes are lost or damaged."""
    indexes: list[bytes]
    last_ns: int
    messages: list[Raw]


class Container:
    """An open MCAP file, whole or not. `cut`, `corrupt` and `data_whole` are final after `walk`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.profile = self.library = ""
        self.schemas: dict[int, records.Schema] = {}
        self.channels: dict[int, records.Channel] = {}
        self.metadata: dict[str, dict[str, str]] = {}
        self.corrupt: str | None = None
        """The first thing found wrong, other than a missing end."""
        self.data_whole = False
        """Whether the walk reached the end of the messages."""
        self._counts: dict[int, int] | None = None
        self._map = _open(path)
        self.cut = len(self._map) < 2 * len(MAGIC) + _FOOTER.size or self._map[-8:] != MAGIC
        if not self.cut:
            self._guarded("its summary", self._read_summary)
        for opcode, start, end in self._records(self._map, len(MAGIC), len(self._map)):
            if opcode not in (Opcode.HEADER, Opcode.METADATA):
                break
            self._guarded("its header", self._note, opcode, self._map[start:end])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._map.close()

    def walk(
        self, wanted: Wanted, trust_index: bool = True, spans: Collection[range] = ()
    ) -> Iterator[Raw]:
        """The messages of the wanted channels that survive, in file order.

        With `spans`, a whole file's chunks that lie outside those stamps are not unpacked.
        """
        return chain.from_iterable(self.walk_records(wanted, trust_index, spans))

    def walk_records(
        self, wanted: Wanted, trust_index: bool = True, spans: Collection[range] = ()
    ) -> Iterator[list[Raw]]:
        """Like `walk`, with a list for each record that `_candidates` gives."""
        keep = {key for key, channel in self.channels.items() if wanted(channel)}
        seen: Counter[int] = Counter()
        for record in self._candidates(keep, trust_index, spans):
            found: list[Raw] = []
            self._guarded(f"byte {record.start - 9}", self._read, record, wanted, keep, found)
            seen.update(map(channel_of, found))
            yield found
        if not spans:
            self._check_counts(seen, keep)

    def _check_counts(self, seen: Counter[int], channels: Iterable[int]) -> None:
        counts = self._counts
        if counts is not None and any(seen[key] != counts.get(key, 0) for key in channels):
            self._damage("its messages do not match its summary")

    @cached_property
    def _data_records(self) -> list[_Record]:
        data, found = self._map, list[_Record]()
        for opcode, start, end in self._records(data, len(MAGIC), len(data)):
            if opcode == _MESSAGE_INDEX and found:
                found[-1].channels += (_id_of(data[start : start + 2]),)
                found[-1].indexes_end = end
            elif opcode == _DATA_END:
                self.data_whole = True
                break
            else:
                found.append(_Record(opcode, start, end, end))
        if not self.cut and not self.data_whole:
            self._damage("its messages have no end")
        return found

    def _candidates(
        self, keep: set[int], trust_index: bool, spans: Collection[range] = ()
    ) -> list[_Record]:
        """The records of the data section that may bear on the channels to keep."""
        # Chunks are skipped only if the summary describes every channel, and if its counts can
        # prove that nothing was missed.
        described = all(c.schema_id in (0, *self.schemas) for c in self.channels.values())
        if not (trust_index and self._counts is not None and described):
            return self._data_records
        found = [
            record
            for record in self._data_records
            if record.opcode != _CHUNK
            or not record.channels
            or not keep.isdisjoint(record.channels)
        ]
        return [record for record in found if self._overlaps(record, spans)] if spans else found

    def _overlaps(self, record: _Record, spans: Collection[range]) -> bool:
        if record.opcode != _CHUNK:
            return True
        first, last = struct.unpack_from("<QQ", self._map, record.start)
        return any(last >= span.start and first < span.stop for span in spans)

    def _earliest_stamps(self, keep: set[int]) -> list[int]:
        """For each record that `_candidates` gives, a time before which it holds no message."""
        places: dict[int, int] = {Opcode.CHUNK: 0, Opcode.MESSAGE: 6}
        return [
            stamp_at(self._map, each.start + places[each.opcode])[0]
            if each.opcode in places
            else 2**64
            for each in self._candidates(keep, trust_index=True)
        ]

    def _check_chunks(self, keep: set[int]) -> int:
        """Note any damage that checksums show, and return the size of the records unpacked."""
        sizes = [0]

        def add_size(chunk: _Record) -> None:
            sizes.append(len(self._unpack(chunk)))

        for record in self._candidates(keep, trust_index=True):
            if record.opcode == _CHUNK:
                self._guarded(f"byte {record.start - 9}", add_size, record)
            else:
                sizes.append(record.end - record.start)
        return sum(sizes)

    def indexed_chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        """The chunks that survive, in a file whose channels stand outside them, as ours do.

        A chunk's messages are parsed only if it has a wanted channel or no sound index.
        """
        seen: Counter[int] = Counter()
        for record in self._data_records:
            try:
                if record.opcode == _CHUNK:
                    yield self._indexed_chunk(record, wanted, seen)
                elif record.end - record.start <= MAX_CHUNK_BYTES:
                    self._note(record.opcode, self._map[record.start : record.end])
            except _MALFORMED as error:
                self._damage(f"at byte {record.start - 9}, {error or 'a record ends early'}")
        self._check_counts(seen, self.channels)

    def _indexed_chunk(self, record: _Record, wanted: Wanted, seen: Counter[int]) -> Chunk:
        whole, messages = self._body(record), list[Raw]()
        body = unpack(whole)
        spans = self._records(self._map, record.end, record.indexes_end)
        indexes = [self._map[start - 9 : end] for _, start, end in spans]
        listed = listed_counts(whole, body, indexes)
        sound = bool(listed) and listed.keys() <= self.channels.keys()
        if not sound or any(wanted(self.channels[key]) for key in listed):
            self._parse(bytes(body), lambda _: True, set(self.channels), messages)
        seen.update(listed if sound else map(channel_of, messages))
        if not sound:
            return Chunk(None, [], 0, messages)
        return Chunk(whole, indexes, stamp_at(whole, 8)[0], messages)

    def _read(self, record: _Record, wanted: Wanted, keep: set[int], found: list[Raw]) -> None:
        if record.opcode == _CHUNK:
            body = bytes(self._unpack(record))
        elif record.end - record.start > MAX_CHUNK_BYTES or record.opcode == Opcode.ATTACHMENT:
            return
        else:
            body = self._map[record.start - 9 : record.end]
        self._parse(body, wanted, keep, found)

    def _parse(self, body: bytes, wanted: Wanted, keep: set[int], found: list[Raw]) -> None:
        if uniform := uniform_messages(body, keep):
            found += uniform
            return
        offset, size = 0, len(body)
        while offset < size:
            opcode, length = record_head(body, offset)
            start, offset = offset + 9, offset + 9 + length
            if offset > size:
                raise ValueError("a record overruns its chunk")
            if opcode == 5:
                channel, sequence, log_time = message_head(body, start)
                if channel in keep:
                    found.append((channel, sequence, log_time, body[start + 22 : offset]))
                elif channel not in self.channels:
                    self._damage("a message has no channel")
            elif (new := self._note(opcode, body[start:offset])) and wanted(new):
                keep.add(new.id)

    def _body(self, record: _Record) -> bytes:
        if record.end - record.start > MAX_CHUNK_BYTES:
            raise ValueError(f"a chunk is over {MAX_CHUNK_BYTES >> 20} MiB")
        return self._map[record.start : record.end]

    def _unpack(self, chunk: _Record) -> bytes | memoryview:
        return unpack(self._body(chunk))

    def _note(self, opcode: int, body: bytes) -> records.Channel | None:
        """Take in a record that describes the file; return it if it is a channel."""
        if opcode == Opcode.CHANNEL and (known := self.channels.get(_id_of(body))):
            return known
        if opcode == Opcode.SCHEMA and _id_of(body) in self.schemas:
            return None
        stream = ReadDataStream(io.BytesIO(body))
        if opcode == Opcode.HEADER:
            header = records.Header.read(stream)
            self.profile, self.library = header.profile, header.library
        elif opcode == Opcode.METADATA:
            record = records.Metadata.read(stream)
            self.metadata[record.name] = record.metadata
        elif opcode == Opcode.SCHEMA:
            schema = records.Schema.read(stream)
            self.schemas.setdefault(schema.id, schema)
        elif opcode == Opcode.STATISTICS:
            statistics = records.Statistics.read(stream)
            if sum(statistics.channel_message_counts.values()) == statistics.message_count:
                self._counts = statistics.channel_message_counts
        elif opcode == Opcode.CHANNEL:
            channel = records.Channel.read(stream)
            return self.channels.setdefault(channel.id, channel)
        return None

    def _read_summary(self) -> None:
        footer = len(self._map) - len(MAGIC) - _FOOTER.size
        opcode, length, summary, _, crc = _FOOTER.unpack_from(self._map, footer)
        if (opcode, length) != (Opcode.FOOTER, 20) or summary > footer:
            raise ValueError("the footer is unreadable")
        if crc and crc32(self._map[summary or footer : footer + _FOOTER.size - 4]) != crc:
            raise ValueError("it fails its checksum")
        for opcode, start, end in self._records(self._map, summary or footer, footer):
            if opcode != Opcode.CHUNK_INDEX:
                self._note(opcode, self._map[start:end])
        if self._counts is not None and not self._counts.keys() <= self.channels.keys():
            self._counts = None

    @staticmethod
    def _records(data: mmap.mmap, offset: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Each whole record's opcode, and where its body starts and ends."""
        while offset + 9 <= end:
            opcode, length = record_head(data, offset)
            start, offset = offset + 9, offset + 9 + length
            # Opcode 0 is the run of zeros that a power cut can leave at the end of a file.
            if offset > end or opcode == 0:
                return
            yield opcode, start, offset

    def _guarded(self, where: str, step: Callable[..., object], *arguments: Any) -> None:
        try:
            step(*arguments)
        except _MALFORMED as error:
            self._damage(f"at {where}, {error or 'a record ends early'}")

    def _damage(self, problem: str) -> None:
        self.corrupt = self.corrupt or problem


def _id_of(record: bytes) -> int:
    return int.from_bytes(record[:2], "little")


def _open(path: Path) -> mmap.mmap:
    try:
        if path.is_fifo():
            raise InputError(f"cannot read {path}: it is a pipe; save the recording to a file")
        with path.open("rb") as file:
            start = file.read(len(MAGIC))
            if not start:
                raise InputError(f"{path} is empty; nothing was recorded in it")
            if not MAGIC.startswith(start):
                raise InputError(f"{path} is not an MCAP file; give a trial's .mcap")
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
