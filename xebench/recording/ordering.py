"""Puts a stream of nearly sorted messages in order, holding only a little of it at a time."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from xebench.recording.chunks import Raw, stamp_of

FEW, _BATCH = 100, 1000
"""Messages are sorted and decoded together in batches between these sizes."""


def sorted_batches(
    parts: Iterable[tuple[list[Raw], int]], order: Callable[[Raw], Any]
) -> Iterator[list[Raw]]:
    """Sort by `order`, which starts with the stamp. Each part comes with a time in ns before
    which no later part has a message."""
    waiting: list[Raw] = []
    sort_at = FEW
    for found, before_ns in parts:
        waiting += found
        if len(waiting) >= sort_at:
            waiting.sort(key=order)
            ready = bisect_left(waiting, before_ns, key=stamp_of)
            yield from _batches(waiting[:ready])
            del waiting[:ready]
            sort_at = max(2 * len(waiting), FEW)
    yield from _batches(sorted(waiting, key=order))


def _batches(messages: list[Raw]) -> Iterator[list[Raw]]:
    return (messages[start : start + _BATCH] for start in range(0, len(messages), _BATCH))
