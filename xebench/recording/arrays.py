"""One topic of a recording as numpy arrays."""

from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

import numpy as np

from xebench.errors import InputError
from xebench.recording.chunks import Raw, channel_of, payload_of, place_of, stamp_of
from xebench.recording.columns import Column, decode_columns
from xebench.recording.reader import Recording

STAMPS = "timestamp_ns"

_BATCH_BYTES = 2 << 20


def topic_arrays(
    recording: Recording, topic: str, fields: Collection[str] | None = None
) -> dict[str, Column]:
    """`timestamp_ns` and each field that holds numbers or a text, a row an event, in stamp order.

    A number that an event lacks is NaN, and a text is empty. A topic with no events gives only an
    empty `timestamp_ns`. With `fields`, the others take no memory.
    """
    batches = recording.batches({topic}, _BATCH_BYTES)
    arrays = _arrays(recording, topic, batches, recording.count({topic}), fields)
    recording.require_whole()
    return arrays


def topic_slices(
    recording: Recording, topic: str, fields: Collection[str]
) -> Iterator[dict[str, Column]]:
    """The same arrays, a thousand rows at a time, so that memory does not grow with a trial."""
    for batch in recording.in_order({topic}):
        yield _arrays(recording, topic, [batch], len(batch), fields)


def _arrays(
    recording: Recording,
    topic: str,
    batches: Iterable[list[Raw]],
    count: int,
    fields: Collection[str] | None,
) -> dict[str, Column]:
    stamps, places = np.empty(count, np.int64), np.empty(count, np.int64)
    table, filled = _Table(count), 0
    for batch in batches:
        for channel, run in groupby(batch, channel_of):
            raws: list[Raw] = list(run)
            start, filled = filled, filled + len(raws)
            if filled <= count and (codec := recording.codec_of(channel)):
                stamps[start:filled] = np.fromiter(map(stamp_of, raws), np.uint64, len(raws))
                places[start:filled] = np.fromiter(map(place_of, raws), np.int64, len(raws))
                for rows, columns in decode_columns(topic, codec, [*map(payload_of, raws)], fields):
                    table.put(rows + start, columns)
    if filled != count:
        recording.require_whole()
        raise InputError(f"{recording.path} is damaged; `xebench recover` writes what survives")
    arrays = {STAMPS: stamps} | table.finish() | {STAMPS: stamps}
    sort_rows(arrays, np.lexsort((places, stamps)))
    return arrays


def sort_rows(arrays: dict[str, Column], order: Column) -> None:
    if (np.diff(order) < 0).any():
        for name in arrays:
            arrays[name] = arrays[name][order]


class _Table:
    """Columns of a known length, filled in any order, and widened where events disagree."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._columns: dict[str, Column] = {}
        self._present: dict[str, Column] = {}
        self._irregular: set[str] = set()

    def put(self, rows: Column, columns: dict[str, Column]) -> None:
        whole = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) > 0).all()
        where = slice(rows[0], rows[-1] + 1) if whole else rows
        for name, values in columns.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((self._count, *values.shape[1:]), values.dtype)
                self._present[name] = np.zeros(self._count, bool)
            column = self._columns[name]
            if column.ndim != values.ndim or (column.dtype.kind == "U") != (
                values.dtype.kind == "U"
            ):
                self._irregular.add(name)
                continue
            shape = tuple(map(max, column.shape[1:], values.shape[1:]))
            column, values = _padded(column, shape), _padded(values, shape)
            column = column.astype(np.result_type(column, values), copy=False)
            column[where] = values
            self._columns[name], self._present[name][where] = column, True

    def finish(self) -> dict[str, Column]:
        """The columns, less any field that is a list in some events and not in others."""
        for name, present in self._present.items():
            if self._columns[name].dtype.kind != "U" and not present.all():
                self._columns[name] = self._columns[name].astype(np.float64, copy=False)
                self._columns[name][~present] = np.nan
        return {name: c for name, c in self._columns.items() if name not in self._irregular}


def _padded(column: Column, shape: tuple[int, ...]) -> Column:
    if column.shape[1:] == shape:
        return column
    widths = [(0, 0), *((0, to - size) for size, to in zip(column.shape[1:], shape, strict=True))]
    return np.pad(column.astype(np.float64), widths, constant_values=np.nan)
