"""Depth images of a MuJoCo scene, by casting a ray through each pixel."""

import mujoco
import numpy as np

from xebench.rig.devices import Vector
from xebench.tray.view import rays
from xebench_adapters.sim.tabletop.camera import TO_WORLD, CameraSettings

Window = tuple[int, int, int, int]
"""The left, top, right and bottom of a part of an image, in pixels."""

_NEAREST = 1e-6
"""What is at or behind the camera counts as this far in front of it, in m."""


class DepthImager:
    """Keeps a depth image up to date. Most rays meet only the fixed bench, and are cast once."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, lens: CameraSettings, eye: Vector
    ) -> None:
        self._model, self._data, self._eye = model, data, eye
        v, u = np.ogrid[: lens.height, : lens.width]
        self._rays = (rays(lens.intrinsics, u, v) @ TO_WORLD.T).reshape(-1, 3)
        self._focal, self._centre = np.reshape(lens.intrinsics, (2, 2))
        self._whole = 0, 0, lens.width, lens.height
        self._moving = np.flatnonzero(model.body_weldid[model.geom_bodyid])
        middles, halves = np.split(model.geom_aabb[self._moving], 2, axis=1)
        self._halves = (np.abs(middles) + halves)[..., None]
        """Half the size of a box around each of those geoms, about its origin and in its axes."""
        self._depth: Vector = np.zeros((lens.height, lens.width))
        self._stale = np.ones(self._depth.shape, bool)
        """The pixels that may not show the fixed bench."""

    def depth(self, window: Window | None = None) -> Vector:
        """Distances in m along the optical axis, and -1 where a ray meets nothing.

        With a `window`, the pixels outside it may be out of date.
        """
        left, top, right, bottom = window or self._whole
        covered = np.zeros_like(self._stale)
        for first_u, first_v, end_u, end_v in self._boxes():
            covered[first_v:end_v, first_u:end_u] = True
        part, due = np.s_[top:bottom, left:right], np.zeros_like(covered)
        due[part] = self._stale[part] | covered[part]
        self._stale[part] = covered[part]
        pixels = np.flatnonzero(due)
        self._depth.put(pixels, self._cast(self._rays.take(pixels, axis=0)))
        return np.array(self._depth)

    def _boxes(self) -> list[Window]:
        """For each geom that can move, a part of the image that holds all of it."""
        centres = (self._data.geom_xpos[self._moving] - self._eye) @ TO_WORLD
        axes = TO_WORLD.T @ self._data.geom_xmat[self._moving].reshape(-1, 3, 3)
        extents = (np.abs(axes) @ self._halves)[..., 0]
        low, high = centres - extents, centres + extents
        near, far = np.maximum(low[:, 2:], _NEAREST), np.maximum(high[:, 2:], _NEAREST)
        first = np.minimum(low[:, :2] / near, low[:, :2] / far) * self._focal + self._centre
        last = np.maximum(high[:, :2] / near, high[:, :2] / far) * self._focal + self._centre
        boxes: list[Window] = (
            np.hstack([first, last + 1]).clip(0, max(self._whole)).astype(int).tolist()
        )
        return boxes

    def _cast(self, directions: Vector) -> Vector:
        count = len(directions)
        hit, depth = np.empty(count, np.int32), np.empty(count)
        found = hit, depth, None, count, mujoco.mjMAXVAL
        if count:
            mujoco.mj_multiRay(
                self._model, self._data, self._eye, directions.ravel(), None, True, -1, *found
            )
        return depth
