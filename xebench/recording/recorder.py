"""Streams a trial to disk from a thread, so that the loop never waits on the disk."""

import os
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from typing_extensions import Self

from xebench.errors import Halt, describe
from xebench.files import replacing, sync
from xebench.recording.message import Message
from xebench.recording.writer import Writer
from xebench.topics import MARKER_PREFIX

FLUSH_S = 0.15
MAX_BACKLOG_BYTES = 256 << 20
"""Past this much unwritten data, other topics are dropped. Evidence is, past twice as much."""

_WAKE_BYTES = 1 << 20
_OVERHEAD_BYTES = 128


class Recorder:
    """Records to a new file. `evidence` names the topics that the verdict depends on."""

    def __init__(
        self, path: Path, metadata: Mapping[str, Any], evidence: Collection[str] = ()
    ) -> None:
        self.path = path
        self.dropped: Counter[str] = Counter()
        self.behind = False
        """False while there is surely room, so that `drops` need not be asked."""
        self._evidence = evidence
        self._waiting: list[Message] = []
        self._taken_bytes = self._written_bytes = 0
        self._wake_at_bytes = _WAKE_BYTES
        self._error: Exception | None = None
        self._closing = False
        self._wake = threading.Event()
        try:
            self._file = path.open("xb")
        except OSError as error:
            raise self._halt(error) from None
        self._thread = threading.Thread(target=self._stream, args=(dict(metadata),), daemon=True)
        self._thread.start()

    def drops(self, message: Message) -> bool:
        """Whether there is no room for a message, which is then counted as dropped."""
        backlog = self._taken_bytes - self._written_bytes
        if full := backlog > MAX_BACKLOG_BYTES and self._must_drop(message, backlog):
            self.dropped[message.topic] += 1
        return full

    def add(self, message: Message) -> None:
        self._waiting.append(message)
        self._taken_bytes = taken = self._taken_bytes + len(message.payload) + _OVERHEAD_BYTES
        if taken > self._wake_at_bytes:
            self._wake_at_bytes = taken + _WAKE_BYTES
            self.behind = self._wake_at_bytes - self._written_bytes > MAX_BACKLOG_BYTES
            self._wake.set()

    def _must_drop(self, message: Message, backlog: int) -> bool:
        if message.topic not in self._evidence:
            return True
        return backlog > 2 * MAX_BACKLOG_BYTES and not message.topic.startswith(MARKER_PREFIX)

    @property
    def failed(self) -> bool:
        """Whether a write has failed, as on a full disk."""
        return self._error is not None

    def check(self) -> None:
        if self._error:
            raise self._halt(self._error)

    def close(self) -> None:
        """Finish and sync the file."""
        self._closing = True
        self._wake.set()
        self._thread.join()
        self.check()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _stream(self, metadata: dict[str, Any]) -> None:
        try:
            with self._file as file:
                writer = Writer(file, metadata)
                while True:
                    self._wake.clear()
                    last, taken = self._closing, self._taken_bytes
                    batch = self._waiting[:]
                    del self._waiting[: len(batch)]
                    writer.write(batch)
                    file.flush()
                    self._written_bytes = taken
                    del batch
                    if last:
                        break
                    self._wake.wait(FLUSH_S)
                writer.finish()
                file.flush()
                os.fsync(file.fileno())
            sync(self.path.parent)
        except Exception as error:
            self._error = error

    def _halt(self, error: Exception) -> Halt:
        return Halt(f"cannot write {self.path}: {describe(error)}")


@contextmanager
def writing(path: Path, metadata: Mapping[str, Any]) -> Iterator[Writer]:
    """Give a writer for a new file, which appears only when it is complete."""
    with replacing(path) as scratch, scratch.open("xb") as file:
        writer = Writer(file, metadata)
        yield writer
        writer.finish()


def write_recording(path: Path, metadata: Mapping[str, Any], messages: Iterable[Message]) -> None:
    """Write a whole file at once."""
    with writing(path, metadata) as writer:
        for batch in batched(messages):
            writer.write(batch)


def batched(messages: Iterable[Message]) -> Iterator[list[Message]]:
    rest = iter(messages)
    while batch := list(islice(rest, 500)):
        yield batch
