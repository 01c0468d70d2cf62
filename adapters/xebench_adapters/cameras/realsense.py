"""RealSense depth cameras, through pyrealsense2."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from xebench.body import SECOND
from xebench.errors import DeviceFault, InputError
from xebench.loading import extra
from xebench.models import Event
from xebench.rig.devices import Bench, Device, DeviceInfo, Driver, Ticks
from xebench.rig.plugged import Plugged
from xebench.tray.images import colour_topic, depth_event, depth_topic
from xebench_adapters.cameras.lens import Undistortion
from xebench_adapters.emulators.plug import Unplugging
from xebench_adapters.finding import attribute
from xebench_adapters.stream import StreamingDevice

USB_DEVICES = Path("/sys/bus/usb/devices")

Pixels = Annotated[int, msgspec.Meta(ge=16, le=2048)]


class RealSenseDriver(Driver, frozen=True, kw_only=True):
    """The `realsense` driver: a depth camera's settings in the rig file."""

    serial: str | None = None
    """As printed on the camera. Needed only if there are several."""
    width: Pixels = 640
    height: Pixels = 480
    fps: Annotated[int, msgspec.Meta(ge=5, le=90)] = 15
    colour: bool = True
    recording: str | None = None
    """A .db3 file of the maker's to play in place of a camera."""
    emulator: Unplugging = Unplugging()

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        if self.recording is None and bench.emulate and name == "wrist":
            from xebench_adapters.emulators.sensors.wrist_camera import EmulatedWristCamera

            return [EmulatedWristCamera(name, bench, self.emulator)]
        if self.recording is None and bench.emulate:
            from xebench_adapters.emulators.sensors.depth_camera import EmulatedDepthCamera

            return [EmulatedDepthCamera(name, bench, self.emulator)]
        recording = bench.folder / Path(self.recording).expanduser() if self.recording else None
        if recording and not recording.is_file():
            raise InputError(f"{recording} is not a file; correct `recording`")
        return [RealSense(name, self, recording)]

    @classmethod
    def plugged_in(cls) -> Sequence[Plugged]:
        cameras = _on_usb()
        # The serial number that USB gives is not the one by which the SDK knows a camera.
        doubt = "there are several, so add the `serial` printed on it" if len(cameras) > 1 else None
        return [Plugged("camera", name, doubt=doubt) for name in cameras]


def _on_usb() -> list[str]:
    names = [attribute(product) for product in sorted(USB_DEVICES.glob("*/product"))]
    return [name for name in names if "RealSense" in name]


class RealSense(StreamingDevice):
    """A RealSense camera, which gives depth images and optionally colour.

    With colour, depth is moved into the colour camera's pixels. Both are recorded without the
    lens's distortion.
    """

    stale_after_s = 1.0

    def __init__(self, name: str, driver: RealSenseDriver, recording: Path | None) -> None:
        with extra("realsense"):
            import pyrealsense2
        with extra("rig"):
            import cv2
        info = DeviceInfo(
            role="camera",
            manufacturer="RealSense",
            model="RealSense",
            serial=driver.serial or "",
            origin="emulated" if recording else "real",
            topics=(depth_topic(name), colour_topic(name))[: 1 + driver.colour],
            rate_hz=driver.fps,
            ticks=Ticks(1e6),
        )
        super().__init__(info)
        self._rs, self._cv2 = pyrealsense2, cv2
        self._name, self._driver, self._recording = name, driver, recording
        self._pipeline: Any = None
        self._queue: Any = None
        self._align: Any = None
        self._scale = 0.0
        self._intrinsics: tuple[float, ...] = ()
        self._undistortion: Undistortion | None = None
        self._numbers: dict[str, int] = {}
        self._fresh_ns: dict[str, int] = {}

    def open(self) -> None:
        rs, driver = self._rs, self._driver
        if not (self._recording or self.info.serial) and len(_on_usb()) > 1:
            # The SDK would take whichever it finds first.
            detail = "there is more than one RealSense; set `serial` to the number printed on it"
            raise DeviceFault("camera_ambiguous", detail)
        config, size = rs.config(), (driver.width, driver.height)
        config.enable_stream(rs.stream.depth, *size, rs.format.z16, driver.fps)
        if driver.colour:
            config.enable_stream(rs.stream.color, *size, rs.format.rgb8, driver.fps)
        try:
            if self._recording:
                config.enable_device_from_file(str(self._recording), repeat_playback=False)
            elif self.info.serial:
                config.enable_device(self.info.serial)
            pipeline = rs.pipeline()
            # Starting would wait a quarter of a minute for a camera that is not there.
            config.resolve(rs.pipeline_wrapper(pipeline))
            # The pipeline's own wait would answer an unplug by restarting, on any camera, unseen.
            self._queue = rs.frame_queue(1)
            profile = pipeline.start(config, self._queue)
            device = profile.get_device()
            self._pipeline, self._numbers, self._fresh_ns = pipeline, {}, {}
            self._scale = round(device.first_depth_sensor().get_depth_scale(), 9)
            self._read_lens(
                profile.get_stream(rs.stream.color if driver.colour else rs.stream.depth)
            )
        except RuntimeError as error:
            mode = f"{driver.width}×{driver.height} at {driver.fps} fps"
            raise self._lost(f"{error}; check its USB 3 cable, and that it offers {mode}") from None
        self._align = rs.align(rs.stream.color)
        fields = {"model": rs.camera_info.name, "serial": rs.camera_info.serial_number}
        found = {key: device.get_info(of) for key, of in fields.items() if device.supports(of)}
        self.info = msgspec.structs.replace(self.info, **found)

    def _read_lens(self, stream: Any) -> None:
        lens = stream.as_video_stream_profile().intrinsics
        self._intrinsics = lens.fx, lens.fy, lens.ppx, lens.ppy
        self._undistortion = None
        if any(lens.coeffs):
            project = partial(self._rs.rs2_project_point_to_pixel, lens)
            self._undistortion = Undistortion((lens.width, lens.height), self._intrinsics, project)

    def poll(self) -> None:
        came, frame = self._queue.try_wait_for_frame(100)
        now_ns = time.monotonic_ns()
        if not came:
            return
        frames = frame.as_frameset()
        stamps = self._fresh("depth", frames.get_depth_frame(), now_ns)
        colour = frames.get_color_frame()
        if colour_stamps := self._fresh("colour", colour, now_ns):
            jpeg = self._cv2.imencode(".jpg", self._bgr(colour))[1].tobytes()
            # One device has one counter, which is the depth camera's.
            colour_stamps["timestamp_us"] = colour_stamps.pop("ticks")
            data = {"format": "jpeg", "data": jpeg, **colour_stamps}
            self.emit(Event(colour_topic(self._name), now_ns, data))
        if not stamps:
            return
        if self._driver.colour:
            frames = self._align.process(frames).as_frameset()
        depth = np.asarray(frames.get_depth_frame().data)
        if self._undistortion:
            depth = self._undistortion.depth(depth)
        event = depth_event(self._name, now_ns, depth, self._intrinsics, self._scale)
        event.data.update(stamps)
        self.emit(event)

    def _bgr(self, frame: Any) -> Any:
        image = self._cv2.cvtColor(np.asarray(frame.data), self._cv2.COLOR_RGB2BGR)
        return self._undistortion.colour(image) if self._undistortion else image

    def _fresh(self, stream: str, frame: Any, now_ns: int) -> dict[str, Any] | None:
        """A frame's own stamps, or None if the SDK has handed it over before.

        When one stream stops, the SDK puts its last frame in every set from then on.
        """
        if not frame:
            return None
        if frame.frame_number == self._numbers.get(stream):
            if (quiet_s := (now_ns - self._fresh_ns[stream]) / SECOND) > self.stale_after_s:
                detail = f"{self.info.identity} has sent no {stream} for {quiet_s:.1f} s"
                raise DeviceFault("camera_stale", f"{detail}; check its USB 3 cable")
            return None
        self._fresh_ns[stream] = now_ns
        if (skipped := frame.frame_number - self._numbers.get(stream, frame.frame_number) - 1) > 0:
            self.counts["skipped_frames"] += skipped
        self._numbers[stream] = frame.frame_number
        return {
            "frame_number": frame.frame_number,
            "ticks": round(frame.timestamp * 1000),
            "timestamp_domain": frame.frame_timestamp_domain.name,
        }

    def release(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline:
            with suppress(RuntimeError):  # it has been unplugged
                pipeline.stop()
