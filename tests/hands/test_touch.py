import math
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xebench_adapters.contract import collect, fault_of, wait_for
from xebench_adapters.emulators.world import PRESSED_DEPTH, REST_DEPTH
from xebench_adapters.tactile import sensor
from xebench_adapters.tactile.anyskin import AnySkinParser
from xebench_adapters.tactile.sensor import Sample
from xebench_adapters.tactile.serial_csv import CsvParser, SerialCsvDriver

each_sensor = pytest.mark.parametrize("driver", ["anyskin", "serial-csv"])


def csv(*columns):
    return CsvParser(SerialCsvDriver(serial="A1", columns=columns or ("ticks", "index", "ring")))


def fed(parser, data, step=1):
    return [out for at in range(0, len(data), step) for out in parser.feed(data[at : at + step])]


def skin_frame(*fields):
    return b"".join(struct.pack("<4f", 25, *xyz) for xyz in fields) + b"\r\n"


@each_sensor
def test_force_and_contact_are_measured_from_the_baseline(connect, world, driver):
    device = connect(driver, newtons_per_unit=0.002)
    device.zero()
    assert not any(event.data["contact"] for event in collect(device, 5))
    world.move({"index": PRESSED_DEPTH}, 0)
    wait_for(lambda: any(event.data["contact"] for event in device.read()))
    touching = [e.data for e in collect(device, 6) if e.data["contact"]]
    assert {data["finger"] for data in touching} == {"index"}
    assert touching[-1]["force_n"] == pytest.approx(1.4, abs=0.02)
    health = device.health()
    assert health["peak_force_n"]["index"] == pytest.approx(1.4, abs=0.02)
    assert health["mean_contact_force_n"] == {"index": pytest.approx(1.4, abs=0.02)}


@each_sensor
def test_no_force_is_claimed_without_a_scale(connect, driver):
    device = connect(driver)
    device.zero()
    assert "force_n" not in collect(device)[0].data


@each_sensor
def test_a_drifting_sensor_never_reports_a_contact_that_is_not_there(
    connect, bench, world, driver, monkeypatch
):
    monkeypatch.setattr(sensor, "BASELINE_S", 0)
    device = connect(driver, threshold=50, rate_hz=1000)
    drifts = []
    for _ in range(20):
        device.emulator.resting_level += 5
        device.read()
        collect(device, 4)
        device.zero()
        assert not any(event.data["contact"] for event in collect(device, 5))
        drifts.append(device.health()["drift"]["index"])
    assert drifts[0] == 0
    assert drifts[-1] > 85
    assert "resting level has moved" in bench.operator.warnings[0]
    world.move({"index": -REST_DEPTH}, 0)
    wait_for(lambda: any(event.data["contact"] for event in device.read()))


@each_sensor
def test_noise_on_the_line_is_counted_and_the_stream_goes_on(connect, driver):
    device = connect(driver, rate_hz=1000)
    device.emulator.faults.noise = 0.05
    wait_for(lambda: device.health().get("bad_frames", 0) >= 5)
    device.read()
    assert collect(device, 5)


def test_a_board_with_other_columns_is_refused_with_one_of_its_lines(connect):
    device = connect("serial-csv", rate_hz=2000)
    device.emulator.frame = lambda at_ns: b"1,2\r\n"
    assert "'1,2' does not fit `columns`" in str(fault_of(device))


def test_ticks_are_kept_raw_across_a_wrap(connect):
    device = connect("serial-csv", ticks_bits=16, rate_hz=200)
    ticks = [
        event.data["ticks"] for event in collect(device, 60) if event.data["finger"] == "index"
    ]
    assert device.info.ticks.modulus == 1 << 16 > max(ticks)
    assert ticks != sorted(ticks)


@pytest.mark.parametrize(
    "line",
    [b"7,1.5,-2\r\n", b"7;1.5;-2\n", b"7\t1.5\t-2\t\r\n", b" 7 ,  1.50, -2e0,\n\n", b"7 1.5 -2\n"],
)
def test_lines_as_boards_print_them_mean_the_same(line):
    assert fed(csv(), b"9,9,9\r\n" + line) == [Sample({"index": [1.5], "ring": [-2]}, 7)]


def test_a_finger_may_have_several_columns_and_others_may_be_skipped():
    parser = csv("skip", "index", "index")
    assert parser.feed(b"\nT,1,2\n") == [Sample({"index": [1, 2]})]


@pytest.mark.parametrize(
    "line",
    [b"t,a,b", b"1,2", b"1,2,3,4", b"1,,3", b"1,nan,3", b"1,4294967295,3", b"-1,2,3", b"1;2,5;3"],
)
def test_a_line_that_is_not_a_reading_is_never_taken_for_one(line):
    (problem,) = csv().feed(b"\n" + line + b"\r\n")
    assert isinstance(problem, str)


def test_an_endless_line_is_dropped_whole():
    found = fed(csv(), b"\n" + b" " * 9000 + b"1,2,3\n4,5,6\n", 1000)
    assert [out.ticks for out in found if isinstance(out, Sample)] == [4]


@given(st.lists(st.binary(max_size=40) | st.text("0123456789,.-e \nnaif").map(str.encode)))
def test_csv_recovers_from_any_bytes(pieces):
    parser = csv()
    for out in (out for piece in pieces for out in parser.feed(piece)):
        assert isinstance(out, str) or all(math.isfinite(v[0]) for v in out.values.values())
    assert parser.feed(b"\n1,2,3\n")[-1] == Sample({"index": [2], "ring": [3]}, 1)


def test_five_chips_make_82_bytes_and_temperature_is_left_out():
    frame = skin_frame(*[(1, 2, 3)] * 5)
    assert len(frame) == 82
    assert AnySkinParser(["index"], 5).feed(frame * 4) == [Sample({"index": [1, 2, 3] * 5})]


@pytest.mark.parametrize("start", range(0, 34, 3))
def test_a_line_end_inside_the_numbers_does_not_shift_the_frames(start):
    (tricky,) = struct.unpack("<f", b"\r\n\x20\x42")
    data = b"".join(skin_frame((tricky, n, 3), (4, 5, 6)) for n in range(12))[start:]
    found = [
        out for out in fed(AnySkinParser(["index", "ring"], 1), data, 7) if not isinstance(out, str)
    ]
    assert len(found) >= 7
    assert found == [
        Sample({"index": [tricky, n, 3], "ring": [4, 5, 6]}) for n in range(12 - len(found), 12)
    ]


@given(st.binary(max_size=300), st.integers(1, 200), st.integers())
def test_anyskin_recovers_from_any_bytes(noise, step, seed):
    draw = random.Random(seed)
    fields = [[float(draw.randint(-900, 900)) for _ in range(3)] for _ in range(16)]
    frames = [skin_frame(xyz) for xyz in fields]
    found = fed(AnySkinParser(["index"], 1), b"".join([*frames[:6], noise, *frames[6:]]), step)
    assert found[-3:] == [Sample({"index": xyz}) for xyz in fields[-3:]]
    samples = [out for out in found if isinstance(out, Sample)]
    assert all(abs(value) <= 1e5 for out in samples for value in out.values["index"])


def test_the_wrong_number_of_chips_gives_no_reading():
    found = AnySkinParser(["index"], 4).feed(skin_frame(*[(1, 2, 3)] * 5) * 20)
    assert found
    assert all("`magnetometers`" in problem for problem in found)
