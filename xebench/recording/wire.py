"""Protobuf encoders, built from a message's descriptor.

The generated classes turn every number into a Python float on the way in. A packed
`repeated double` is an array's own bytes, so writing the fields directly is several times faster.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf.descriptor import FieldDescriptor

from xebench.files import plain

Encoder = Callable[[Any], bytes | None]
"""Gives a field's bytes, or None for a value that the field would not give back unchanged."""


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


@lru_cache(maxsize=4096)
def prefix(field: int, length: int) -> bytes:
    """What comes before a length-delimited value."""
    return varint(field << 3 | 2) + varint(length)


_msgpack = msgspec.msgpack.Encoder(enc_hook=plain).encode


def _doubles(field: int) -> Encoder:
    layouts: dict[int, tuple[bytes, Callable[..., bytes], slice, bytes]] = {}
    float64 = None

    def encode(value: Any) -> bytes | None:
        nonlocal float64
        if type(value) is not list and type(value) is not tuple:
            if getattr(value, "ndim", 0) != 1:
                return None
            if value.dtype is float64 and (layout := layouts.get(len(value))):
                return layout[0] + value.tobytes()  # type: ignore[no-any-return]
            if value.dtype == "<f8":
                float64 = value.dtype  # kept this way, so that numpy need not be imported
            value = value.tolist()
        if not value:
            return None
        head, pack, tags, float_tags = layouts.get(len(value)) or add_layout(len(value))
        try:
            # The quickest test that every item is a float: msgpack gives each a tag and 8 bytes.
            return head + pack(*value) if _msgpack(value)[tags] == float_tags else None
        except (OverflowError, struct.error):
            return None

    def add_layout(count: int) -> tuple[bytes, Callable[..., bytes], slice, bytes]:
        tags = slice(len(floats := _msgpack([0.0] * count)) - 9 * count, None, 9)
        pack = struct.Struct(f"<{count}d").pack
        return layouts.setdefault(count, (prefix(field, 8 * count), pack, tags, floats[tags]))

    return encode


def _string(field: int) -> Encoder:
    def encode(value: Any) -> bytes | None:
        if type(value) is not str or not value.isascii():
            return None
        return prefix(field, len(value)) + value.encode()

    return encode


def _strings(field: int) -> Encoder:
    one = _string(field)

    def encode(value: Any) -> bytes | None:
        if type(value) is not list or not value:
            return None
        parts = [part for item in value if (part := one(item))]
        return b"".join(parts) if len(parts) == len(value) else None

    return encode


def _bytes(field: int) -> Encoder:
    return lambda value: prefix(field, len(value)) + value if type(value) is bytes else None


def _bool(field: int) -> Encoder:
    false, true = (varint(field << 3) + bit for bit in (b"\0", b"\1"))
    return lambda value: true if value is True else false if value is False else None


def _int64(field: int) -> Encoder:
    tag = varint(field << 3)
    return lambda value: tag + varint(value) if type(value) is int and 0 <= value < 2**63 else None


def _fixed32(field: int) -> Encoder:
    tag, pack = varint(field << 3 | 5), struct.Struct("<I").pack
    return lambda value: tag + pack(value) if type(value) is int and 0 <= value < 2**32 else None


def _double(field: int) -> Encoder:
    tag, pack = varint(field << 3 | 1), struct.Struct("<d").pack
    return lambda value: tag + pack(value) if isinstance(value, float) else None


_SINGLE = {
    FieldDescriptor.TYPE_STRING: _string,
    FieldDescriptor.TYPE_BYTES: _bytes,
    FieldDescriptor.TYPE_BOOL: _bool,
    FieldDescriptor.TYPE_INT64: _int64,
    FieldDescriptor.TYPE_FIXED32: _fixed32,
    FieldDescriptor.TYPE_DOUBLE: _double,
}
_REPEATED = {FieldDescriptor.TYPE_DOUBLE: _doubles, FieldDescriptor.TYPE_STRING: _strings}


def field_encoder(field: FieldDescriptor) -> Encoder:
    return (_SINGLE if field.has_presence else _REPEATED)[field.type](field.number)


def timestamp(field: int, nanoseconds: int) -> bytes:
    """A google.protobuf.Timestamp field."""
    seconds, nanos = divmod(nanoseconds, 1_000_000_000)
    body = b"\x08" + varint(seconds) + b"\x10" + varint(nanos)
    return prefix(field, len(body)) + body
