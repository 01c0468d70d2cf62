"""A session file's `sync`, computed from a recording of contacts."""

import shlex
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
import numpy as np

from xebench.calibration import offsets
from xebench.calibration.channels import SIGNALS, Channel, Channels
from xebench.calibration.offsets import Estimate, Pairs
from xebench.calibration.strokes import Stroke, find_strokes, press_starts, speeds_differ
from xebench.errors import Halt, InputError, UnknownName
from xebench.recording.align import declared_counters, declared_devices
from xebench.recording.clock_offsets import Kind, Measured, Provenance
from xebench.recording.clocks import channel_name, shared_topics
from xebench.recording.reader import Recording
from xebench.results.session import Alignment, Sync
from xebench.sensors import SENSORS
from xebench.topics import HAND_COMMAND, HAND_STATE, HEALTH

FEWEST_CONTACTS = 6
MAX_RESIDUAL_MS = {"sensor_delay": 10.0, "contact_offset": 20.0}
"""A contact offset scatters more, as key travel varies from tap to tap."""
METHODS = {
    "sensor_delay": "taps at several speeds against joint positions, travel extrapolated away",
    "contact_offset": "paired contacts, key travel included",
}
IN_AIR = "closed_in_air"
"""Set in the metadata where the hand had no key to tap, so that its fingertips met nothing."""

_SIGNAL_OF_ROLE: dict[str | None, str | None] = {sensor.role: sensor.signal for sensor in SENSORS}
_LEVEL_SIGNALS = {sensor.signal for sensor in SENSORS if sensor.levels}


class _Health(msgspec.Struct):
    device: str | None = None
    round_trip_ms: float | None = None


class _Paired(NamedTuple):
    pairs: Pairs
    estimate: Estimate
    missed: int
    extra: int


def measure(
    recording: Recording, skip: Collection[str] = (), max_residual_ms: float | None = None
) -> Sync:
    """Halt names the channel that stands in the way."""
    channels = _read_channels(recording, skip)
    strokes = _strokes(recording, channels)
    kind: Kind = "sensor_delay" if speeds_differ(strokes) else "contact_offset"
    if (
        kind == "contact_offset"
        and HAND_STATE in channels
        and not _has_current(channels[HAND_STATE])
    ):
        del channels[HAND_STATE]
    if len(channels) < 2:
        found = f"only {next(iter(channels))}" if channels else "no channel"
        raise Halt(
            f"{found} can see a contact, and two are needed; "
            "add a touch sensor or camera, or let the hand tap at several speeds"
        )
    if kind == "sensor_delay":
        reference, contacts, signal = HAND_STATE, len(strokes), "joint position"
    else:
        reference = min(channels, key=lambda name: SIGNALS.index(channels[name].signal))
        contacts, signal = len(channels[reference].onsets()[0]), channels[reference].signal
    _require_contacts(reference, contacts, "")
    sync = Sync(reference_channel=reference, method=METHODS[kind])
    sync.measured_from = Provenance(left_out=sorted(channels.skipped))
    base = channels.pop(reference)
    clock = _clock(base)
    own_delay_ms = (clock.get("clock_error_ms") or 0) + _round_trip_ms(recording, reference)
    sync.offset_ms_by_channel[reference] = sync.residual_ms_by_channel[reference] = 0.0
    sync.measured_by_channel[reference] = Measured(
        kind="reference",
        signal=signal,
        bound_ms=_ms(own_delay_ms / 1e3),
        contacts=contacts,
        **clock,
    )
    for name, channel in sorted(channels.items()):
        if kind == "sensor_delay":
            paired = _against_strokes(name, channel, strokes)
        else:
            paired = _against_onsets(name, channel, reference, base)
        sampling_ms = 1e3 * max(channel.period_s, base.period_s * (kind != "sensor_delay")) / 2
        limit_ms = max_residual_ms or max(MAX_RESIDUAL_MS[kind], sampling_ms)
        _require_fit(f"{name} against {reference}", paired.estimate, limit_ms)
        _enter(sync, name, kind, channel, paired)
    return sync


def _read_channels(recording: Recording, skip: Collection[str]) -> Channels:
    channels = Channels(skip)
    devices = declared_devices(recording)
    shared = shared_topics(devices.values())
    for name, device in devices.items():
        if (signal := _SIGNAL_OF_ROLE.get(device.role)) and device.topics:
            topic = device.topics[0]
            channels.open(channel_name(topic, name if topic in shared else None), signal)
    try:
        channels.add(message.event() for message in recording.stream())
    except InputError as error:
        raise InputError(f"{recording.path}: {error}") from None
    for name in set(skip) - channels.skipped:
        raise UnknownName("channel", name, [*channels, *channels.skipped])
    if recording.run.get(IN_AIR):
        for name in [n for n, channel in channels.items() if channel.signal in _LEVEL_SIGNALS]:
            if len(channels[name].onsets()[0]) < FEWEST_CONTACTS:
                channels.skipped.add(name)
                del channels[name]
    for name, counter in declared_counters(recording).items():
        if name in channels:
            channels[name].align(counter)
    return channels


def _strokes(recording: Recording, channels: Channels) -> list[Stroke]:
    if HAND_STATE not in channels or "position" not in channels[HAND_STATE].series:
        return []
    times, joints = channels[HAND_STATE].readings("position")
    starts = press_starts(recording.events({HAND_COMMAND}))
    return find_strokes(starts, times, joints) if len(times) else []


def _has_current(hand: Channel) -> bool:
    efforts = hand.readings("effort")[1] if "effort" in hand.series else np.empty(0)
    return bool((efforts != efforts[:1]).any())


def _against_strokes(name: str, channel: Channel, strokes: list[Stroke]) -> _Paired:
    onsets, bounces = channel.onsets()
    pairs = offsets.pair_with_strokes(strokes, onsets)
    _require_contacts(name, len(pairs), f" of the hand's {len(strokes)}")
    seen = {strokes[number].finger for number, _ in pairs}
    missed = sum(stroke.finger in seen for stroke in strokes) - len(pairs)
    estimate = offsets.sensor_delay(strokes, pairs, channel.period_s)
    return _Paired(pairs, estimate, missed, len(onsets) - len(pairs) + bounces)


def _against_onsets(name: str, channel: Channel, reference: str, base: Channel) -> _Paired:
    (onsets, bounces), (anchors, _) = channel.onsets(), base.onsets()
    period = float(np.hypot(channel.period_s, base.period_s))
    pairs = offsets.pair_with_onsets(anchors, onsets, period)
    _require_contacts(name, len(pairs), f" of the {len(anchors)} on {reference}")
    if 2 * len(pairs) <= min(len(anchors), len(onsets)):
        raise Halt(f"most contacts on {name} fit none on {reference}; check it, or skip it")
    estimate = offsets.contact_offset(anchors, pairs, period)
    return _Paired(pairs, estimate, len(anchors) - len(pairs), len(onsets) - len(pairs) + bounces)


def _require_contacts(name: str, count: int, of: str) -> None:
    if count < FEWEST_CONTACTS:
        raise Halt(
            f"{name} saw {count or 'no'} contacts{of}, and {FEWEST_CONTACTS} are needed; "
            f"tap again where it can sense them, or leave it out with --skip {shlex.quote(name)}"
        )


def _require_fit(what: str, estimate: Estimate, limit_ms: float) -> None:
    if (residual_ms := estimate.residual * 1e3) > limit_ms:
        raise Halt(
            f"{what} has a residual of {residual_ms:.1f} ms, over the limit of {limit_ms:.3g} ms; "
            "steady the fixture, close other programs and tap again"
        )
    if estimate.bound * 1e3 > 2 * limit_ms:
        raise Halt(
            f"{what} is uncertain by {estimate.bound * 1e3:.0f} ms; "
            "it must see both fast and slow taps, so tap again"
        )


def _enter(sync: Sync, name: str, kind: Kind, channel: Channel, paired: _Paired) -> None:
    estimate = paired.estimate
    sync.offset_ms_by_channel[name] = _ms(estimate.offset)
    sync.residual_ms_by_channel[name] = _ms(estimate.residual)
    numbers = [number for number, _ in paired.pairs]
    sync.alignment[name] = Alignment(numbers, [_ms(error) for error in estimate.errors])
    sync.measured_by_channel[name] = Measured(
        kind=kind,
        signal=channel.signal,
        bound_ms=_ms(estimate.bound),
        contacts=len(numbers),
        missed=paired.missed,
        extra=paired.extra,
        outliers=estimate.outliers,
        **_clock(channel),
    )


def _clock(channel: Channel) -> dict[str, Any]:
    if not channel.segments:
        return {}
    longest = max(channel.segments, key=lambda segment: segment.count)
    worst_ms = max(segment.bound_ms for segment in channel.segments)
    return {"clock_error_ms": _ms(worst_ms / 1e3), "drift_ppm": round(longest.drift_ppm, 1)}


def _round_trip_ms(recording: Recording, channel: str) -> float:
    """A polled reading is taken somewhere within the round trip that ends with its stamp."""
    devices = declared_devices(recording).items()
    names = [name for name, device in devices if channel in device.topics]
    reports = [message.fields(_Health) for message in recording.stream({HEALTH})]
    return max((one.round_trip_ms or 0 for one in reports if one.device in names), default=0)


def _ms(seconds: float) -> float:
    return round(float(seconds) * 1e3, 3) + 0.0
