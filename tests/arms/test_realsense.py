"""The real SDK, playing what its own software device recorded."""

import time

import numpy as np
import pyrealsense2 as rs
import pytest

from xebench.errors import DeviceFault, InputError
from xebench.recording.images import pixels
from xebench.rig.devices import Bench
from xebench_adapters.cameras import realsense
from xebench_adapters.cameras.realsense import RealSenseDriver
from xebench_adapters.contract import collect, fault_of, wait_for

WIDTH, HEIGHT, FPS, FRAMES = 64, 48, 30, 30
DEPTH = np.full((HEIGHT, WIDTH), 4000, np.uint16)
DEPTH[:, 32:] = 5000
COLOUR = np.full((HEIGHT, WIDTH, 3), (200, 100, 20), np.uint8)


def add_stream(device, name, kind, form, image, focal, k1=0):
    lens = rs.intrinsics()
    lens.model, lens.coeffs = rs.distortion.inverse_brown_conrady, [k1, 0, 0, 0, 0]
    lens.width, lens.height, lens.ppx, lens.ppy = WIDTH, HEIGHT, 31.5, 23.5
    lens.fx = lens.fy = focal
    stream = rs.video_stream()
    stream.type, stream.fmt, stream.uid, stream.intrinsics = kind, form, int(kind), lens
    stream.width, stream.height, stream.fps, stream.bpp = WIDTH, HEIGHT, FPS, image[0, 0].nbytes
    sensor = device.add_sensor(name)
    return sensor, sensor.add_video_stream(stream).as_video_stream_profile(), image


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("realsense") / "bench.db3")


def record(path, colour_frames=FRAMES, images=(DEPTH, COLOUR), k1=0):
    device = rs.software_device()
    device.register_info(rs.camera_info.serial_number, "000123")
    depth = add_stream(device, "Depth", rs.stream.depth, rs.format.z16, images[0], 50)
    colour = add_stream(device, "Color", rs.stream.color, rs.format.rgb8, images[1], 60, k1)
    depth[0].add_read_only_option(rs.option.depth_units, 0.00025)
    beside = rs.extrinsics()
    beside.rotation, beside.translation = [1, 0, 0, 0, 1, 0, 0, 0, 1], [0.1, 0, 0]
    depth[1].register_extrinsics_to(colour[1], beside)
    recorder = rs.recorder(str(path), device)
    for sensor, profile, _ in (depth, colour):
        sensor.open(profile)
        sensor.start(lambda frame: None)
    for number in range(1, FRAMES + 1):
        for sensor, profile, image in (depth, colour)[: 1 + (number <= colour_frames)]:
            frame = rs.software_video_frame()
            frame.pixels, frame.profile, frame.frame_number = image, profile, number
            frame.bpp, frame.stride = image[0, 0].nbytes, image[0].nbytes
            frame.timestamp, frame.domain = number * 1000 / FPS, rs.timestamp_domain.hardware_clock
            frame.depth_units = 0.00025
            sensor.on_video_frame(frame)
        time.sleep(1 / FPS)
    for sensor, _, _ in (depth, colour):
        sensor.stop()
        sensor.close()
    del recorder
    return path


@pytest.fixture
def play(recording, tmp_path):
    cameras = []

    def start(**settings):
        mode = {"width": WIDTH, "height": HEIGHT, "fps": FPS, "recording": str(recording)}
        driver = RealSenseDriver(**mode | settings)
        cameras.extend(driver.build("front", Bench("pick-place-ab", tmp_path, tmp_path)))
        cameras[-1].connect()
        return cameras[-1]

    yield start
    for camera in cameras:
        camera.close()


def test_depth_keeps_its_pixels_scale_lens_and_own_stamps(play):
    camera = play(colour=False)
    events = collect(camera, 5)
    assert (camera.info.serial, camera.info.origin) == ("000123", "emulated")
    assert len({event.data["frame_number"] for event in events}) == len(events)
    for event in events:
        data = event.data
        assert event.topic == "/camera/front/depth" and (pixels(data) == DEPTH).all()
        assert data["depth_scale"] == 0.00025 and data["intrinsics"] == [50, 50, 31.5, 23.5]
        assert data["timestamp_domain"] == "hardware_clock"
        assert data["ticks"] == pytest.approx(data["frame_number"] * 1e6 / FPS, abs=1)
        assert 0 <= time.monotonic_ns() - event.timestamp_ns < 60e9


def test_colour_comes_first_and_depth_is_moved_into_its_pixels(play):
    colour, depth = (event.data for event in collect(play(), 2)[:2])
    assert np.abs(pixels(colour) - COLOUR.astype(int)).max() < 4
    assert depth["intrinsics"] == [60, 60, 31.5, 23.5]
    # The near half's edge, 1 m away and 10 cm to the side, moves by 6 pixels.
    assert np.argmax(pixels(depth)[24] == 5000) == pytest.approx(32 + 6, abs=1)


def test_a_straight_edge_is_recorded_where_the_pinhole_intrinsics_put_it(play, tmp_path):
    k1, edge = 0.6, 0.3  # The edge is at x / z = 0.3 for the colour camera: column 49.5.
    rays = np.stack(np.meshgrid(np.arange(WIDTH) - 31.5, np.arange(HEIGHT) - 23.5)) / 60
    x, y = rays
    for _ in range(50):
        x, y = rays / (1 + k1 * (x**2 + y**2))
    colour = np.where(x[..., None] > edge, 255, 0 * COLOUR).astype(np.uint8)
    depth = np.full_like(DEPTH, 4000)
    depth[:, 42:] = 4100  # At 1 m, 10 cm to the side, with a focal length of 50.
    path = record(tmp_path / "bent.db3", 10, (depth, colour), k1)
    assert np.argmax(colour[4, :, 0] > 0) >= 52
    colour, depth = (pixels(event.data) for event in collect(play(recording=str(path)), 2)[:2])
    for row in (4, 24, 43):
        assert np.argmax(colour[row, :, 0] > 127) == pytest.approx(50, abs=1)
        assert np.argmax(depth[row] == 4100) == pytest.approx(50, abs=1)


def test_a_camera_that_stops_sending_is_a_fault_until_it_is_reopened(play):
    camera = play()
    assert fault_of(camera).reason == "camera_stale"
    camera.prepare({})
    assert collect(camera)


def test_colour_that_stops_while_depth_goes_on_is_a_fault(play, tmp_path, monkeypatch):
    camera = play(recording=str(record(tmp_path / "half.db3", colour_frames=5)))
    monkeypatch.setattr(camera, "check", lambda: None)  # It would see the file's end instead.
    camera.stale_after_s = 0.1
    wait_for(lambda: camera._fault)
    assert "has sent no colour" in str(camera._fault)


def test_one_of_several_cameras_is_never_guessed(play, monkeypatch):
    monkeypatch.setattr(realsense, "_on_usb", lambda: ["RealSense 435", "RealSense 405"])
    with pytest.raises(DeviceFault, match="set `serial`"):
        play(recording=None)


def test_a_mode_that_it_lacks_is_named(play):
    with pytest.raises(DeviceFault, match="640×48 at 30 fps"):
        play(width=640)


def test_a_missing_recording_is_bad_input(play):
    with pytest.raises(InputError, match="nothing"):
        play(recording="nothing.db3")


def test_init_lists_cameras_from_sysfs_alone(tmp_path, monkeypatch):
    for port, name in {"1-1": "Keyboard", "2-1": "Intel(R) RealSense(TM) Depth Camera 435"}.items():
        (tmp_path / port).mkdir()
        (tmp_path / port / "product").write_text(f"{name}\n")
    monkeypatch.setattr(realsense, "USB_DEVICES", tmp_path)
    (found,) = RealSenseDriver.plugged_in()
    assert "435" in found.description and found.doubt is None
