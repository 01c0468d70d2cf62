"""Protobuf encoders, built from a message's descriptor.

The generated classes turn every number into a Python float on the way in. A packed
`repeated double` is an array's own bytes, so writing the fields directly is several times faster.
"""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor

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


def _nothing(value: Any) -> None:
    return None


def doubles_encoder(field: int, like: Any) -> Encoder:
    """An encoder of a `repeated double` for values of the type and length of `like`."""
    kind: Any = type(like)
    if kind in (list, tuple):
        return _float_list(field, kind, len(like)) if like else _nothing
    if getattr(like, "ndim", 0) != 1 or not len(like):
        return _nothing
    if like.dtype == "<f8":
        return _float64_array(field, kind, like.dtype, like.shape)
    as_list = _float_list(field, list, len(like))
    return lambda value: as_list(value.tolist()) if type(value) is kind else None


@lru_cache(maxsize=256)
def _float_list(field: int, kind: Any, count: int) -> Encoder:
    # The quickest test that every item is a float: msgpack gives each a tag and 8 bytes.
    tags = slice(len(floats := _msgpack([0.0] * count)) - 9 * count, None, 9)
    head, pack, float_tags = (
        prefix(field, 8 * count),
        struct.Struct(f"<{count}d").pack,
        floats[tags],
    )

    def encode(value: Any) -> bytes | None:
        try:
            if type(value) is kind and _msgpack(value)[tags] == float_tags:
                return head + pack(*value)
        except (OverflowError, struct.error):
            pass
        return None

    return encode


@lru_cache(maxsize=256)
def _float64_array(field: int, kind: Any, dtype: Any, shape: tuple[int]) -> Encoder:
    head = prefix(field, 8 * shape[0])

    def encode(value: Any) -> bytes | None:
        if type(value) is kind and value.dtype == dtype and value.shape == shape:
            return head + value.tobytes()  # type: ignore[no-any-return]
        return None

    return encode


def _string(field: int) -> Encoder:
    known: dict[str, bytes] = {}
    """Streams repeat a few short texts, such as the names of fingers."""

    def encode(value: Any) -> bytes | None:
        if type(value) is not str:
            return None
        if (encoded := known.get(value)) is None and value.isascii():
            encoded = prefix(field, len(value)) + value.encode()
            if len(known) < 256 and len(value) < 64:
                known[value] = encoded
        return encoded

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


def field_encoder(field: FieldDescriptor) -> Encoder:
    """A list of doubles has none until `doubles_encoder` has seen a value."""
    if field.has_presence:
        return _SINGLE[field.type](field.number)
    return _nothing if field.type == field.TYPE_DOUBLE else _strings(field.number)


def timestamp(field: int, nanoseconds: int) -> bytes:
    """A google.protobuf.Timestamp field."""
    seconds, nanos = divmod(nanoseconds, 1_000_000_000)
    body = b"\x08" + varint(seconds) + b"\x10" + varint(nanos)
    return prefix(field, len(body)) + body


class NumberSpan(NamedTuple):
    """Where a field's number, or its list of doubles, lies in a payload."""

    name: str
    start: int
    end: int
    is_varint: bool


def number_spans(payload: bytes, message: Descriptor) -> Iterator[NumberSpan]:
    """Those of a payload that protobuf has already parsed. A repeated field is given only if it
    stands in one piece, as our encoders and protobuf's own write it."""
    spans: list[NumberSpan] = []
    offset = 0
    while offset < len(payload):
        tag, start = read_varint(payload, offset)
        field, kind = message.fields_by_number.get(tag >> 3), tag & 7
        if kind == 0:
            offset = read_varint(payload, start)[1]
        elif kind == 2:
            length, start = read_varint(payload, start)
            offset = start + length
        else:
            offset = start + (8 if kind == 1 else 4)
        if field and (kind == 0 or field.type == FieldDescriptor.TYPE_DOUBLE):
            spans.append(NumberSpan(field.name, start, offset, kind == 0))
    names = [span.name for span in spans]
    return (span for span in spans if names.count(span.name) == 1)


def read_varint(payload: bytes, offset: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    number = shift = 0
    while True:
        byte, offset = payload[offset], offset + 1
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return number, offset
