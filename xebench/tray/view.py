"""What one depth image shows of the tray.

Pixels that are nearer than the empty tray become points in the tray's frame. An object is inside
if one patch of them lies wholly between the walls, and nothing else is on, in or just above the
tray, or hides much of the patch.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from xebench.loading import extra
from xebench.recording.images import pixels
from xebench.tray.images import distortion_problem

with extra("rig"):
    import cv2

FORMAT = 1
STORED_UNIT = 1e-4
"""m, in the calibration's depth images"""

WALL_SLACK = 0.007
"""How far, in m, a point may seem to be past a wall's inner face."""
RIM = 0.03
"""The band around the tray, in m, that must be clear."""
HEADROOM = 0.014
"""An object that reaches this much higher, in m, than when it was calibrated is tilted. It may be
leaning on the rim, so it gets no slack."""
MOST_TILTED = 1.55
"""How many times its own height a tilted object may reach. A cube on an edge reaches 1.41."""
CLEARANCE = 0.06
"""The space above the tallest object, in m, that must be clear."""
EDGE_JUMP = 0.02
"""A pixel this far behind its neighbour may be a blend of two surfaces."""
SPECK_CM2 = 1.2
PLAINLY_SEEN = 0.6
"""With this share of its own signal, an object may be partly behind something high above it."""
MOST_HOLES = 0.35
"""The share of the tray that may have no reading."""
HIDING_CM2 = 35.0
"""A hole this large beside the object could hide the rest of a hand."""
COLOUR_STEP = 40
"""Of 255, in any channel."""
DEEPEST_SHADOW = 0.4
LEAST_RISE = 0.003
"""A patch of colour must be this much nearer than the empty tray on average, in m."""

Image = NDArray[Any]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Index = Annotated[int, msgspec.Meta(ge=0, le=1 << 14)]
Row = tuple[float, float, float, float]
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class TrayCalibration(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The stored measurement of a tray and its objects, as one camera sees them.

    Lengths are in m, and signals are areas facing the camera in cm².
    """

    format: int = FORMAT
    camera: str
    resolution: tuple[Index, Index]
    intrinsics: tuple[Positive, Positive, float, float]
    corners: list[tuple[float, float]]
    size: tuple[Positive, Positive]
    wall_height: float
    to_tray: tuple[Row, Row, Row]
    """From the camera's frame to one in the middle of the tray's floor, with z up."""
    window: tuple[Index, Index, Index, Index]
    """The left, top, right and bottom of the part of the image that is read."""
    stride: Annotated[int, msgspec.Meta(ge=1)]
    noise: float
    """The standard deviation of one pixel. A camera that has any never repeats an image."""
    threshold: Positive
    largest: Positive
    signals: dict[str, float] = {}
    heights: Annotated[dict[str, Positive], msgspec.Meta(min_length=1)]
    empty: bytes
    """A PNG of the window: depth, and how much nearer and how much farther counts as a change."""
    empty_colour: bytes | None = None
    """A PNG, if colour is used."""


@dataclass(frozen=True)
class Sight:
    """What one depth image shows in the tray. `signal` is in cm², and `heights` in m."""

    status: str
    """inside, empty, obstructed, too_large, blind or tray_moved"""
    signal: float
    patch: Image
    known: Image
    """The pixels that have a reading."""
    heights: Image
    """Of the patch's points."""


def rays(intrinsics: tuple[float, ...], u: Image, v: Image) -> Image:
    """The points that pixels see at a depth of 1, along a last axis."""
    fx, fy, cx, cy = intrinsics
    return np.stack(np.broadcast_arrays((u - cx) / fx, (v - cy) / fy, 1.0), axis=-1)


def grow(mask: Image, steps: int = 1) -> Image:
    return cv2.dilate(mask.view(np.uint8), _NEIGHBOURS, iterations=steps).view(bool)


class TrayView:
    """Compares depth images with the calibrated empty tray."""

    def __init__(self, calibration: TrayCalibration, object_id: str | None = None) -> None:
        """ValueError if the calibration's parts do not fit together."""
        self.calibration = c = calibration
        self._tallest = max(c.heights.values())
        self._height = c.heights.get(object_id or "", self._tallest)
        self._plain_signal = PLAINLY_SEEN * c.signals.get(object_id or "", np.inf)
        left, top, right, bottom = c.window
        self._window = np.s_[top : bottom : c.stride, left : right : c.stride]
        stored = pixels({"format": "png", "data": c.empty})
        v, u = np.ogrid[self._window]
        self._colour = None
        if c.empty_colour:
            self._colour = pixels({"format": "png", "data": c.empty_colour}).astype(np.float32)
        for image in (stored, self._colour):
            if image is not None and image.shape != (v.size, u.size, 3):
                raise ValueError("its images do not have the size of its window")
        self._empty, self._nearer, self._farther = cv2.split(np.float32(STORED_UNIT) * stored)
        to_tray = np.array(c.to_tray, np.float32)
        self._eye = to_tray[:, 3]
        self._rays = (rays(c.intrinsics, u, v) @ to_tray[:, :3].T).astype(np.float32)
        self._cm2 = 1e4 * c.stride**2 / (c.intrinsics[0] * c.intrinsics[1])
        """The area of a pixel at a depth of 1."""
        self.pixel_size = float(np.linalg.norm(self._eye)) * c.stride / c.intrinsics[0]
        beyond, _ = self._locate(self._rays, self._empty)
        self._measured = measured = self._farther > 0
        self._fixed = measured & (beyond < RIM)
        self._floor = measured & (beyond < 0)

    def depth(self, data: dict[str, Any]) -> Image:
        """The window of a depth event, in m. ValueError if the camera is set up otherwise."""
        if problem := distortion_problem(data):
            raise ValueError(problem)
        image, c = pixels(data), self.calibration
        lens = data.get("intrinsics", ())
        same_lens = tuple(lens) == c.intrinsics or np.allclose(lens, c.intrinsics, atol=1)
        if image.shape[::-1] != c.resolution or not same_lens:
            raise ValueError("the camera's resolution or lens is not the calibrated one")
        depth: Image = image[self._window].astype(np.float32) * np.float32(data["depth_scale"])
        return depth

    def look(self, depth: Image, colour: dict[str, Any] | None = None) -> Sight:
        valid = depth > 0
        measured_rise = (self._empty - depth) * valid
        rise = cv2.medianBlur(measured_rise, 3)
        changed = rise > self._nearer
        raised = changed
        if self._colour is not None:
            if colour is None:
                return Sight("blind", 0.0, changed & False, valid, np.empty(0))
            changed = raised | self._recoloured(pixels(colour), self._colour)
        known = valid | changed
        within, foreign, near, height, area = self._sort(changed, self._empty - rise * raised)
        patch, signal = _largest_patch(within, area, self._floor & ~known)
        status = self._doubt(rise, known, near, area)
        if status is None and signal < self.calibration.threshold:
            status = "empty"
        if status is None:
            status = self._judge(patch, signal, known, foreign, area)
        if status == "inside" and measured_rise[patch].mean() < LEAST_RISE * valid[patch].mean():
            status = "empty"
        return Sight(status, signal, patch, known, height[patch])

    def _locate(self, directions: Image, depth: Image) -> tuple[Image, Image]:
        """How far points are past the walls, and above the floor."""
        points = directions * depth[..., None] + self._eye
        length, width = self.calibration.size
        x, y = np.abs(points[..., 0]) - length / 2, np.abs(points[..., 1]) - width / 2
        return np.maximum(x, y), points[..., 2]

    def _sort(self, changed: Image, depth: Image) -> tuple[Image, Image, Image, Image, Image]:
        """Masks of the changed pixels that are between the walls, that are not, and that are not
        but are close. Then their heights and areas."""
        at = np.nonzero(changed)
        own, nearest = depth[at], cv2.erode(depth, _NEIGHBOURS)[at]
        surface = np.where(own - nearest > EDGE_JUMP, nearest, own)
        beyond, above = self._locate(self._rays[at], surface)
        within, near = np.zeros((2, *depth.shape), bool)
        height, area = np.zeros((2, *depth.shape), depth.dtype)
        areas = surface**2 * self._cm2
        close = (beyond <= RIM) & (above <= self._tallest + CLEARANCE)
        slack, ceiling = WALL_SLACK, self._height + HEADROOM
        if areas[(beyond <= 0) & (above > ceiling) & close].sum() > SPECK_CM2:
            slack, ceiling = 0.0, max(ceiling, MOST_TILTED * self._height)
        within[at] = (beyond <= slack) & (above <= ceiling)
        near[at] = close
        height[at], area[at] = above, areas
        return within, changed & ~within, near & ~within, height, area

    def _doubt(self, rise: Image, known: Image, near: Image, area: Image) -> str | None:
        """What is wrong with the view as a whole."""
        if np.count_nonzero(self._floor & ~known) > MOST_HOLES * np.count_nonzero(self._floor):
            return "blind"
        sunken = np.count_nonzero(self._fixed & (rise < -self._farther))
        if sunken * 1e4 * self.pixel_size**2 > self.calibration.threshold:
            return "tray_moved"
        return "obstructed" if _largest_patch(near, area)[1] > SPECK_CM2 else None

    def _judge(self, patch: Image, signal: float, known: Image, foreign: Image, area: Image) -> str:
        around = grow(patch, 2) & ~patch
        if signal < self._plain_signal and area[around & foreign].sum() > SPECK_CM2:
            return "obstructed"
        _, holes = cv2.connectedComponents((self._measured & ~known).view(np.uint8), connectivity=4)
        beside = np.bincount(holes.ravel())[holes[around & (holes > 0)]]
        if beside.max(initial=0) * 1e4 * self.pixel_size**2 > HIDING_CM2:
            return "blind"
        return "too_large" if signal > self.calibration.largest else "inside"

    def _recoloured(self, image: Image, empty: Image) -> Image:
        """Pixels that have changed otherwise than by a shadow or the exposure."""
        if image.shape != (*self.calibration.resolution[::-1], 3):
            raise ValueError("the colour image is not aligned with the depth image")
        now = image[self._window].astype(np.float32)
        now *= np.median((empty[::4, ::4] + 1) / (now[::4, ::4] + 1), axis=(0, 1))
        light = np.einsum("ijk,ijk->ij", now, empty) / (np.einsum("ijk,ijk->ij", empty, empty) + 1)
        red, green, blue = cv2.split(np.abs(now - empty * light.clip(DEEPEST_SHADOW, 1)[..., None]))
        step = np.maximum(np.maximum(red, green), blue)
        return cv2.medianBlur(step, 3) > COLOUR_STEP


def _largest_patch(mask: Image, area: Image, holes: Image | bool = False) -> tuple[Image, float]:
    """The largest group of pixels, bridging small gaps and holes, and its area."""
    if not mask.any():
        return mask, 0.0
    _, labels = cv2.connectedComponents((grow(mask) | holes).view(np.uint8))
    areas = np.bincount(labels[mask], area[mask])
    return mask & (labels == areas.argmax()), float(areas.max())
