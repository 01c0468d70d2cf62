"""What a ROS 2 CameraInfo says of a lens, and how to take its distortion out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xebench_adapters.cameras.v4l2 import opencv

FISHEYE = "equidistant"
_COEFFICIENTS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), FISHEYE: (4,)}
"""By each model that can be undone, the counts of coefficients that it comes with."""


class Lens(NamedTuple):
    """The lens behind a camera's images. One that bends nothing has no `model`."""

    size: tuple[int, int]
    """Width and height in pixels."""
    intrinsics: tuple[float, ...]
    """fx, fy, cx and cy."""
    model: str | None = None
    coefficients: tuple[float, ...] = ()

    @classmethod
    def of(cls, info: Any, rectified: bool) -> "Lens":
        """A CameraInfo gives K and D for raw images, and P for rectified ones."""
        size, k, p = (info.width, info.height), info.k, info.p
        raw = (k[0], k[4], k[2], k[5])
        if rectified:
            return cls(size, (p[0], p[5], p[2], p[6]) if p[0] > 0 else raw)
        if not any(info.d) and info.distortion_model != FISHEYE:
            return cls(size, raw)
        return cls(size, raw, info.distortion_model or "unnamed", tuple(info.d))

    def projection(self) -> Callable[[list[float]], Sequence[float]] | None:
        """From a point of the camera's frame to its pixel. None if the model is not known."""
        counts = _COEFFICIENTS.get(self.model or "", ())
        if len(self.coefficients) not in counts or not np.isfinite(self.coefficients).all():
            return None
        cv2, (fx, fy, cx, cy) = opencv(), self.intrinsics
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)
        project = (cv2.fisheye if self.model == FISHEYE else cv2).projectPoints
        camera = np.zeros(3), np.zeros(3), matrix, np.array(self.coefficients, np.float64)
        return lambda point: project(np.array([[point]]), *camera)[0].ravel().tolist()
