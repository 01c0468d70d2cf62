"""A hand with three fingers on a serial line, which takes and gives lines of text.

    P?          is answered with the three angles, in mrad
    P a b c     sets the targets
    ON limit    switches the motors on, with a current limit in mA
    OFF         switches them off

All but the first are answered with OK.
"""

from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from xebench.rig.devices import Bench, Device, Driver, Joints, Vector
from xebench_adapters.emulators.emulator import AnsweringEmulator
from xebench_adapters.emulators.faults import Faults
from xebench_adapters.emulators.hands.servos import Servos
from xebench_adapters.emulators.world import World
from xebench_adapters.hands.hand import BusHand, hand_info
from xebench_adapters.serial_line import BadReply, SerialLine

JOINTS = Joints(
    names=("index", "middle", "ring"),
    lower=np.zeros(3),  # rad
    upper=np.full(3, 1.5),
    max_speed=np.full(3, 8.0),  # rad/s
)


class TextHandDriver(Driver, frozen=True, kw_only=True):
    """Its fields are the keys of its table in the rig file."""

    serial: str
    current_ma: Annotated[int, msgspec.Meta(ge=50, le=600)] = 300
    emulator: Faults = msgspec.field(default_factory=Faults)

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        emulator = None
        if bench.emulate:
            emulator = TextHandEmulator(name, self.emulator, bench.shared(World))
        return [TextHand(self, bench, emulator)]

    def own_process(self, bench: Bench) -> bool:
        return True  # so that the hand is stopped even if xebench is killed


class TextHandEmulator(AnsweringEmulator):
    """The far end of the line. Its `servos` press the emulated keys and give the poses."""

    def __init__(self, name: str, faults: Faults, world: World) -> None:
        super().__init__(name, faults)
        knuckles = {finger: finger for finger in JOINTS.names}  # the joint that bends each finger
        self.servos = Servos(world, JOINTS, knuckles | {"thumb": "index"})  # it has no thumb
        self.servos.powered = lambda: self._on
        self._on = False

    def answer(self, received: bytearray) -> list[bytes]:
        *requests, received[:] = received.split(b"\n")
        return [self._reply(*request.decode().split()) for request in requests]

    def _reply(self, word: str, *numbers: str) -> bytes:
        if word == "P?":
            return b"%d %d %d\n" % tuple(self.servos.state()[0] * 1000)
        if word in ("ON", "OFF"):
            self._on = word == "ON"
            self.servos.halt()
        elif self._on:
            self.servos.head_for(np.array(numbers, dtype=float) / 1000)
        return b"OK\n"


class TextHand(BusHand):
    joints = JOINTS

    def __init__(
        self, settings: TextHandDriver, bench: Bench, emulator: TextHandEmulator | None
    ) -> None:
        info = hand_info("Example", "text hand", settings.serial, rate_hz=100)
        line = SerialLine(settings.serial, 115_200, emulator)
        super().__init__(info, bench.operator, emulator, line)
        self._current_ma = settings.current_ma

    def read_state(self) -> None:
        try:
            index, middle, ring = map(int, self._ask("P?").split())
        except ValueError:
            raise BadReply("it gave no angles; check its cable") from None
        self.report(self.bus.line.arrived_ns, np.array([index, middle, ring]) / 1000)

    def write_targets(self, targets: Vector) -> None:
        self._order("P " + " ".join(f"{1000 * angle:.0f}" for angle in targets))

    def power_up(self) -> None:
        self.bus.transact(lambda: self.write_targets(self.position()))  # so that it does not jump
        self.bus.transact(lambda: self._order(f"ON {self._current_ma}"))

    def power_down(self) -> Sequence[str]:
        self.bus.transact(lambda: self._order("OFF"))
        return []  # the joints that did not stop

    def _order(self, request: str) -> None:
        if self._ask(request) != b"OK\n":
            raise BadReply(f"it did not accept {request}")

    def _ask(self, request: str) -> bytes:
        self.bus.send(f"{request}\n".encode())
        reply = b""
        while not reply.endswith(b"\n"):
            if not (data := self.bus.receive()):
                raise BadReply("it does not answer; check its power and cable")
            reply += data
        return reply
