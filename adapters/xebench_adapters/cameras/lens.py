"""Takes a lens's distortion out of its images, so that a pinhole's four numbers describe them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xebench_adapters.cameras.v4l2 import opencv

GRID = 65
"""The lens is asked about this many points each way. Its bending is smooth between them."""


class Undistortion:
    """Resamples images into those of a pinhole camera with the same fx, fy, cx and cy.

    `project` gives the pixel at which the real lens shows a point of the camera's frame.
    """

    def __init__(
        self,
        size: tuple[int, int],
        intrinsics: Sequence[float],
        project: Callable[[list[float]], Sequence[float]],
    ) -> None:
        self._cv2 = opencv()
        (width, height), (fx, fy, cx, cy) = size, intrinsics
        xs = (np.linspace(0, width - 1, GRID) - cx) / fx
        ys = (np.linspace(0, height - 1, GRID) - cy) / fy
        seen = np.array([[project([x, y, 1.0]) for x in xs] for y in ys], np.float32)
        places = (np.linspace(0, GRID - 1, count, dtype=np.float32) for count in size)
        self._sources = self._cv2.remap(seen, *np.meshgrid(*places), self._cv2.INTER_LINEAR)

    def depth(self, image: NDArray[Any]) -> Any:
        """No depths are blended, and what the camera did not see has no reading."""
        return self._cv2.remap(image, self._sources, None, self._cv2.INTER_NEAREST)

    def colour(self, image: NDArray[Any]) -> Any:
        cv2 = self._cv2
        return cv2.remap(
            image, self._sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
