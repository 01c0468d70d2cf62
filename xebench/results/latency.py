"""Latency from command to key, less the delay with which the key is reported."""

import math
import statistics
from collections.abc import Iterable
from typing import Any

import msgspec

from xebench.recording.reader import Recording
from xebench.sensors import KEY_READERS
from xebench.tasks.scorer import Scorer
from xebench.tasks.task import FINGERS

RAW = "per_finger_latency_s"


class Corrected(msgspec.Struct, frozen=True):
    """One finger's latency in one trial. The uncertainties are 95% bounds."""

    latency_s: float
    uncertainty_s: float
    calibration_uncertainty_s: float
    """The part that all trials share, so that averaging does not shrink it."""


class FingerLatency(msgspec.Struct, frozen=True):
    """Means over the valid trials in which the finger reached its key."""

    count: int
    raw_s: float
    corrected_s: float | None = None
    uncertainty_s: float | None = None
    """How far the correction may be off. It is not the spread between trials."""


def corrected_latency(recording: Recording, scorer: Scorer) -> dict[str, Corrected]:
    """By finger. Empty unless the session file has a measured sensor delay for the keys."""
    latencies = scorer.finger_latencies()
    if not (latencies and recording.run.get("format") and recording.run.get("session_metadata")):
        return {}
    from xebench.recording.align import TAGS, Timeline, channel_rows
    from xebench.recording.arrays import STAMPS, topic_arrays

    timeline = Timeline(recording)
    measured = timeline.offsets.measured_by_channel
    by_stamp = {}
    for topic in scorer.topics & set(KEY_READERS):
        arrays = topic_arrays(recording, topic, TAGS)
        stamps, aligned = arrays[STAMPS], timeline.stamps(topic, arrays)
        for channel, rows in channel_rows(topic, arrays):
            for stamp, aligned_ns in zip(
                stamps[rows].tolist(), aligned[rows].tolist(), strict=True
            ):
                by_stamp[stamp] = channel, aligned_ns
    reference_ms = sum(found.bound_ms for found in measured.values() if found.kind == "reference")
    corrected = {}
    for finger, raw_s, contact_ns in latencies:
        if contact_ns not in by_stamp:
            continue
        channel, aligned_ns = by_stamp[contact_ns]
        if channel in timeline.delays_ns:
            # No key is reported before it is pressed, so a delay below zero is the reference's.
            early_ns = max(-timeline.delays_ns[channel], 0)
            shared_ms = measured[channel].bound_ms + max(reference_ms, early_ns / 1e6)
            scatter_ms = 2 * (timeline.offsets.residual_ms_by_channel[channel] or 0)
            corrected[finger] = Corrected(
                raw_s - (contact_ns - aligned_ns + early_ns) / 1e9,
                math.hypot(shared_ms, scatter_ms) / 1e3,
                shared_ms / 1e3,
            )
    return corrected


def latency_by_finger(
    trials: Iterable[tuple[dict[str, Any], dict[str, Corrected]]],
) -> dict[str, FingerLatency]:
    """Sum up the valid trials, each given as its metrics and its corrected latencies."""
    known = [(m[RAW], corrected) for m, corrected in trials if isinstance(m.get(RAW), dict)]
    summary = {}
    for finger in FINGERS:
        raw = [seconds for found, _ in known if (seconds := found.get(finger)) is not None]
        fixed = [corrected[finger] for _, corrected in known if finger in corrected]
        if raw and len(fixed) == len(raw):
            shared = max(one.calibration_uncertainty_s for one in fixed)
            scatter = max(max(one.uncertainty_s for one in fixed) ** 2 - shared**2, 0)
            summary[finger] = FingerLatency(
                len(raw),
                statistics.fmean(raw),
                statistics.fmean(one.latency_s for one in fixed),
                math.sqrt(shared**2 + scatter / len(raw)),
            )
        elif raw:
            summary[finger] = FingerLatency(len(raw), statistics.fmean(raw))
    return summary
