"""A MIDI keyboard with a note under each emulated finger.

Like most, it has two switches under each key, and takes the velocity from the time between them.
"""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from xebench.body import SECOND
from xebench.sensors import Key
from xebench_adapters.emulators.plug import Plug, Unplugging
from xebench_adapters.emulators.world import Crossing, World
from xebench_adapters.finding import Found
from xebench_adapters.keys.alsa import Receiver
from xebench_adapters.sim.keys import PIANO, midi_velocity

_NOTE_ON = 0x90


class EmulatedPiano:
    """An emulated MIDI keyboard, whose keys the emulated fingertips press."""

    def __init__(
        self, world: World, notes: Mapping[str, Key], faults: Unplugging, channel: int = 1
    ) -> None:
        self.plug = Plug(faults)
        self._world = world
        self._notes = {finger: int(note) for finger, note in notes.items()}
        self._status = _NOTE_ON + channel - 1
        self._receive: Receiver | None = None
        self._sent_ns: int | None = None
        self._started_ns: dict[str, int] = {}
        self._sounding: set[str] = set()

    def open(self, stack: ExitStack, receive: Receiver) -> Found:
        self.plug.connected = True
        self._receive, self._sent_ns = receive, None
        self._started_ns, self._sounding = {}, set()
        stack.callback(self._world.on_cross(PIANO.up_at, self._upper))
        stack.callback(self._world.on_cross(PIANO.down_at, self._lower))
        return Found("emulated piano", maker="xebench")

    def present(self) -> bool:
        return self.plug.connected

    def overflowed(self) -> bool:
        return False

    def send(self, message: Sequence[int]) -> None:
        now_ns = time.monotonic_ns()
        delta_s, self._sent_ns = (now_ns - (self._sent_ns or now_ns)) / SECOND, now_ns
        if self._receive and self.plug.connected:
            self._receive(list(message), delta_s)

    def _upper(self, crossing: Crossing) -> None:
        if crossing.down and crossing.finger in self._notes:
            self._started_ns[crossing.finger] = crossing.at_ns
        elif crossing.finger in self._sounding:
            self._sounding.remove(crossing.finger)
            self.send((self._status, self._notes[crossing.finger], 0))

    def _lower(self, crossing: Crossing) -> None:
        if crossing.down and (started_ns := self._started_ns.pop(crossing.finger, None)):
            speed = (PIANO.down_at - PIANO.up_at) * SECOND / max(crossing.at_ns - started_ns, 1)
            self._sounding.add(crossing.finger)
            self.send((self._status, self._notes[crossing.finger], midi_velocity(speed)))
