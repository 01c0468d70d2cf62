"""The camera events that the tray scorer reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xebench.models import Event
from xebench.topics import CAMERA_PREFIX

MILLIMETRE = 0.001
DISTORTION = "distortion"
"""The field of a depth event that names a lens's distortion which is still in the image."""


def depth_topic(camera: str) -> str:
    return f"{CAMERA_PREFIX}{camera}/depth"


def colour_topic(camera: str) -> str:
    return f"{CAMERA_PREFIX}{camera}/color"


def depth_cameras(events: Sequence[Event]) -> list[str]:
    """The names of the cameras that sent depth."""
    names = {event.topic.removeprefix(CAMERA_PREFIX).removesuffix("/depth") for event in events}
    return sorted(name for name in names if any(e.topic == depth_topic(name) for e in events))


def depth_event(
    camera: str,
    stamp_ns: int,
    depth: NDArray[Any],
    intrinsics: Sequence[float],
    scale: float = MILLIMETRE,
) -> Event:
    """`depth` is along the optical axis: floats in m, or a camera's integers in units of `scale`.

    Zero means no reading. `intrinsics` are fx, fy, cx and cy, with pixel centres at integers.
    """
    if depth.dtype.kind == "f":
        units = np.rint(depth / scale)
        depth = np.where((units > 0) & (units < 2**16), units, 0)
    data = _raw(depth.astype("<u2", copy=False), "16UC1")
    data |= {"depth_scale": scale, "intrinsics": [float(value) for value in intrinsics]}
    return Event(depth_topic(camera), stamp_ns, data)


def distortion_problem(depth: dict[str, Any]) -> str | None:
    """Why a depth event's data is no pinhole's, so that no tray can be measured in it."""
    if DISTORTION not in depth:
        return None
    return (
        f"xebench cannot undo the distortion of the tray camera's lens ({depth[DISTORTION]}); "
        "give it rectified images"
    )


def colour_event(camera: str, stamp_ns: int, rgb: NDArray[np.uint8]) -> Event:
    """An image whose pixels are those of the depth image that follows it."""
    return Event(colour_topic(camera), stamp_ns, _raw(rgb, "rgb8"))


def _raw(image: NDArray[Any], encoding: str) -> dict[str, Any]:
    height, width = image.shape[:2]
    size = {"width": width, "height": height, "step": image.nbytes // height}
    return size | {"encoding": encoding, "data": image.tobytes()}
