"""A load cell under the keyboard, which answers each "?" with the grams on it and a line end."""

import time
from collections.abc import Sequence

import msgspec

from xebench.models import Event
from xebench.rig.devices import Bench, Device, DeviceInfo, Driver
from xebench.tasks.task import FINGERS
from xebench_adapters.emulators.emulator import AnsweringEmulator, EmulableDevice
from xebench_adapters.emulators.faults import Faults
from xebench_adapters.emulators.world import World
from xebench_adapters.serial_line import BadReply, Bus, SerialLine

TOPIC = "/keyboard/load"
RATE_HZ = 50
NEWTONS_PER_GRAM = 0.00981


class LoadCellDriver(Driver, frozen=True, kw_only=True):
    """Its fields are the keys of its table in the rig file."""

    serial: str
    emulator: Faults = msgspec.field(default_factory=Faults)

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        emulator = None
        if bench.emulate:
            emulator = LoadCellEmulator(name, self.emulator, bench.shared(World))
        return [LoadCell(self.serial, emulator)]


class LoadCellEmulator(AnsweringEmulator):
    def __init__(self, name: str, faults: Faults, world: World) -> None:
        super().__init__(name, faults)
        self._world = world

    def answer(self, received: bytearray) -> list[bytes]:
        grams = sum(map(self._world.force, FINGERS)) / NEWTONS_PER_GRAM
        replies = [b"%d\n" % grams] * received.count(b"?")
        received.clear()
        return replies


class LoadCell(EmulableDevice):
    def __init__(self, serial: str, emulator: LoadCellEmulator | None) -> None:
        info = DeviceInfo(
            role="touch",
            manufacturer="Example",
            model="load cell",
            serial=serial,
            topics=(TOPIC,),
            rate_hz=RATE_HZ,
        )
        super().__init__(info, emulator)
        self._bus = Bus(SerialLine(serial, 115_200, emulator), self.counts)

    def open(self) -> None:
        self._bus.line.open()

    def poll(self) -> None:
        force_n = self._bus.transact(self._weigh) * NEWTONS_PER_GRAM
        self.emit(Event(TOPIC, self._bus.line.arrived_ns, {"force_n": force_n}))
        time.sleep(1 / RATE_HZ)

    def release(self) -> None:
        self._bus.line.close()

    def _weigh(self) -> int:
        self._bus.send(b"?")
        reply = b""
        while not reply.endswith(b"\n") and (data := self._bus.receive()):
            reply += data
        if not (reply.endswith(b"\n") and reply.strip().isdigit()):
            raise BadReply("it gave no weight; check its cable")
        return int(reply)
