"""Protobuf encoders, built from a message's descriptor.

The generated classes turn every number into a Python float on the way in. A packed
`repeated double` is an array's own bytes, so writing the fields directly is several times faster.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from operator import countOf
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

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


def _doubles(field: int) -> Encoder:
    packers: dict[int, tuple[bytes, Callable[..., bytes]]] = {}

    def encode(value: Any) -> bytes | None:
        if type(value) is list or type(value) is tuple:
            if countOf(map(type, value), float) != (count := len(value)):
                return None
            is_array = False
        elif getattr(value, "ndim", 0) == 1 and value.dtype.kind == "f":
            count, is_array = len(value), True
        else:
            return None
        if count not in packers:
            if not count:
                return None
            packers[count] = prefix(field, 8 * count), struct.Struct(f"<{count}d").pack
        head, pack = packers[count]
        if not is_array:
            return head + pack(*value)
        raw: bytes = value.tobytes()
        native = len(raw) == 8 * count and value.dtype.isnative
        return head + (raw if native else pack(*value))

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
