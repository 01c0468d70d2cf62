import time
from contextlib import ExitStack
from unittest.mock import Mock

import mido
import pytest
import rtmidi

from keys_support import bench, collect, score, start, until
from xebench.errors import DeviceFault
from xebench_adapters.emulators.world import PRESSED_DEPTH, REST_DEPTH, World
from xebench_adapters.keys import alsa
from xebench_adapters.keys.alsa import inputs
from xebench_adapters.keys.midi import MidiDriver


@pytest.fixture
def connect():
    opened = []

    def call(on=None, **settings):
        opened.extend(MidiDriver(**settings).build("piano", on or bench("piano-seq")))
        opened[-1].connect()
        return opened[-1]

    yield call
    for device in opened:
        device.close()


@pytest.mark.parametrize("release", [(0x80, 64), (0x90, 0)])
def test_either_form_of_release_gives_three_presses(connect, release):
    piano = connect()
    t0_ns = start(piano)
    for note in (60, 62, 64):
        piano.port.send((0x90, note, 70))
        assert piano.unready() == f"note {note} is held down"
        piano.port.send((release[0], note, release[1]))
    events = collect(piano, 6)
    assert [event.data["kind"] for event in events] == ["note_on", "note_off"] * 3
    verdict = score("piano-seq", t0_ns, events)
    assert (verdict.success, verdict.metrics["velocities"]) == (True, [70, 70, 70])
    assert piano.unready() is None


def test_a_note_is_stamped_on_arrival_however_late_it_is_read(connect):
    piano = connect()
    time.sleep(0.05)
    before_ns = time.monotonic_ns()
    piano.port.send((0x90, 60, 70))
    after_ns = time.monotonic_ns()
    time.sleep(0.05)
    (event,) = piano.read()
    assert before_ns <= event.timestamp_ns <= after_ns
    assert (event.data["stamp"], event.data["delta_s"]) == ("arrival", 0.0)


def test_a_silent_unplug_is_a_fault_but_silence_is_not(connect):
    piano = connect()
    start(piano)
    piano.port.send((0x90, 60, 70))
    collect(piano, 1)
    time.sleep(0.15)
    assert piano.read() == []
    piano.port.plug.pull()
    with pytest.raises(DeviceFault) as fault:
        collect(piano, 1)
    assert fault.value.reason == "midi_lost"
    start(piano)
    assert piano.unready() is None
    piano.port.send((0x90, 62, 70))
    assert collect(piano, 1)[0].data["note"] == 62


def test_a_note_that_follows_lost_messages_is_a_fault_and_no_wrong_note(connect):
    piano = connect()
    start(piano)
    piano.port.overflowed = lambda: True
    piano.port.send((0x90, 62, 70))
    with pytest.raises(DeviceFault) as fault:
        piano.read()
    assert fault.value.reason == "midi_overflow"
    del piano.port.overflowed
    start(piano)
    piano.port.send((0x90, 60, 70))
    assert collect(piano, 1)[0].data["note"] == 60


def test_a_malformed_message_is_counted(connect):
    piano = connect()
    for message in ((), (0x90, 60), (0x90, 200, 1), (0x3C, 1, 1), (0xF4,), (0xE0,)):
        piano.port.send(message)
    assert (piano.read(), piano.health()["bad_frames"]) == ([], 6)


def test_a_layered_piano_is_heard_on_one_channel(connect):
    piano = connect(channel=2)
    piano.port.send((0x90, 60, 70))
    piano.port.send((0x91, 60, 71))
    assert [(e.data["channel"], e.data["velocity"]) for e in piano.read()] == [(2, 71)]


def test_a_faster_finger_plays_louder(connect):
    on = bench("piano-seq")
    piano, world = connect(on), on.shared(World)
    velocities = []
    for seconds in (0.02 / 0.11, 0.01 / 0.11):
        world.move({"middle": PRESSED_DEPTH}, seconds)
        (event,) = collect(piano, 1)
        velocities.append((event.data["note"], event.data["velocity"]))
        world.move({"middle": REST_DEPTH}, 0)
        assert collect(piano, 1)[0].data["kind"] == "note_off"
        until(lambda: piano.unready() is None)
    assert velocities == [(62, 67), (62, 86)]


def test_port_numbers_and_the_loopback_are_left_out():
    ports = ["Midi Through:Midi Through Port-0 14:0", "P-45:P-45 MIDI 1 24:0", None, "a:b:c 128:1"]
    assert [found.name for found in inputs(ports)] == ["P-45 MIDI 1", "b:c"]


def test_a_recorded_performance_arrives_whole(connect, shared):
    piano = connect()
    played = [m for m in mido.MidiFile(shared / "data/midi/mozart_k265_var1.mid") if not m.is_meta]
    for message in played:
        piano.port.send(message.bytes())
    events = piano.read()
    notes = [(e.data["note"], e.data["velocity"]) for e in events if e.data["kind"] == "note_on"]
    assert len(events) == len(played)
    assert (len(notes), min(v for _, v in notes), max(v for _, v in notes)) == (219, 23, 87)
    assert notes == [(m.note, m.velocity) for m in played if m.type == "note_on" and m.velocity]
    assert piano.unready() is None


@pytest.mark.parametrize("message", [(0xB0, 120, 0), (0xB0, 123, 0), (0xFF,)])
def test_a_message_that_ends_every_note_leaves_none_held(connect, message):
    piano = connect()
    piano.port.send((0x90, 60, 70))
    piano.port.send((0xB0, 64, 0))
    assert piano.unready() == "note 60 is held down"
    piano.port.send(message)
    assert piano.unready() is None


PIANO, OTHER = "Piano:Piano MIDI 1 130:0", "Other:Other MIDI 1 129:0"


@pytest.mark.parametrize(
    ("listings", "refusal", "words"),
    [
        ([[PIANO], [OTHER, PIANO]], None, "devices changed"),
        ([rtmidi.InvalidPortError("error looking for port name!")], None, "devices changed"),
        ([[PIANO]], rtmidi.SystemError("error making port connection."), "another program holds"),
    ],
)
def test_a_port_that_moves_or_is_held_is_not_opened(monkeypatch, listings, refusal, words):
    client = Mock(**{"get_ports.side_effect": listings, "open_port.side_effect": refusal})
    monkeypatch.setattr(alsa, "sequencer_problem", lambda: None)
    monkeypatch.setattr(alsa, "_client", lambda stack, name: client)
    with ExitStack() as stack, pytest.raises((OSError, DeviceFault), match=words):
        alsa.AlsaInput({}).open(stack, print)
