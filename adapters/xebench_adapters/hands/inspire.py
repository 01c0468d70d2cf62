"""Inspire RH56: six linear actuators behind a serial or RS-485 adapter."""

import struct
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np

from xebench.errors import DeviceFault, SafetyStop
from xebench.rig.devices import Bench, Device, Driver, Vector
from xebench.rig.plugged import Plugged
from xebench_adapters.emulators.faults import Faults
from xebench_adapters.emulators.hands.inspire import InspireEmulator
from xebench_adapters.emulators.world import World
from xebench_adapters.hands import inspire_frames as rh56
from xebench_adapters.hands.hand import hand_info, joints_of
from xebench_adapters.hands.stopping import StoppableBusHand
from xebench_adapters.ports import candidates
from xebench_adapters.serial_line import BadReply, Baud, Identity, SerialLine

JOINTS = joints_of(
    dict.fromkeys(("little", "ring", "middle", "index"), (0.0, 1.7, 4.0))
    | {"thumb_bend": (0.0, 0.5, 1.2), "thumb_rotation": (-0.1, 1.3, 1.8)}
)
"""The hand's angles have no unit. They are spread evenly over these nominal ranges. The
top speeds are those at full `speed`."""
_RAD_PER_UNIT = (JOINTS.upper - JOINTS.lower) / rh56.OPEN
_LOADS = struct.Struct("<6h6h6B")
"""Forces, currents and errors, which lie next to each other."""

OVERLOADS = {0x01: "has stalled", 0x02: "overheated", 0x04: "draws too much current"}
BREAKDOWNS = {0x08: "has a motor fault", 0x10: "has lost its link inside the hand"}
CLEAR_S = 0.05


class InspireDriver(Driver, frozen=True, kw_only=True):
    """The `inspire` driver: an Inspire RH56's settings in the rig file."""

    serial: Identity
    baud: Baud = 115_200
    hand_id: Annotated[int, msgspec.Meta(ge=1, le=254)] = 1
    rate_hz: Annotated[float, msgspec.Meta(ge=10, le=200)] = 50.0
    force_limit_g: Annotated[int, msgspec.Meta(ge=50, le=1000)] = 500
    """In the hand's own units. A finger starts to brake here, and overshoots with `speed`."""
    speed: Annotated[int, msgspec.Meta(ge=10, le=rh56.FULL_SPEED)] = 100
    """The default is the fastest at which a measured hand, limited to 500, peaked under 1000.

    On one RH56DFX, correlllab/rh56_controller measured peaks of 478, 524, 825, 996, 1073, 1246
    and 1556 at speeds of 10, 25, 50, 100, 250, 500 and 1000. 25 is too slow for three keys in 10 s.
    """
    emulator: Faults = msgspec.field(default_factory=Faults)

    @classmethod
    def plugged_in(cls) -> Sequence[Plugged]:
        return candidates("hand")

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        emulator = None
        if bench.emulate:
            world = bench.shared(World)
            emulator = InspireEmulator(name, self.emulator, world, JOINTS, self.hand_id)
        return [Inspire(self, bench, emulator)]

    def own_process(self, bench: Bench) -> bool:
        return True  # so that the hand is stopped even if xebench is killed


class Inspire(StoppableBusHand):
    """An Inspire RH56 hand on a serial line.

    Its actuators cannot be released, so its safe state is to stay where it is measured.
    """

    longest_exchange = 56

    def __init__(
        self, settings: InspireDriver, bench: Bench, emulator: InspireEmulator | None
    ) -> None:
        info = hand_info("Inspire Robots", "Inspire RH56", settings.serial, settings.rate_hz)
        line = SerialLine(settings.serial, settings.baud, emulator)
        super().__init__(info, bench.operator, emulator, line, settings.baud)
        self._settings = settings
        if emulator:
            emulator.driving = lambda: self.driving
        # Targets that outran the fingers would turn a press back before it reached its key.
        self.joints = replace(JOINTS, max_speed=JOINTS.max_speed * settings.speed / rh56.FULL_SPEED)

    def read_state(self) -> None:
        was_enabled = self.enabled
        angles = self._angles()
        stamp_ns = self.bus.line.arrived_ns
        self.bus.note_round_trip()
        loads = np.array(_LOADS.unpack(self._read(rh56.FORCE, _LOADS.size)), dtype=np.float64)
        force, current, errors = loads.reshape(3, 6)
        self.require_possible("force", force, -10_000, 10_000)
        self.require_possible("current", current, -5000, 5000)
        position = JOINTS.upper - angles * _RAD_PER_UNIT
        force_n = force * rh56.NEWTONS_PER_UNIT
        self.report(stamp_ns, position, effort=current / 1000, force_n=force_n)
        if was_enabled:
            self._check_errors(errors.astype(int).tolist())

    def write_targets(self, targets: Vector) -> None:
        request = self._aim(_units(targets))
        with self.bus.wire:  # so that this cannot follow a stop's packet
            if self.stopped:
                return
            self.bus.send(request.encode(rh56.REQUEST))
        self._require_taken(request, self._reply(request))

    def power_up(self) -> None:
        # Raising a limit or clearing an error would resume the move to an old target.
        for step in (
            self._stay,
            partial(self._ensure, rh56.FORCE_SET, self._settings.force_limit_g),
            partial(self._ensure, rh56.SPEED_SET, self._settings.speed),
            partial(self._write, self._frame(rh56.WRITE, rh56.CLEAR_ERRORS, b"\x01")),
        ):
            self.yield_to_stop()
            self.bus.transact(step)
        time.sleep(CLEAR_S)

    def cut_power(self) -> None:
        if (position := self._position) is not None:
            self.bus.interject(self._aim(_units(position)).encode(rh56.REQUEST))

    def power_down(self) -> Sequence[str]:
        self.bus.transact(self._stay)
        return []

    def health(self) -> dict[str, Any]:
        settings = self._settings
        return super().health() | {"speed": settings.speed, "force_limit_g": settings.force_limit_g}

    def _stay(self) -> None:
        self._write(self._aim(self._angles()))

    def _angles(self) -> Vector:
        angles = np.array(rh56.SIX.unpack(self._read(rh56.ANGLE, rh56.SIX.size)), dtype=np.float64)
        self.require_possible("angle", angles, -50, rh56.OPEN + 50)
        return angles

    def _aim(self, angles: Vector) -> rh56.Frame:
        units = angles.clip(0, rh56.OPEN).round().astype(int).tolist()
        return self._frame(rh56.WRITE, rh56.ANGLE_SET, rh56.SIX.pack(*units))

    def _check_errors(self, errors: list[int]) -> None:
        for name, bits in zip(JOINTS.names, errors, strict=True):
            for cause in (text for bit, text in OVERLOADS.items() if bits & bit):
                raise SafetyStop(f"{self.info.identity}: {name} {cause}; free it and let it cool")
            for cause in (text for bit, text in BREAKDOWNS.items() if bits & bit):
                detail = f"{self.info.identity}: {name} {cause}; switch the hand off and on"
                raise DeviceFault("hand_fault", detail)

    def _ensure(self, address: int, value: int) -> None:
        self._write(self._frame(rh56.WRITE, address, data := rh56.SIX.pack(*[value] * 6)))
        if self._read(address, len(data)) != data:
            raise BadReply(f"register {address} did not take {value}")

    def _read(self, address: int, size: int) -> bytes:
        if len(data := self._ask(self._frame(rh56.READ, address, bytes([size])))) != size:
            raise BadReply(f"register {address} gave {len(data)} bytes, not {size}")
        return data

    def _write(self, request: rh56.Frame) -> None:
        self._require_taken(request, self._ask(request))

    def _require_taken(self, request: rh56.Frame, reply: bytes) -> None:
        if reply != b"\x01":
            raise BadReply(f"the write to register {request.address} was refused")

    def _frame(self, command: int, address: int, body: bytes) -> rh56.Frame:
        return rh56.Frame(self._settings.hand_id, command, address, body)

    def _ask(self, request: rh56.Frame) -> bytes:
        self.bus.send(request.encode(rh56.REQUEST))
        return self._reply(request)

    def _reply(self, request: rh56.Frame) -> bytes:
        received = bytearray()
        while data := self.bus.receive():
            received += data
            while reply := rh56.take_frame(received, rh56.REPLY):
                if reply[:3] == request[:3]:
                    return reply.body
        raise BadReply("no valid reply; check the power, the cable, `baud` and `hand_id`")


def _units(position: Vector) -> Vector:
    """The hand's own angles for a position in rad."""
    return (JOINTS.upper - position) / _RAD_PER_UNIT
