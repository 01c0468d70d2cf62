"""An Inspire RH56's registers, behind its serial protocol."""

import numpy as np

from xebench.rig.devices import Joints, Vector
from xebench_adapters.emulators.emulator import AnsweringEmulator
from xebench_adapters.emulators.faults import Faults
from xebench_adapters.emulators.servos import Servos
from xebench_adapters.emulators.world import World
from xebench_adapters.hands import inspire_frames as rh56

MILLIAMPS_PER_N = 150
GRAMS_PER_N = 102
_KNUCKLES = {"index": "index", "middle": "middle", "ring": "ring", "thumb": "thumb_bend"}


class InspireEmulator(AnsweringEmulator):
    def __init__(
        self, name: str, faults: Faults, world: World, joints: Joints, hand_id: int
    ) -> None:
        super().__init__(name, faults)
        self.servos = Servos(world, joints, _KNUCKLES)
        self.registers = bytearray(1 << 16)
        self.readings: dict[int, list[int]] = {}
        """By address, six values to report in place of the true ones."""
        self._hand_id = hand_id
        self._closed, self._range = joints.upper, joints.upper - joints.lower

    def answer(self, received: bytearray) -> list[bytes]:
        replies = []
        while request := rh56.take_frame(received, rh56.REQUEST):
            if request.hand_id == self._hand_id:
                obey = self._read if request.command == rh56.READ else self._write
                body = obey(request.address, request.body)
                replies.append(request._replace(body=body).encode(rh56.REPLY))
        return replies

    def _read(self, address: int, body: bytes) -> bytes:
        loads = self.servos.loads()
        self._sense(rh56.ANGLE, (self._closed - self.servos.state()[0]) / self._range * rh56.OPEN)
        self._sense(rh56.FORCE, loads * GRAMS_PER_N)
        self._sense(rh56.CURRENT, loads * MILLIAMPS_PER_N)
        return bytes(self.registers[address : address + sum(body[:1])])

    def _sense(self, address: int, values: Vector) -> None:
        units = self.readings.get(address) or values.round().astype(int).tolist()
        rh56.SIX.pack_into(self.registers, address, *units)

    def _write(self, address: int, body: bytes) -> bytes:
        self.registers[address : address + len(body)] = body
        if address == rh56.CLEAR_ERRORS:
            self.registers[rh56.ERRORS : rh56.ERRORS + 6] = bytes(6)
        elif address == rh56.ANGLE_SET:
            angles = np.array(rh56.SIX.unpack_from(self.registers, address))
            targets = self._closed - angles / rh56.OPEN * self._range
            self.servos.head_for(np.where(angles < 0, self.servos.state()[0], targets))
        return b"\x01"
