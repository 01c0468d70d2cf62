"""Many messages decoded at once, into numpy columns or into events.

A stream's payloads differ only in their numbers. So those of one length are laid out as the rows
of a matrix, and each field is a slice of it.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xebench.recording import codecs, wire
from xebench.recording.chunks import Raw
from xebench.recording.message import Message

Column = NDArray[Any]

_FEWEST_ALIKE = 8
"""Fewer payloads of one layout than this are quicker to decode one by one."""
_MOST_MISSES = 4


class _Group(NamedTuple):
    """Payloads that differ only in their numeric fields."""

    rows: Column
    first: dict[str, Any]
    """The data of the first of them."""
    numbers: dict[str, Column]


def decode_columns(
    topic: str, codec: str, payloads: Sequence[bytes], fields: Collection[str] | None = None
) -> Iterator[tuple[Column, dict[str, Column]]]:
    """The payloads' numbers and texts: which rows, and by field a column for those rows.

    With `fields`, the others are left out.
    """
    groups, others = _groups(topic, codec, payloads)
    for rows, first, numbers in groups:
        columns = {}
        for name, value in _only(fields, first):
            if name in numbers:
                columns[name] = numbers[name]
            elif (array := _array(value)) is not None:
                columns[name] = np.broadcast_to(array, (len(rows), *array.shape))
        yield rows, columns
    alike: defaultdict[tuple[str, type, int], dict[int, Any]] = defaultdict(dict)
    for row in others:
        for name, value in _only(fields, Message(topic, 0, codec, payloads[row]).event().data):
            alike[name, type(value), len(value) if type(value) is list else 0][row] = value
    for (name, kind, _), values in alike.items():
        for places, column in _convertible(values, kind):
            yield np.array(places), {name: column}


def _convertible(values: dict[int, Any], kind: type) -> Iterator[tuple[list[int], Column]]:
    """Values of one type and length, by row, as columns. Those that fit none are left out."""
    if kind is str:
        yield list(values), np.array(list(values.values()))
    elif kind in (list, int, float, bool):
        if (column := _array(list(values.values()))) is not None:
            yield list(values), column
        elif len(values) > 1:  # one odd value must not cost the others their place
            for row, value in values.items():
                yield from _convertible({row: value}, kind)


def _only(fields: Collection[str] | None, data: dict[str, Any]) -> Iterable[tuple[str, Any]]:
    return data.items() if fields is None else [(key, data[key]) for key in fields if key in data]


def decode_data(topic: str, codec: str, messages: Sequence[Raw]) -> Iterator[dict[str, Any]]:
    """The data that `Message.event` gives for each message.

    Each is made only when it is asked for, which spares the garbage collector and the cache.
    """
    payloads = [message[3] for message in messages]
    groups, others = _groups(topic, codec, payloads)
    sources: list[Iterator[dict[str, Any]]] = []
    source_of_row = np.empty(len(payloads), np.intp)
    for rows, first, numbers in groups:
        if any(isinstance(v, list | dict) for name, v in first.items() if name not in numbers):
            others += rows.tolist()  # each event must have its own
        else:
            source_of_row[rows] = len(sources)
            sources.append(_with_numbers(first, numbers))
    source_of_row[others] = len(sources)
    sources.append(
        Message(topic, messages[row][2], codec, payloads[row]).event().data
        for row in sorted(others)
    )
    return map(next, map(sources.__getitem__, source_of_row.tolist()))


def _with_numbers(first: dict[str, Any], numbers: dict[str, Column]) -> Iterator[dict[str, Any]]:
    """Copies of `first`, each with the next row of these columns."""
    values = [
        (name, iter(column.tolist()) if column.ndim == 1 else _lists(column))
        for name, column in numbers.items()
    ]
    while True:
        data = first.copy()
        for name, rows in values:
            data[name] = next(rows)
        yield data


def _lists(column: Column) -> Iterator[list[float]]:
    return map(list, struct.iter_unpack(f"<{column.shape[1]}d", column.tobytes()))


def _groups(topic: str, codec: str, payloads: Sequence[bytes]) -> tuple[list[_Group], list[int]]:
    """The groups of payloads that are alike, and the rows that are in none."""
    found = codecs.BY_NAME[codec]
    if not isinstance(found, codecs.ProtobufCodec) or found.is_image or found is codecs.OTHER:
        return [], list(range(len(payloads)))
    lengths = np.fromiter(map(len, payloads), np.intp, len(payloads))
    groups, others = [], []
    for length in set(lengths.tolist()):
        rows = np.flatnonzero(lengths == length)
        chosen = payloads if len(rows) == len(payloads) else [payloads[r] for r in rows.tolist()]
        matrix = np.frombuffer(b"".join(chosen), np.uint8).reshape(len(rows), length)
        misses = 0
        while len(rows) >= _FEWEST_ALIKE and misses < _MOST_MISSES:
            payload = payloads[rows[0]]
            first = Message(topic, 0, codec, payload).event().data
            spans = [s for s in wire.number_spans(payload, found.descriptor) if s.name in first]
            alike = _like_the_first(matrix, spans)
            same = matrix if alike.all() else matrix[alike]
            numbers = {span.name: _numbers(same, span, type(first[span.name])) for span in spans}
            groups.append(_Group(rows[alike], first, numbers))
            misses += len(same) < _FEWEST_ALIKE
            rows, matrix = rows[~alike], matrix[~alike]
        others += rows.tolist()
    return groups, others


def _like_the_first(matrix: Column, spans: list[wire.NumberSpan]) -> Column:
    """Which rows equal the first but for the bits that hold these numbers."""
    fixed = np.full(matrix.shape[1], 0xFF, np.uint8)
    for span in spans:
        fixed[span.start : span.end] = 0x80 if span.is_varint else 0
    places = np.flatnonzero(fixed)
    differing = (matrix[:, places] ^ matrix[0, places]) & fixed[places]
    return np.asarray(~differing.any(axis=1))


def _numbers(matrix: Column, span: wire.NumberSpan, kind: type) -> Column:
    block = matrix[:, span.start : span.end]
    if span.is_varint:
        digits = (block & 0x7F).astype(np.int64) << 7 * np.arange(block.shape[1])
        return np.asarray(digits.sum(axis=1), kind)
    return block.view("<f8") if kind is list else block.view("<f8")[:, 0]


def _array(value: Any) -> Column | None:
    """A number, a text or a regular list of numbers as an array, and anything else as None."""
    if isinstance(value, bytes | dict):
        return None
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    usable = array.dtype.kind in "bif" or isinstance(value, str)
    return array if usable and array.size else None
