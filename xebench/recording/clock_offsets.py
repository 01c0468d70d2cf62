"""The measured offsets in a session file, of which every recording carries a copy."""

from typing import Annotated, Any, Literal

import msgspec

MAX_DELAY_MS = 10_000

Kind = Literal["reference", "sensor_delay", "contact_offset"]
Milliseconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_DELAY_MS)]


class Measured(msgspec.Struct, frozen=True, kw_only=True):
    """What `calibrate clock` found out about a channel's offset."""

    kind: Kind
    """A contact offset includes key travel, so nothing is corrected with it."""
    signal: str = ""
    """What showed the contacts."""
    bound_ms: Milliseconds = 0.0
    """The 95% bound on the offset. For the reference, the most that its own delay can be."""
    clock_error_ms: float | None = None
    """The 95% bound of the clock fit. None for a channel that only the host stamps."""
    drift_ppm: float | None = None
    contacts: int = 0
    missed: int = 0
    extra: int = 0
    outliers: int = 0


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    """The recording that a calibration was computed from."""

    origin: str | None = None
    recording: str = ""
    sha256: str = ""
    hardware: dict[str, Any] = {}
    """The devices, where the rig itself named them."""
    left_out: list[str] = []
    """The channels that were skipped, or that had nothing to sense."""
    xebench_version: str = ""


class Offsets(msgspec.Struct, kw_only=True):
    """The part of a session file's `sync` that corrects times."""

    offset_ms_by_channel: dict[str, float | None] = {}
    """How much later than the reference a channel stamps the same moment."""
    residual_ms_by_channel: dict[str, float | None] = {}
    measured_by_channel: dict[str, Measured] = {}
    measured_from: Provenance = Provenance()

    def __post_init__(self) -> None:
        for channel in self.measured_by_channel:
            for key in ("offset_ms_by_channel", "residual_ms_by_channel"):
                if (ms := getattr(self, key).get(channel)) is None or not abs(ms) <= MAX_DELAY_MS:
                    raise ValueError(f"`{key}` needs a time within {MAX_DELAY_MS} ms for {channel}")
