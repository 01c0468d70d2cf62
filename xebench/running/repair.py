"""Makes a whole file from what survives of a cut or damaged one."""

from pathlib import Path
from typing import Any

from xebench.endings import EndCause
from xebench.errors import InputError
from xebench.models import Event
from xebench.recording.message import Encoding, Message, encode
from xebench.recording.reader import Recording
from xebench.recording.recorder import batched, writing
from xebench.recording.writer import LIBRARY, MAGIC, Writer
from xebench.running.trial_log import start_marker
from xebench.tasks import Task
from xebench.tasks.score_file import find_start, judge_file, task_of_trial
from xebench.tasks.scorer import Scorer
from xebench.topics import END, FAULT, INVALID, TRIAL

DAMAGED = "recording_damaged"


def recover(source: Path, target: Path, task: str | Task | None = None) -> int:
    """Copy what survives to a new file, and return how many events that is.

    A success is kept only if the trial's end survives, since a lost extra key would undo it.
    """
    if target.exists():
        raise InputError(f"{target} exists; name a new file with --output")
    with Recording(source) as recording:
        start = find_start(recording)
        if start.t0_ns is None:
            raise InputError(f"nothing can be recovered from {source}, since its start is lost")
        found = task_of_trial(recording, start, task)
        metadata = {"trial_id": source.stem} | recording.run
        metadata |= {"task": found.id, "t0_ns": start.t0_ns}
        return _Salvage(recording, found, metadata).write(target)


def repair(path: Path, task: Task, metadata: dict[str, Any], excuse: str | None = None) -> None:
    """Close, in place, the file of a trial that was killed, or stand in for one that is gone.

    `metadata` fills in what it lacks. With an `excuse`, an unsettled trial is invalid for that.
    """
    metadata = metadata | {"t0_ns": 0}
    if not path.exists() or path.stat().st_size < len(MAGIC):
        _Salvage(None, task, metadata, excuse, killed=True).write(path)
        return
    with Recording(path) as recording:
        if recording.cut or recording.corrupt:
            metadata |= recording.run
            _Salvage(recording, task, metadata, excuse, killed=True).write(path)


class _Salvage:
    """The surviving messages, then the markers that say what the loss means for the verdict."""

    def __init__(
        self,
        recording: Recording | None,
        task: Task,
        metadata: dict[str, Any],
        excuse: str | None = None,
        killed: bool = False,
    ) -> None:
        self._encoding: Encoding = "protobuf"
        self._started, self._last_ns = False, metadata["t0_ns"]
        self._recording = recording
        self._metadata = metadata
        self._scorer: Scorer = task.scorer(task, metadata["t0_ns"])
        self._excuse, self._killed = excuse, killed

    def write(self, path: Path) -> int:
        """Returns how many events survived."""
        recording = self._recording
        with writing(path, self._metadata) as writer:
            if recording and recording.library == LIBRARY:
                self._copy_chunks(recording, writer)
            elif recording:
                for batch in batched(m for _, m in recording.surviving(trust_index=False)):
                    self._judge(batch)
                    writer.write(batch)
            survivors = writer.count
            writer.write([encode(marker, self._encoding) for marker in self._markers()])
        return survivors

    def _copy_chunks(self, recording: Recording, writer: Writer) -> None:
        """Only the chunks that the verdict depends on have to be parsed."""
        judged = self._scorer.evidence | {TRIAL}

        same_ids = True

        def can_copy() -> bool:
            """Give the writer the file's channels so far, since a copied chunk keeps its ids."""
            nonlocal same_ids
            while same_ids and (key := writer.channel_count + 1) <= len(recording.channels):
                if same_ids := key in recording.channels and bool(recording.codec_of(key)):
                    writer.add_channel(recording.channels[key].topic, str(recording.codec_of(key)))
            return same_ids

        for chunk in recording.indexed_chunks(lambda c: c.topic in judged or not can_copy()):
            messages = [
                Message(recording.channels[key].topic, stamp, codec, payload)
                for key, _, stamp, payload in chunk.messages
                if (codec := recording.codec_of(key))
            ]
            self._judge(messages)
            self._last_ns = max(self._last_ns, min(chunk.last_ns, 2**63 - 1))
            if can_copy() and chunk.record:
                writer.copy_chunk(chunk.record, chunk.indexes)
            else:
                writer.write(messages)

    def _judge(self, messages: list[Message]) -> None:
        for message in messages:
            self._started |= message.topic == TRIAL
            try:  # noqa: SIM105 (`suppress` would cost more than the scorer)
                self._scorer.feed(message)
            except InputError:
                pass
        if messages:
            self._encoding = "json" if messages[-1].codec.startswith("json") else "protobuf"
            self._last_ns = max(self._last_ns, *(message.timestamp_ns for message in messages))

    def _markers(self) -> list[Event]:
        recording = self._recording
        markers = [] if self._started else [start_marker(self._metadata)]
        complete = self._scorer.end_cause is not None or bool(recording and recording.data_whole)
        if recording and recording.corrupt and self._evidence_is_whole(recording):
            markers.append(Event(FAULT, self._last_ns, {"reason": DAMAGED}))
        elif reason := self._invalid_reason(complete):
            markers.append(Event(INVALID, self._last_ns, {"reason": reason}))
        if not complete:
            markers.append(Event(END, self._last_ns, {"cause": EndCause.INTERRUPTED.value}))
        return markers

    def _evidence_is_whole(self, recording: Recording) -> bool:
        """Whether the damage has spared all that scoring reads, so that the verdict stands."""
        try:
            return judge_file(recording.path, self._scorer.task).outcome() == self._scorer.outcome()
        except InputError:
            return False

    def _invalid_reason(self, complete: bool) -> str | None:
        """A loss casts doubt on a success, but a kill never excuses a failure."""
        scorer = self._scorer
        success = scorer.outcome().state == "success" and not scorer.failed
        if self._recording and self._recording.corrupt and (success or not self._killed):
            return DAMAGED
        if complete or scorer.failed:
            return None
        if success:
            return None if self._killed else EndCause.INTERRUPTED.value
        return self._excuse
