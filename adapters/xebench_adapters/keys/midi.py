"""The MIDI keyboard that the robot plays."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Annotated, Protocol

import msgspec

from xebench.errors import DeviceFault
from xebench.loading import extra
from xebench.models import Event
from xebench.rig.devices import Bench, Device
from xebench.rig.plugged import Plugged
from xebench.topics import MIDI
from xebench_adapters import finding
from xebench_adapters.emulators.plug import Plug, Unplugging
from xebench_adapters.emulators.sensors.piano import EmulatedPiano
from xebench_adapters.emulators.world import World
from xebench_adapters.finding import Found, Selector
from xebench_adapters.found_device import FoundDevice
from xebench_adapters.keys import alsa
from xebench_adapters.layouts import keys_under_fingers

with extra("rig"):
    import mido

PRESENCE_EVERY_S = 0.05
ALL_SOUND_OFF, ALL_NOTES_OFF = 120, 123
"""Control changes that end every note, with no `note_off` for each."""


class MidiDriver(Selector, frozen=True, kw_only=True):
    """The `midi` driver: which MIDI keyboard the robot plays."""

    channel: Annotated[int, msgspec.Meta(ge=1, le=16)] | None = None
    """Hear only this channel, for a piano that sends each note on two."""
    emulator: Unplugging = Unplugging()

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        if not bench.emulate:
            return [Piano(alsa.AlsaInput(self.wanted), self.channel)]
        notes = keys_under_fingers(bench.layout, "midi")
        emulator = EmulatedPiano(bench.shared(World), notes, self.emulator, self.channel or 1)
        return [Piano(emulator, self.channel, emulator.plug)]

    @classmethod
    def plugged_in(cls) -> Sequence[Plugged]:
        if not any(finding.SYSFS.glob("sound/midiC*")):
            return []
        if problem := alsa.sequencer_problem():
            return [Plugged("midi", "a MIDI device", problem=problem)]
        found = alsa.list_ports()
        doubt = "it is not on USB, so it may be a program's port"
        return [
            Plugged("midi", p.name, p.keys(found), None if p.usb_port else doubt) for p in found
        ]


class Port(Protocol):
    """A source of MIDI messages: the ALSA sequencer, or an emulator."""

    def open(self, stack: ExitStack, receive: alsa.Receiver) -> Found:
        """Open the port, which closes with the stack."""

    def present(self) -> bool:
        """Whether it is still the device that was opened. Nothing else tells of an unplug."""

    def overflowed(self) -> bool:
        """Whether messages have been lost since it was opened."""


class Piano(FoundDevice):
    """The MIDI keyboard that the robot plays.

    MIDI has no absolute time, so each message is stamped as it arrives, and says so.
    """

    def __init__(self, port: Port, channel: int | None, plug: Plug | None = None) -> None:
        super().__init__("midi", (MIDI,), plug)
        self.port = port
        self._channel = channel
        self._down: frozenset[int] = frozenset()

    def open(self) -> None:
        self._down = frozenset()
        self.adopt(self.port.open(self.stack, self._receive))

    def _receive(self, raw: list[int], delta_s: float) -> None:
        now_ns = time.monotonic_ns()
        try:
            data = mido.Message.from_bytes(raw).dict()
        except (ValueError, IndexError):
            self.counts["bad_frames"] += 1
            return
        del data["time"]
        kind = data.pop("type")
        if "channel" in data:
            data["channel"] += 1
            if self._channel not in (None, data["channel"]):
                return
        if kind == "note_on" and data["velocity"] > 0:
            self._down |= {data["note"]}
        elif kind in ("note_on", "note_off"):
            kind, self._down = "note_off", self._down - {data["note"]}
        elif kind == "reset" or data.get("control") in (ALL_SOUND_OFF, ALL_NOTES_OFF):
            self._down = frozenset()
        self.emit(
            Event(MIDI, now_ns, {"kind": kind, **data, "delta_s": delta_s, "stamp": "arrival"})
        )

    def poll(self) -> None:
        if not self.port.present():
            detail = f"{self.info.identity} was unplugged or switched off; connect it again"
            raise DeviceFault("midi_lost", detail)
        self._require_whole()
        time.sleep(PRESENCE_EVERY_S)

    def read(self) -> list[Event]:
        # Nothing after a gap is passed on: a lost note would make the next look like a mistake.
        if events := super().read():
            self._require_whole()
        return events

    def _require_whole(self) -> None:
        if self.port.overflowed():
            detail = f"{self.info.identity} overflowed its buffer, and MIDI messages were lost"
            self.fail(DeviceFault("midi_overflow", detail))
            self.check()

    def unready(self) -> str | None:
        notes = ", ".join(map(str, sorted(self._down)))
        return f"note {notes} is held down" if notes else None
