"""Taking the readings and the preview for a tray calibration."""

import shlex
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Protocol, runtime_checkable

import numpy as np

from xebench.calibration.tray import Corners, png
from xebench.errors import InputError, UnknownName
from xebench.loading import extra
from xebench.models import Event
from xebench.recording.images import pixels, rgb
from xebench.rig.assembly import Assembly
from xebench.rig.devices import Device
from xebench.tray.images import depth_topic, distortion_problem
from xebench.tray.view import Image

with extra("rig"):
    import cv2

FRAMES = 20
WARM_UP_FRAMES = 5
PREVIEW_WIDTH = 1280


@runtime_checkable
class Staged(Protocol):
    """An emulated camera, which needs no person to calibrate it."""

    def corners(self) -> list[list[float]]:
        """The pixels of the tray's inside corners."""

    def stage(self, object_id: str | None) -> None:
        """Put one object in the tray, or none."""


@contextmanager
def depth_camera(assembly: Assembly, name: str | None) -> Iterator[Device]:
    """Connect the camera alone, so that no motor is touched."""
    if assembly.bench.clock is not None:
        raise InputError(f"{assembly.path.stem} is simulated, and needs no tray calibration")
    if not assembly.with_role("tray"):
        raise InputError(f'{assembly.path} has no tray; add [devices.tray] with driver = "tray"')
    cameras = {
        key: device
        for key, device in assembly.devices.items()
        if depth_topic(key) in device.info.topics and (name or key != "wrist")
    }
    if not cameras:
        raise InputError(f'{assembly.path} has no depth camera; add one with driver = "realsense"')
    if name is None and len(cameras) > 1:
        choices = " or ".join(map(shlex.quote, cameras))
        raise InputError(f"name the camera that sees the tray: --camera {choices}")
    if name is not None and name not in cameras:
        raise UnknownName("depth camera", name, cameras)
    with closing(cameras[name or next(iter(cameras))]) as camera:
        camera.connect()
        yield camera


def take_reading(camera: Device, object_id: str | None) -> list[Event]:
    """Images from now on. The first few are left out, while the exposure settles."""
    camera.prepare({})
    if isinstance(camera, Staged):
        camera.stage(object_id)
    events: list[Event] = []
    depths: list[int] = []
    while len(depths) < WARM_UP_FRAMES + FRAMES:
        time.sleep(0.02)
        events += camera.read()
        depths = [at for at, event in enumerate(events) if event.topic.endswith("/depth")]
    if problem := distortion_problem(events[depths[-1]].data):
        raise InputError(problem)
    return events[depths[WARM_UP_FRAMES - 1] + 1 :]


def preview(reading: list[Event], corners: Corners | None = None) -> bytes:
    """A PNG of the view, with a grid in the camera's own pixels, and the tray's outline."""
    latest = {event.topic.rsplit("/", 1)[1]: event.data for event in reading}
    image = rgb(latest["color"]) if "color" in latest else _relief(pixels(latest["depth"]))
    height, width = image.shape[:2]
    zoom = max(PREVIEW_WIDTH // width, 1)
    image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    step = 20 if width > 320 else 10
    grid = image.copy()
    grid[zoom // 2 :: step * zoom] = grid[:, zoom // 2 :: step * zoom] = 255
    image = cv2.addWeighted(image, 0.65, grid, 0.35, 0)
    labels = [(u, (u * zoom + 3, 14)) for u in range(step, width, step)]
    labels += [(v, (2, v * zoom - 3)) for v in range(step, height, step)]
    for number, spot in labels:
        cv2.rectangle(image, (spot[0], spot[1] - 11), (spot[0] + 25, spot[1] + 2), (0, 0, 0), -1)
        cv2.putText(image, str(number), spot, cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 0))
    if corners:
        outline = np.rint((np.array(corners) + 0.5) * zoom).astype(np.int32)
        cv2.polylines(image, [outline], True, (0, 255, 0), 2)
    return png(image)


def _relief(depth: Image) -> Image:
    """Shade by height above the surroundings, since plain depth hides a low wall."""
    known = (depth > 0).astype(np.float32)
    reach = depth.shape[1] / 40
    blurred, weight = (cv2.GaussianBlur(part, (0, 0), reach) for part in (depth * known, known))
    share = 1 - depth * weight / np.maximum(blurred, 1e-6)
    return np.dstack([((128 + 4000 * share).clip(30, 255) * known).astype(np.uint8)] * 3)
