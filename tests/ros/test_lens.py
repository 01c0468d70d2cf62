"""The lens of a `ros2-camera`, as its CameraInfo describes it."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from arms_support import calibration
from xebench.calibration.tray_camera import take_reading
from xebench.errors import DeviceFault, InputError
from xebench.recording.images import pixels, rgb
from xebench.rig.devices import Bench
from xebench_adapters.cameras.tray import Tray
from xebench_adapters.contract import collect
from xebench_adapters.emulators.faults import Faults
from xebench_adapters.emulators.ros.graph import RosEmulator
from xebench_adapters.ros import camera as ros

WIDTH, HEIGHT, FOCAL, CX, CY = 160, 120, 100.0, 79.5, 59.5
X, Y = 0.6, 0.4
"""Where a spot is, at 1 m from the camera."""
R2 = X * X + Y * Y
ANGLE = np.arctan(R2**0.5)
LENSES = {
    "plumb_bob": ([-0.3, 0, 0, 0, 0], 1 - 0.3 * R2),
    "rational_polynomial": ([0, 0, 0, 0, 0, 0.4, 0, 0], 1 / (1 + 0.4 * R2)),
    "equidistant": ([0, 0, 0, 0], ANGLE / R2**0.5),
}
"""By model: coefficients, and the share of its distance from the centre at which the spot shows."""


def place(share=1):
    return pytest.approx((CX + FOCAL * X * share, CY + FOCAL * Y * share), abs=1)


def spot(image):
    rows, columns = np.nonzero(image > image.max() / 2)
    return columns.mean(), rows.mean()


class Camera(RosEmulator):
    def __init__(self, settings, model, coefficients, share, jpeg=False, colour_frame=""):
        colour = ros.COMPRESSED_IMAGE if jpeg else ros.IMAGE
        topics = {settings.depth_topic: ros.IMAGE, "/colour": colour, "/info": ros.CAMERA_INFO}
        super().__init__("front", Faults(), settings.rate_hz, topics)
        v, u = np.ogrid[:HEIGHT, :WIDTH]
        seen = np.hypot(u - CX - FOCAL * X * share, v - CY - FOCAL * Y * share) < 4
        size = {"width": WIDTH, "height": HEIGHT}
        lens = {"k": [FOCAL, 0, CX, 0, FOCAL, CY, 0, 0, 1], "d": coefficients}
        lens |= {"p": [90.0, 0, 80.0, 0, 0, 91.0, 60.0, 0, 0, 0, 1, 0], "distortion_model": model}
        depth = {"encoding": "16UC1", "data": (seen * 1000).astype(">u2").tobytes()}
        grey = seen.astype(np.uint8) * 255
        picture = {"encoding": "mono8", "data": grey.tobytes(), "step": WIDTH, "is_bigendian": 0}
        if jpeg:
            picture = {"format": "jpeg", "data": cv2.imencode(".jpg", grey)[1].tobytes()}
        if colour_frame:
            picture["header"] = self.message("Header", frame_id=colour_frame)
        self._messages = [
            ("/info", lens | size),
            ("/colour", picture | size),
            (settings.depth_topic, depth | size | {"step": 2 * WIDTH, "is_bigendian": 1}),
        ]

    def sample(self, at_ns):
        return self._messages


def connected(model, coefficients, share, depth_topic="/depth", rectified=None, **how):
    topics = {"image_topic": "/colour", "depth_topic": depth_topic, "camera_info_topic": "/info"}
    settings = ros.RosCameraDriver(name="T", serial="1", rate_hz=100, rectified=rectified, **topics)
    bench = Bench("pick-place-ab", Path(), Path("rig"), emulate=True)
    emulator = Camera(settings, model, coefficients, share, **how)
    camera = ros.RosCamera("front", settings, bench, emulator)
    camera.connect()
    return closing(camera)


def images(*lens, **how):
    with connected(*lens, **how) as camera:
        latest = {event.topic: event.data for event in collect(camera, 4)}
    return latest["/camera/front/depth"], rgb(latest["/camera/front/color"])[..., 0]


@pytest.mark.parametrize(("model", "jpeg"), [*((m, False) for m in LENSES), ("plumb_bob", True)])
def test_depth_and_colour_are_recorded_as_a_pinhole_would_see_them(model, jpeg):
    depth, colour = images(model, *LENSES[model], jpeg=jpeg)
    assert spot(pixels(depth)) == place() and spot(colour) == place()
    assert set(np.unique(pixels(depth))) == {0, 1000}
    assert depth["intrinsics"] == [FOCAL, FOCAL, CX, CY] and "distortion" not in depth


def test_colour_from_another_lens_is_left_as_it_is():
    coefficients, share = LENSES["plumb_bob"]
    depth, colour = images("plumb_bob", coefficients, share, colour_frame="other")
    assert spot(pixels(depth)) == place() and spot(colour) == place(share)


@pytest.mark.parametrize("how", [{"depth_topic": "/depth/image_rect"}, {"rectified": True}])
def test_rectified_images_are_not_undistorted_again(how):
    depth, colour = images("plumb_bob", LENSES["plumb_bob"][0], 1, **how)
    assert spot(pixels(depth)) == place() and spot(colour) == place()
    assert depth["intrinsics"] == [90, 91, 80, 60]


def test_a_lens_that_cannot_be_undone_is_recorded_but_scores_no_tray():
    with connected("double_sphere", [0.1, 0.5], 1) as camera:
        events = collect(camera, 4)
        with pytest.raises(InputError, match=r"double_sphere.*give it rectified images"):
            take_reading(camera, None)
    tray = Tray("real", calibration)
    tray.connect()
    tray.watch(events)
    with pytest.raises(DeviceFault, match="double_sphere"):
        tray.read()
