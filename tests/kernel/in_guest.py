"""The tests that run inside the guest. Its speed varies widely, so they check order and content."""

import os
import select
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import evdev
import mido
import pytest
from evdev import AbsInfo, UInput
from evdev import ecodes as e

from kernel import gadget
from keys_support import bench, collect, evemu, start, until
from xebench.errors import DeviceFault
from xebench.models import Observation
from xebench.recording.images import pixels
from xebench.rig.draft import draft, survey
from xebench.rig.file import load_driver, read_rig
from xebench_adapters.keys import alsa

KEYBOARD, PIANO = {"driver": "keyboard", "serial": "K-1"}, {"driver": "midi", "serial": "K-1"}
TASKS = [("keypress-ldr", "keyboard"), ("piano-seq", "midi")]


@pytest.fixture(scope="module", autouse=True)
def _gadget():
    gadget.create()


@pytest.fixture(autouse=True)
def _plugged_in(_gadget):
    gadget.plug()


@contextmanager
def connected(table):
    (device,) = load_driver(table, "rig").build("device", bench(emulate=False))
    with closing(device):
        device.connect()
        yield device


def said(events):
    return [(event.data["kind"], event.data.get("key")) for event in events]


def send(device, kind, code, value):
    device.write(kind, code, value)
    device.syn()


@pytest.mark.parametrize(("task", "driver"), TASKS)
def test_an_unplug_makes_one_trial_invalid_and_the_next_succeeds(cli, root, task, driver):
    Path("rig.toml").write_text(
        '[devices.hand]\ndriver = "kernel.gadget:WiredHand"\nunplug = true\n'
        f'[devices.keys]\ndriver = "{driver}"\nserial = "K-1"\n'
    )
    options = ("--task", task, "--policy", "scripted", "--rig", "rig.toml", "--trials", 2)
    run = cli("run", *options, env=os.environ | {"PYTHONPATH": str(root / "tests")}).json
    lost, played = run["summary"]["trials"]
    assert (lost["invalid"], lost["reason"]) == (True, f"{driver}_lost")
    assert (played["success"], played["invalid"]) == (True, False)
    scored = cli("score", "--mcap", Path(run["output"], played["mcap"])).json
    assert (scored["success"], scored["metrics"]) == (True, played["metrics"])
    assert all(0 < seconds < 10 for seconds in scored["metrics"]["per_finger_latency_s"].values())


def test_a_held_key_has_monotonic_stamps_repeats_and_reaches_nobody_else():
    with connected(KEYBOARD) as keyboard, closing(evdev.InputDevice(keyboard.nodes[0].path)) as spy:
        t0_ns = start(keyboard)
        gadget.hold("LEFT")
        events = collect(keyboard, 4)
        assert keyboard.unready() == "LEFT is held down"
        gadget.hold(None)
        collect(keyboard, lambda seen: said(seen)[-1] == ("key_up", "LEFT"), events)
        assert said(events)[:-1] == [("key_down", "LEFT")] + [("key_repeat", "LEFT")] * (
            len(events) - 2
        )
        assert t0_ns < events[0].timestamp_ns < events[-1].timestamp_ns < time.monotonic_ns()
        assert not select.select([spy], [], [], 0)[0]
        assert keyboard.info.identity == "Test Keys K-1"
        with pytest.raises(DeviceFault, match="another program holds"), connected(KEYBOARD):
            pass


def test_a_real_overflow_is_a_fault():
    table = {"driver": "keyboard", "name": "flood"}
    with UInput(name="flood") as source, connected(table) as keyboard:
        start(keyboard)
        paused, resume, poll = threading.Event(), threading.Event(), keyboard.poll
        keyboard.poll = lambda: (paused.set(), resume.wait(), poll())
        paused.wait()
        for value in (1, 0) * 200:
            send(source, e.EV_KEY, e.KEY_LEFT, value)
        resume.set()
        events = []
        with pytest.raises(DeviceFault) as fault:
            collect(keyboard, 400, events)
    assert (fault.value.reason, said(events)) == ("keyboard_overflow", [("gap", None)])


def test_a_recorded_keyboard_plays_through_the_kernel(shared):
    table = {"driver": "keyboard", "name": "K400"}
    with UInput(name="K400") as source, connected(table) as keyboard:
        for event in evemu(shared / "data/evemu/logitech_k400_plus.events"):
            source.write(*event)
        assert said(collect(keyboard, 5)) == [
            ("key_down", "LEFTCTRL"),
            *[("key_repeat", "LEFTCTRL")] * 3,
            ("key_down", "C"),
        ]


def test_a_recorded_performance_plays_through_usb(shared):
    played = [m for m in mido.MidiFile(shared / "data/midi/mozart_k265_var1.mid") if not m.is_meta]
    with connected(PIANO) as piano:
        events = []
        for first in range(0, len(played), 20):
            gadget.play(b"".join(message.bin() for message in played[first : first + 20]))
            collect(piano, min(first + 20, len(played)), events)
    notes = [(x.data["note"], x.data["velocity"]) for x in events if x.data["kind"] == "note_on"]
    assert notes == [(m.note, m.velocity) for m in played if m.type == "note_on" and m.velocity]
    assert len(notes) == 219


def test_running_status_and_active_sensing_give_plain_notes():
    with connected(PIANO) as piano:
        gadget.play((0xFE, 0x90, 60, 70, 0xF8, 60, 0))
        assert [event.data["kind"] for event in collect(piano, 2)] == ["note_on", "note_off"]


def test_a_replug_between_two_looks_is_noticed():
    with connected(PIANO) as piano:
        piano.poll = lambda: time.sleep(0.05)
        time.sleep(0.3)
        names = alsa.list_ports()
        assert piano.port.present()
        gadget.unplug()
        gadget.plug()
        assert alsa.list_ports() == names
        assert not piano.port.present()


def test_a_real_midi_overflow_is_a_fault_of_that_reader_alone():
    with connected(PIANO) as held, connected(PIANO) as other:
        resume = threading.Event()
        held.port._client.set_callback(lambda *_: resume.wait())
        try:
            for _ in range(15):
                gadget.play((0xB0, 1, 1) * 20)
                collect(other, 20)
        finally:
            resume.set()
        with pytest.raises(DeviceFault) as fault:
            collect(held, 1)
        assert fault.value.reason == "midi_overflow"
        start(held)
        gadget.play((0x90, 60, 70, 60, 0))
        assert collect(held, 2)[0].data["note"] == collect(other, 2)[0].data["note"] == 60


def test_a_piano_closes_while_it_is_being_played(monkeypatch):
    monkeypatch.setattr(alsa.AlsaInput, "overflowed", lambda self: False)  # a flood may
    done = threading.Event()

    def flood():
        while not done.is_set():
            gadget.play((0xB0, 1, 1) * 4)

    player = threading.Thread(target=flood)
    player.start()
    try:
        for _ in range(40):
            with connected(PIANO) as piano:
                assert collect(piano, 3)[-1].data["kind"] == "control_change"
    finally:
        done.set()
        player.join()


@pytest.mark.parametrize("form", ["jpeg", "raw"])
def test_a_camera_gives_frames_with_its_drivers_stamps(form):
    table = {"driver": "opencv", "width": 320, "height": 180, "format": form}
    with connected(table) as camera:
        t0_ns = start(camera)
        events = collect(camera, 5)
    stamps = [event.timestamp_ns for event in events]
    assert {event.data["stamp"] for event in events} == {"driver"}
    assert stamps == sorted(set(stamps))
    assert t0_ns < stamps[-1] < time.monotonic_ns() + 10**9
    image = pixels(events[-1].data)
    assert image.shape == (180, 320, 3)
    red, green, blue = image[-5, 60]  # the second bar of the test pattern is yellow
    assert min(red, green) > 150 > 50 > blue


def test_a_mode_that_the_camera_lacks_is_refused():
    table = {"driver": "opencv", "width": 333, "height": 222}
    with pytest.raises(DeviceFault, match=r"offers width = \d+"), connected(table):
        pass


def test_a_camera_in_use_is_named():
    table = {"driver": "opencv"}
    with connected(table), pytest.raises(DeviceFault, match="fuser"), connected(table):
        pass


def test_a_camera_that_goes_away_is_a_fault():
    with connected({"driver": "opencv", "width": 320, "height": 180}) as camera:
        Path("/sys/bus/platform/drivers/vivid/unbind").write_text("vivid.0")
        with pytest.raises(DeviceFault) as fault:
            collect(camera, 10**6)
    Path("/sys/bus/platform/drivers/vivid/bind").write_text("vivid.0")
    assert fault.value.reason in ("camera_lost", "camera_stale")


def fingers(device):
    def asked():
        action = device.action(Observation("keypress-ldr", "", 0, 0, []))
        return action.parameters if action.kind == "fingers" else None

    return until(asked)


def test_a_gamepad_drives_the_fingers_until_it_is_unplugged():
    stick, hat = AbsInfo(128, 0, 255, 0, 0, 0), AbsInfo(0, -1, 1, 0, 0, 0)
    axes = [(code, stick) for code in (e.ABS_X, e.ABS_Y, e.ABS_RX, e.ABS_RY)]
    axes += [(e.ABS_HAT0X, hat), (e.ABS_HAT0Y, hat)]
    source = UInput({e.EV_KEY: [e.BTN_SOUTH, e.BTN_START], e.EV_ABS: axes}, name="pad")
    with connected({"driver": "gamepad"}) as pad:
        assert pad.unready() is None
        send(source, e.EV_ABS, e.ABS_X, 0)
        assert fingers(pad) == {"index": 1, "middle": 0, "ring": 0}
        send(source, e.EV_ABS, e.ABS_HAT0Y, 1)
        assert fingers(pad) == {"index": 1, "middle": 1, "ring": 0}
        source.close()
        with pytest.raises(DeviceFault, match="unplugged"):
            collect(pad, 1)


def test_a_spacemouse_lets_go_when_it_falls_silent():
    source = UInput({e.EV_KEY: [e.BTN_0, e.BTN_1], e.EV_REL: list(range(6))}, name="cap")
    with source, connected({"driver": "spacemouse"}) as mouse:
        until(lambda: send(source, e.EV_REL, e.REL_X, 350) or mouse.fingers() == [0, 0, 1])
        send(source, e.EV_REL, e.REL_X, 0)
        until(lambda: mouse.unready() is None)


def test_init_finds_the_keyboard_the_piano_and_the_camera(monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "")
    candidates, _ = survey()
    assert {"keyboard", "midi", "opencv"} <= {driver for driver, _ in candidates}
    Path("rig.toml").write_text(draft(candidates))
    tables = read_rig(Path("rig.toml")).devices
    assert tables["keyboard"] == KEYBOARD | {"name": "Test Keys"}
    assert tables["midi"] == PIANO | {"name": "Keys MIDI 1"}
    for name in ("keyboard", "midi"):
        with connected(tables[name]) as device:
            assert (device.info.origin, device.info.manufacturer) == ("real", "Test")
