"""Walks any MCAP file, whole or not, and says exactly what is missing.

Stock readers trust the lengths in a file and report a cut as a record of impossible size.
"""

import io
import mmap
import struct
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import lz4.frame
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from typing_extensions import Self
from zlib_ng.zlib_ng import crc32

from xebench.errors import InputError
from xebench.recording.writer import MAGIC

MAX_CHUNK_BYTES = 256 << 20

_FOOTER = struct.Struct("<BQQQI")
_record_head = struct.Struct("<BQ").unpack_from
_message_head = struct.Struct("<HIQ").unpack_from
_stamp_at = struct.Struct("<Q").unpack_from
_chunk_head = struct.Struct("<QII").unpack_from
_MALFORMED = (
    ValueError,
    OverflowError,
    RuntimeError,
    struct.error,
    McapError,
    zstandard.ZstdError,
)

Raw = tuple[int, int, int, bytes]
"""A channel id, the sequence number, the log time and the payload."""
Wanted = Callable[[records.Channel], bool]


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
        self, wanted: Wanted, trust_index: bool = True, span: range | None = None
    ) -> Iterator[Raw]:
        """The messages of the wanted channels that survive, in file order.

        With `span`, a whole file's chunks that lie outside those stamps are not unpacked.
        """
        return chain.from_iterable(self.walk_records(wanted, trust_index, span))

    def walk_records(
        self, wanted: Wanted, trust_index: bool = True, span: range | None = None
    ) -> Iterator[list[Raw]]:
        """Like `walk`, with a list for each record that `_candidates` gives."""
        keep = {key for key, channel in self.channels.items() if wanted(channel)}
        seen: Counter[int] = Counter()
        for opcode, start, end in self._candidates(keep, trust_index, span):
            found: list[Raw] = []
            self._guarded(f"byte {start - 9}", self._read, opcode, start, end, wanted, keep, found)
            if len(keep) == 1:
                seen[next(iter(keep))] += len(found)
            else:
                seen.update(map(itemgetter(0), found))
            yield found
        counts = None if span else self._counts
        if counts is not None and any(seen[key] != counts.get(key, 0) for key in keep):
            self._damage("its messages do not match its summary")

    def _candidates(
        self, keep: set[int], trust_index: bool, span: range | None = None
    ) -> Iterator[tuple[int, int, int]]:
        """The records of the data section that may bear on the channels to keep."""
        # Chunks are skipped only if the summary describes every channel, and if its counts can
        # prove that nothing was missed.
        described = all(c.schema_id in (0, *self.schemas) for c in self.channels.values())
        skipping = trust_index and self._counts is not None and described
        for opcode, start, end in self._records(self._map, len(MAGIC), len(self._map)):
            if opcode == Opcode.DATA_END:
                self.data_whole = True
                break
            if opcode == Opcode.MESSAGE_INDEX:
                continue
            if opcode == Opcode.CHUNK and skipping:
                first, last = struct.unpack_from("<QQ", self._map, start)
                if (span and (last < span.start or first >= span.stop)) or self._skippable(
                    end, keep
                ):
                    continue
            yield opcode, start, end
        if not self.cut and not self.data_whole:
            self._damage("its messages have no end")

    def _earliest_stamps(self, keep: set[int]) -> list[int]:
        """For each record that `_candidates` gives, a time before which it holds no message."""
        places: dict[int, int] = {Opcode.CHUNK: 0, Opcode.MESSAGE: 6}
        return [
            _stamp_at(self._map, start + places[opcode])[0] if opcode in places else 2**64
            for opcode, start, _ in self._candidates(keep, trust_index=True)
        ]

    def _check_chunks(self, keep: set[int]) -> int:
        """Note any damage that checksums show, and return the size of the records unpacked."""
        sizes = [0]
        for opcode, start, end in self._candidates(keep, trust_index=True):
            if opcode == Opcode.CHUNK:
                unpack = partial(self._unpack, start, end)
                self._guarded(f"byte {start - 9}", lambda u=unpack: sizes.append(len(u())))
            else:
                sizes.append(end - start)
        return sum(sizes)

    def indexed_chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        """The chunks that survive, in a file whose channels stand outside them, as ours do.

        A chunk's messages are parsed only if it has a wanted channel or no sound index.
        """
        found = self._records(self._map, len(MAGIC), len(self._map))
        following = next(found, None)
        while following and following[0] != Opcode.DATA_END:
            (opcode, start, end), indexes = following, []
            while (following := next(found, None)) and following[0] == Opcode.MESSAGE_INDEX:
                indexes.append(self._map[following[1] - 9 : following[2]])
            try:
                if opcode == Opcode.CHUNK:
                    yield self._indexed_chunk(start, end, indexes if following else [], wanted)
                elif end - start <= MAX_CHUNK_BYTES:
                    self._note(opcode, self._map[start:end])
            except _MALFORMED as error:
                self._damage(f"at byte {start - 9}, {error or 'a record ends early'}")
        self.data_whole = following is not None
        if not self.cut and not self.data_whole:
            self._damage("its messages have no end")

    def _indexed_chunk(self, start: int, end: int, indexes: list[bytes], wanted: Wanted) -> Chunk:
        body, messages = self._unpack(start, end), list[Raw]()
        listed = _listed_channels(body, indexes)
        sound = bool(listed) and listed <= self.channels.keys()
        if not sound or any(wanted(self.channels[key]) for key in listed):
            self._parse(body, lambda _: True, set(self.channels), messages)
        last_ns = _stamp_at(self._map, start + 8)[0]
        return Chunk(self._map[start:end] if sound else None, indexes, last_ns, messages)

    def _skippable(self, offset: int, keep: set[int]) -> bool:
        """Whether the indexes after a chunk list channels, and none that is wanted."""
        data, listed = self._map, False
        while offset + 11 < len(data) and data[offset] == Opcode.MESSAGE_INDEX:
            _, length, channel = struct.unpack_from("<BQH", data, offset)
            if channel in keep:
                return False
            offset += 9 + length
            listed = True
        return listed

    def _read(
        self, opcode: int, start: int, end: int, wanted: Wanted, keep: set[int], found: list[Raw]
    ) -> None:
        if opcode == Opcode.CHUNK:
            body = self._unpack(start, end)
        elif end - start > MAX_CHUNK_BYTES or opcode == Opcode.ATTACHMENT:
            return
        else:
            body = self._map[start - 9 : end]
        self._parse(body, wanted, keep, found)

    def _parse(self, body: bytes, wanted: Wanted, keep: set[int], found: list[Raw]) -> None:
        if uniform := _uniform_messages(body, keep):
            found += uniform
            return
        offset, size = 0, len(body)
        while offset < size:
            opcode, length = _record_head(body, offset)
            start, offset = offset + 9, offset + 9 + length
            if offset > size:
                raise ValueError("a record overruns its chunk")
            if opcode == 5:
                channel, sequence, log_time = _message_head(body, start)
                if channel in keep:
                    found.append((channel, sequence, log_time, body[start + 22 : offset]))
                elif channel not in self.channels:
                    self._damage("a message has no channel")
            elif (new := self._note(opcode, body[start:offset])) and wanted(new):
                keep.add(new.id)

    def _unpack(self, start: int, end: int) -> bytes:
        size, crc, name_length = _chunk_head(self._map, start + 16)
        if max(size, end - start, name_length) > MAX_CHUNK_BYTES:
            raise ValueError(f"a chunk is over {MAX_CHUNK_BYTES >> 20} MiB")
        name = self._map[start + 32 : start + 32 + name_length]
        body: bytes = self._map[start + 40 + name_length : end]
        if name == b"lz4":
            body = lz4.frame.LZ4FrameDecompressor().decompress(body, max_length=size)
        elif name == b"zstd":
            body = (
                zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(size)
            )
        elif name:
            raise ValueError("unknown compression")
        if len(body) != size or (crc and crc32(body) != crc):
            raise ValueError("a chunk fails its checksum")
        return body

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
            opcode, length = _record_head(data, offset)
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


def _listed_channels(body: bytes, indexes: list[bytes]) -> set[int]:
    """The channels of a chunk's message indexes, or none unless those span the chunk exactly."""
    channels, offset = set(), 0
    with suppress(struct.error):
        for index in indexes:
            channel, length, _, first = struct.unpack_from("<HIQQ", index, 9)
            last = _stamp_at(index, len(index) - 8)[0]
            if (first, length + 15, channel) != (
                offset,
                len(index),
                _message_head(body, first + 9)[0],
            ):
                return set()
            channels.add(channel)
            offset = min(last, len(body)) + 9 + _record_head(body, min(last, len(body)))[1]
    return channels if offset == len(body) else set()


def _uniform_messages(body: bytes, keep: set[int]) -> list[Raw] | None:
    """A chunk's messages, if all are of one kept channel and one length, as a stream's are."""
    if len(body) < 31 or body[0] != Opcode.MESSAGE or _message_head(body, 9)[0] not in keep:
        return None
    step = 9 + _record_head(body)[1]
    count, rest = divmod(len(body), step)
    if rest or step < 31 or any(body[i::step] != body[i : i + 1] * count for i in range(11)):
        return None
    return list(struct.iter_unpack(f"<9xHIQ8x{step - 31}s", body))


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
