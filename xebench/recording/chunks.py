"""The bytes of one MCAP chunk: its checksum, its compression and its message indexes.

Each function takes the body of a chunk record, and raises ValueError or struct.error for damage.
"""

import struct
from contextlib import suppress
from operator import itemgetter

import lz4.frame
import zstandard
from mcap.opcode import Opcode
from zlib_ng.zlib_ng import crc32

MAX_CHUNK_BYTES = 256 << 20

Raw = tuple[int, int, int, bytes]
"""A channel id, the sequence number, the log time and the payload."""
channel_of, place_of, stamp_of, payload_of = map(itemgetter, range(4))

record_head = struct.Struct("<BQ").unpack_from
message_head = struct.Struct("<HIQ").unpack_from
stamp_at = struct.Struct("<Q").unpack_from
_chunk_head = struct.Struct("<QQQII").unpack_from
_INDEX_HEAD_BYTES = 15


def unpack(chunk: bytes) -> bytes | memoryview:
    """The records that a chunk holds, once their checksum is known to be right."""
    _, _, size, crc, name_length = _chunk_head(chunk)
    if size > MAX_CHUNK_BYTES:
        raise ValueError(f"a chunk is over {MAX_CHUNK_BYTES >> 20} MiB")
    name = chunk[32 : 32 + name_length]
    body: bytes | memoryview = memoryview(chunk)[40 + name_length :]
    if name == b"lz4":
        frame = lz4.frame.LZ4FrameDecompressor()
        body = frame.decompress(body, max_length=size + 1)
        if not frame.eof:
            raise ValueError("a chunk's compressed data has no end")
    elif name == b"zstd":
        body = zstandard.ZstdDecompressor().stream_reader(body, read_across_frames=True).read(size)
    elif name:
        raise ValueError("unknown compression")
    if len(body) != size or (crc and crc32(body) != crc):
        raise ValueError("a chunk fails its checksum")
    return body


def listed_counts(chunk: bytes, body: bytes | memoryview, indexes: list[bytes]) -> dict[int, int]:
    """By channel, how many messages a chunk's indexes list. `body` is what `unpack` gave.

    No checksum covers the indexes or the chunk's head, so it is empty unless all three agree.
    """
    counts, offset, stamps = {}, 0, list[int]()
    first_ns, last_ns, _, _, name_length = _chunk_head(chunk)
    with suppress(struct.error, OverflowError):
        for index in indexes:
            channel, length, _, first = struct.unpack_from("<HIQQ", index, 9)
            stated = first, length + _INDEX_HEAD_BYTES, channel
            if stated != (offset, len(index), message_head(body, first + 9)[0]):
                return {}
            pairs = struct.unpack_from(f"<{length // 8}Q", index, _INDEX_HEAD_BYTES)
            stamps += pairs[::2]
            counts[channel], last = length // 16, min(pairs[-1], len(body))
            offset = last + 9 + record_head(body, last)[1]
    size = stamp_at(chunk, 32 + name_length)[0] + 40 + name_length
    found = min(stamps, default=None), max(stamps, default=None), len(chunk), len(body)
    return counts if found == (first_ns, last_ns, size, offset) else {}


def uniform_messages(body: bytes, keep: set[int]) -> list[Raw] | None:
    """A chunk's messages, if all are of one kept channel and one length, as a stream's are."""
    if len(body) < 31 or body[0] != Opcode.MESSAGE or message_head(body, 9)[0] not in keep:
        return None
    step = 9 + record_head(body)[1]
    count, rest = divmod(len(body), step)
    if rest or step < 31 or count < 32:
        return None
    if any(body[i::step] != body[i : i + 1] * count for i in range(11)):
        return None
    return list(struct.iter_unpack(f"<9xHIQ8x{step - 31}s", body))
