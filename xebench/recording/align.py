"""The corrected timeline of a recording: clock fits applied and sensor delays taken off.

It is worked out from the file alone, and the file is never changed.
"""

from collections.abc import Collection, Iterator, Mapping

import msgspec
import numpy as np

from xebench.files import convert
from xebench.recording.arrays import STAMPS, sort_rows, topic_arrays
from xebench.recording.chunks import Raw, stamp_of
from xebench.recording.clock_fit import Counter, fit_clock
from xebench.recording.clock_offsets import Offsets
from xebench.recording.clocks import channel_name, shared_topics
from xebench.recording.columns import Column
from xebench.recording.ordering import sorted_batches
from xebench.recording.reader import Recording
from xebench.topics import CLOCK

TAGS = ("device", "ticks")
"""The fields of an event that name its device and give that device's own counter."""


class _Session(msgspec.Struct):
    sync: Offsets = msgspec.field(default_factory=Offsets)


class Described(msgspec.Struct):
    """A device, as the run's metadata has it."""

    role: str | None = None
    topics: tuple[str, ...] = ()
    ticks: Counter | None = None


class _Body(msgspec.Struct):
    devices: dict[str, Described] = {}


class _Run(msgspec.Struct):
    origin: str | None = None
    session_metadata: _Session | None = None
    body: _Body | None = None


class _Declared(Counter, frozen=True, kw_only=True):
    channel: str


def declared_devices(recording: Recording) -> dict[str, Described]:
    return (convert(recording.run, _Run, str(recording.path)).body or _Body()).devices


def declared_counters(recording: Recording) -> dict[str, Counter]:
    """By channel. The rig's description serves a trial that was cut before its fits were stored."""
    devices = declared_devices(recording)
    shared = shared_topics(devices.values())
    found = {
        channel_name(topic, name if topic in shared else None): device.ticks
        for name, device in devices.items()
        for topic in device.topics
        if device.ticks
    }
    stored = [message.fields(_Declared) for message in recording.stream({CLOCK})]
    return found | {clock.channel: clock for clock in stored}


class Timeline:
    """The corrections that apply to one recording."""

    def __init__(self, recording: Recording) -> None:
        run = convert(recording.run, _Run, str(recording.path))
        self.offsets = (run.session_metadata or _Session()).sync
        same_bench = self.offsets.measured_from.origin in (None, run.origin)
        self.delays_ns = {
            channel: round((self.offsets.offset_ms_by_channel[channel] or 0) * 1e6)
            for channel, measured in self.offsets.measured_by_channel.items()
            if measured.kind == "sensor_delay" and same_bench
        }
        self._counters = declared_counters(recording)
        self.topics = {name.partition("#")[0] for name in (*self.delays_ns, *self._counters)}
        """Those whose stamps it may correct."""

    def stamps(self, topic: str, arrays: Mapping[str, Column]) -> Column:
        """The corrected stamp of each row of a whole topic's arrays, which include `TAGS`."""
        corrected: Column = arrays[STAMPS].copy()
        ticks, counted = _ticks(arrays)
        for channel, rows in channel_rows(topic, arrays):
            if counter := self._counters.get(channel):
                own = rows & counted
                corrected[own] = fit_clock(corrected[own], ticks[own], counter).stamps_ns
            corrected[rows] -= self.delays_ns.get(channel, 0)
        return corrected


def channel_rows(topic: str, arrays: Mapping[str, Column]) -> Iterator[tuple[str, Column]]:
    """Each channel of a topic's arrays, with the mask of its rows."""
    devices = arrays.get("device")
    if devices is None or devices.dtype.kind != "U":
        yield topic, np.ones(len(arrays[STAMPS]), bool)
        return
    for device in np.unique(devices).tolist():
        yield channel_name(topic, device or None), devices == device


def _ticks(arrays: Mapping[str, Column]) -> tuple[Column, Column]:
    """The ticks as integers, and the mask of the rows that have them."""
    ticks, count = arrays.get("ticks"), len(arrays[STAMPS])
    if ticks is None or ticks.ndim != 1 or ticks.dtype.kind not in "if":
        return np.zeros(count, np.int64), np.zeros(count, bool)
    if ticks.dtype.kind == "i":
        return ticks, np.ones(count, bool)
    counted = (ticks == np.floor(ticks)) & (np.abs(ticks) < 2**63)  # a column with gaps is floats
    return np.where(counted, ticks, 0).astype(np.int64), counted


def aligned_arrays(recording: Recording, topic: str) -> dict[str, Column]:
    """Like `topic_arrays`, with corrected stamps and in their order."""
    arrays = topic_arrays(recording, topic)
    arrays[STAMPS] = Timeline(recording).stamps(topic, arrays)
    sort_rows(arrays, np.argsort(arrays[STAMPS], kind="stable"))
    return arrays


class AlignedOrder:
    """Gives a recording's messages with corrected stamps, in their order.

    It keeps only the corrected stamps, so the messages themselves can stream.
    """

    def __init__(self, recording: Recording, topics: Collection[str] | None) -> None:
        self._recording, self._topics = recording, topics
        self._corrected: dict[str, Column] = {}
        self._most_earlier_ns = 0
        timeline = Timeline(recording)
        for topic in timeline.topics if topics is None else timeline.topics & set(topics):
            arrays = topic_arrays(recording, topic, TAGS)
            self._corrected[topic] = corrected = timeline.stamps(topic, arrays)
            earlier_ns = arrays[STAMPS] - corrected
            self._most_earlier_ns = int(earlier_ns.max(initial=self._most_earlier_ns))

    def batches(self) -> Iterator[list[Raw]]:
        return sorted_batches(self._restamped(), stamp_of)

    def _restamped(self) -> Iterator[tuple[list[Raw], int]]:
        by_topic = {topic: iter(stamps.data) for topic, stamps in self._corrected.items()}
        channels = self._recording.channels.items()
        stamps = {key: by_topic[c.topic] for key, c in channels if c.topic in by_topic}
        for batch in self._recording.in_order(self._topics):
            restamped = [
                (key, place, next(stamps[key]) if key in stamps else stamp, payload)
                for key, place, stamp, payload in batch
            ]
            yield restamped, stamp_of(batch[-1]) - self._most_earlier_ns
