"""Any camera that publishes ROS 2 images: raw, compressed, or depth with its CameraInfo."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from xebench.models import Event
from xebench.recording.images import damaged
from xebench.rig.devices import Bench, Device
from xebench.tray.images import DISTORTION, colour_event, colour_topic, depth_event, depth_topic
from xebench_adapters.cameras.lens import Undistortion
from xebench_adapters.cameras.opencv import JPEG_QUALITY
from xebench_adapters.cameras.v4l2 import opencv
from xebench_adapters.emulators.faults import Faults
from xebench_adapters.emulators.plug import Unplugging
from xebench_adapters.emulators.ros.sensors import RosCameraEmulator
from xebench_adapters.emulators.world import World
from xebench_adapters.ros.device import RosSensor
from xebench_adapters.ros.lens import Lens
from xebench_adapters.ros.settings import RosDriver, require_topic_names

IMAGE, COMPRESSED_IMAGE = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_COLOUR = {
    "bgr8": (3, None),
    "rgb8": (3, "COLOR_RGB2BGR"),
    "bgra8": (4, "COLOR_BGRA2BGR"),
    "rgba8": (4, "COLOR_RGBA2BGR"),
    "mono8": (1, "COLOR_GRAY2BGR"),
    "yuv422": (2, "COLOR_YUV2BGR_UYVY"),
    "yuv422_yuy2": (2, "COLOR_YUV2BGR_YUY2"),
}
"""By encoding: the bytes of a pixel, and OpenCV's conversion."""
_DEPTH = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
"""Integers are in mm, and floats in m."""


class RosCameraDriver(RosDriver, frozen=True, kw_only=True):
    """The `ros2-camera` driver: a camera's topics in the rig file."""

    image_topic: str | None = None
    depth_topic: str | None = None
    camera_info_topic: str | None = None
    """That of the depth image."""
    rectified: bool | None = None
    """Whether the images come without distortion. By default, if `depth_topic` has `_rect`."""
    format: Literal["jpeg", "raw"] = "jpeg"
    """How colour is recorded. Compressed images that need no undistorting stay as they come."""
    emulator: Faults = msgspec.field(default_factory=Faults)

    def __post_init__(self) -> None:
        require_topic_names(
            image_topic=self.image_topic,
            depth_topic=self.depth_topic,
            camera_info_topic=self.camera_info_topic,
        )
        if not (self.image_topic or self.depth_topic):
            raise ValueError("set `image_topic`, `depth_topic` or both")
        if bool(self.depth_topic) != bool(self.camera_info_topic):
            raise ValueError("`depth_topic` and `camera_info_topic` go together")

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        if not bench.emulate:
            return [RosCamera(name, self, bench, None)]
        if self.depth_topic:
            from xebench_adapters.emulators.sensors.depth_camera import EmulatedDepthCamera

            return [EmulatedDepthCamera(name, bench, Unplugging(self.emulator.unplug_after_s))]
        topic, world = str(self.image_topic), bench.shared(World)
        emulator = RosCameraEmulator(name, self.emulator, self.rate_hz, topic, world)
        return [RosCamera(name, self, bench, emulator)]

    def own_process(self, bench: Bench) -> bool:
        return not (bench.emulate and self.depth_topic)  # the emulated table is in xebench's


class RosCamera(RosSensor):
    """A camera on ROS 2 topics, which gives colour, depth or both."""

    stale_after_s = 1.5

    def __init__(
        self, name: str, settings: RosCameraDriver, bench: Bench, emulator: RosCameraEmulator | None
    ) -> None:
        wanted = {depth_topic(name): settings.depth_topic, colour_topic(name): settings.image_topic}
        topics = tuple(ours for ours, theirs in wanted.items() if theirs)
        super().__init__(settings.info("camera", topics, bench), settings, emulator)
        self._name, self._settings, self._cv2 = name, settings, opencv()
        self._camera_info: Any = None
        self._lens: Lens | None = None
        self._undistortion: Undistortion | None = None

    def subscribe(self) -> None:
        settings, subscriptions = self._settings, self.subscriptions
        if settings.depth_topic and (topic := settings.camera_info_topic):
            self._camera_info = None
            found = subscriptions.find(topic, [CAMERA_INFO])
            subscriptions.node.subscribe(topic, found, self._take_camera_info)
            if not subscriptions.wait(lambda: self._camera_info is not None):
                raise OSError(f"{topic} is silent; check that {found.node} is active")
            if not self._camera_info.k[0] > 0:
                raise OSError(f"{topic} has no focal length; calibrate the camera")
            subscriptions.add(settings.depth_topic, [IMAGE], self._take_depth, whole=True)
        if topic := settings.image_topic:
            subscriptions.add(topic, [IMAGE, COMPRESSED_IMAGE], self._take_colour, whole=True)

    def _take_camera_info(self, message: Any) -> None:
        rectified = self._settings.rectified
        if rectified is None:
            rectified = "_rect" in str(self._settings.depth_topic)
        self._camera_info, lens = message, Lens.of(message, rectified)
        if lens != self._lens:
            project = lens.projection() if lens.intrinsics[0] > 0 else None
            self._undistortion = project and Undistortion(lens.size, lens.intrinsics, project)
            self._lens = lens

    def _undistortion_of(self, colour: Any) -> Undistortion | None:
        """The depth's lens is the colour's too only where both are in one optical frame."""
        if self._undistortion and colour.header.frame_id == self._camera_info.header.frame_id:
            return self._undistortion
        return None

    def _take_colour(self, message: Any, arrived_ns: int, ticks: dict[str, int]) -> None:
        data = self._raw(message) if hasattr(message, "encoding") else self._compressed(message)
        if data is None:
            self.counts["bad_frames"] += 1
        else:
            self.emit(Event(colour_topic(self._name), arrived_ns, data | ticks))

    def _compressed(self, message: Any) -> dict[str, Any] | None:
        # image_transport writes such as "rgb8; jpeg compressed bgr8".
        words = message.format.lower().replace("jpg", "jpeg")
        kind = next((kind for kind in ("jpeg", "png") if kind in words), None)
        if kind is None or "compresseddepth" in words:
            raise OSError(
                f"{self._settings.image_topic} is compressed as {message.format!r}, and only JPEG "
                "and PNG colour is read; name the raw topic"
            )
        data = {"format": kind, "data": bytes(message.data)}
        if damaged(data):
            return None
        if not self._undistortion_of(message):
            return data
        bgr = self._cv2.imdecode(np.frombuffer(message.data, np.uint8), self._cv2.IMREAD_COLOR)
        return None if bgr is None else self._recorded(message, bgr)

    def _raw(self, message: Any) -> dict[str, Any] | None:
        _require_encoding(self._settings.image_topic, message, list(_COLOUR))
        cv2, (channels, conversion) = self._cv2, _COLOUR[message.encoding]
        if (image := _pixels(message, "u1", channels)) is None:
            return None
        bgr = cv2.cvtColor(image, getattr(cv2, conversion)) if conversion else image
        return self._recorded(message, bgr)

    def _recorded(self, message: Any, bgr: NDArray[Any]) -> dict[str, Any]:
        cv2, undistortion = self._cv2, self._undistortion_of(message)
        if undistortion and self._lens and bgr.shape[1::-1] == self._lens.size:
            bgr = undistortion.colour(bgr)
        if self._settings.format == "raw":
            return colour_event(self._name, 0, bgr[..., ::-1]).data
        jpeg = cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1]
        return {"format": "jpeg", "data": jpeg.tobytes()}

    def _take_depth(self, message: Any, arrived_ns: int, ticks: dict[str, int]) -> None:
        settings, lens = self._settings, self._lens
        _require_encoding(settings.depth_topic, message, list(_DEPTH))
        assert lens
        if lens.size != (message.width, message.height):
            raise OSError(
                f"{settings.camera_info_topic} is for {lens.size[0]}×{lens.size[1]} pixels, and "
                f"{settings.depth_topic} has {message.width}×{message.height}; name its own"
            )
        if (depth := _pixels(message, _DEPTH[message.encoding], 1)) is None:
            self.counts["bad_frames"] += 1
            return
        depth = depth[..., 0].astype(depth.dtype.newbyteorder("="), copy=False)
        if self._undistortion:
            depth = self._undistortion.depth(depth)
        event = depth_event(self._name, arrived_ns, depth, lens.intrinsics)
        if lens.model and not self._undistortion:
            event.data[DISTORTION] = f"{lens.model} with {len(lens.coefficients)} coefficients"
        event.data.update(ticks)
        self.emit(event)


def _require_encoding(topic: str | None, message: Any, known: list[str]) -> None:
    if message.encoding not in known:
        raise OSError(f"{topic} is {message.encoding!r}; name a topic in {', '.join(known)}")


def _pixels(message: Any, kind: str, channels: int) -> NDArray[Any] | None:
    """Height × width × channels, without the rows' padding. None if bytes are missing."""
    dtype = np.dtype((">" if message.is_bigendian else "<") + kind)
    height, width, step = message.height, message.width, message.step
    row = width * channels * dtype.itemsize
    if not (height and 0 < row <= step and len(message.data) == height * step):
        return None
    rows = np.frombuffer(message.data, np.uint8).reshape(height, step)[:, :row]
    return np.ascontiguousarray(rows).view(dtype).reshape(height, width, channels)
