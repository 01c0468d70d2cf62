"""A hand of bus servos, whatever their maker: what the rig file describes, and how it is driven."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, ClassVar

import msgspec

from xebench.errors import DeviceFault, InputError, SafetyStop
from xebench.rig.devices import Bench, Driver, Vector, required
from xebench_adapters.emulators.faults import Faults
from xebench_adapters.emulators.hands.servo_bus import ServoBusEmulator
from xebench_adapters.emulators.hands.servos import (
    Servos,
    check_knuckles,
    find_knuckles,
    tell_guessed_knuckles,
)
from xebench_adapters.emulators.world import World
from xebench_adapters.hands.hand import hand_info
from xebench_adapters.hands.servo_chain import Chain, Register
from xebench_adapters.hands.servo_joints import (
    FULL_TURN,
    MOST_JOINTS,
    Encoder,
    JointTable,
)
from xebench_adapters.hands.stopping import StoppableBusHand
from xebench_adapters.serial_line import BadReply, Baud, Identity, SerialLine

CHECK_EVERY_S = 0.1


class ServoDriver(Driver, frozen=True, kw_only=True):
    """The keys that the `dynamixel` and `feetech` drivers share."""

    BAUDS: ClassVar[tuple[int, ...]]
    """The rates to which the maker's motors can be set."""

    serial: Identity
    model: Annotated[str, msgspec.Meta(min_length=1)] = "Servo hand"
    """What the hand is called in results."""
    baud: Baud = 1_000_000
    rate_hz: Annotated[float, msgspec.Meta(ge=10, le=500)] = 50.0
    max_speed: Annotated[float, msgspec.Meta(gt=0, le=20)] = 4.0
    """rad/s"""
    torque_limit_percent: Annotated[float, msgspec.Meta(ge=1, le=100)] = 30.0
    """For motors that cannot limit their current: the share of the supply voltage they may use."""
    joints: Annotated[dict[str, Any], msgspec.Meta(max_length=MOST_JOINTS)] = msgspec.field(
        default_factory=dict
    )
    """By name, each a `ServoJoint`. They are checked one by one, so that an error can name it."""
    knuckles: dict[str, str] = msgspec.field(default_factory=dict)
    """By finger, the joint that bends it in a rehearsal."""
    emulator: Faults = msgspec.field(default_factory=Faults)

    def __post_init__(self) -> None:
        if self.baud not in self.BAUDS:
            rates = ", ".join(map(str, sorted(self.BAUDS)))
            raise ValueError(f"`baud` is {self.baud}, and these motors have only {rates}")
        if self.joints:
            self.table()
        check_knuckles(self.knuckles, self.joints)

    def encoder(self) -> Encoder:
        return FULL_TURN

    def table(self) -> JointTable:
        if not self.joints:
            raise InputError("the hand has no `joints`; `xebench calibrate servos` writes them")
        return JointTable(self.joints, self.encoder(), self.max_speed)

    def emulated_joints(self, bench: Bench) -> Servos:
        joints = self.table().joints
        return Servos(bench.shared(World), joints, find_knuckles(joints, self.knuckles))

    def own_process(self, bench: Bench) -> bool:
        return True  # so that the hand is switched off even if xebench is killed


class ServoHand(StoppableBusHand):
    """A hand of servos on one serial line. Its safe state is torque off.

    A subclass sets `chain`, and adds what its maker's motors do in their own way.
    """

    chain: Chain

    def __init__(
        self, maker: str, settings: ServoDriver, bench: Bench, emulator: ServoBusEmulator | None
    ) -> None:
        self.table = settings.table()
        self.joints = self.table.joints
        self.longest_exchange = 30 + 21 * len(self.table.ids)
        info = hand_info(maker, settings.model, settings.serial, settings.rate_hz)
        info = msgspec.structs.replace(info, joint_map=self.table.digest())
        line = SerialLine(settings.serial, settings.baud, emulator)
        super().__init__(info, bench.operator, emulator, line, settings.baud)
        self.zeros = [0] * len(self.table.ids)
        self._torque_off = b""
        self._knuckles = settings.knuckles
        self._check_due = 0.0

    @required
    def identify(self, models: list[int]) -> None:
        """Raise OSError unless the motors are of a kind that can be driven. It only reads."""
        raise NotImplementedError

    @required
    def read_motion(self) -> tuple[Vector, Vector, Vector]:
        """The motors' own position in ticks, velocity in rad/s and effort."""
        raise NotImplementedError

    @required
    def goal_packet(self, ticks: list[int]) -> bytes:
        raise NotImplementedError

    @required
    def set_limits(self) -> None:
        """With the torque off, make the motors ready for their first goal."""
        raise NotImplementedError

    @required
    def motor_faults(self) -> Iterator[SafetyStop | DeviceFault]:
        """What the motors say is wrong with them, overloads first. The bus is held."""
        raise NotImplementedError

    def open(self) -> None:
        super().open()
        if self.emulator:
            tell_guessed_knuckles(self.joints, self._knuckles, self._operator)
        self._torque_off = self.chain.write_packet(self.chain.TORQUE, [(0,)] * len(self.zeros))
        try:
            models = self.values(self.chain.MODEL)
        except BadReply as error:
            raise OSError(self.bus.once(self._who_answers) or str(error)) from None
        self.identify(models)
        self.powered = any(self.values(self.chain.TORQUE))
        if self.powered and self.stopped:  # the stop came while it was out of reach
            self.cut_power()

    def _who_answers(self) -> str | None:
        """How the motors on the line differ from those of the rig file."""
        chain, line, baud = self.chain, self.bus.line, self.bus.line.baud
        if found := chain.search([baud]):
            missing = ", ".join(self.table.label(m) for m in chain.ids if m not in found)
            if not missing:
                return None
            return (
                f"no reply from {missing}; at {baud} baud the ids that answer are "
                f"{', '.join(map(str, found))}; correct `id` or check the cables"
            )
        if found := chain.search([other for other in chain.BAUDS if other != baud], chain.ids[:4]):
            right, line.baud = line.baud, baud
            return (
                f"no motor answers at {baud} baud, but motor {min(found)} does at {right}; "
                f"set `baud = {right}`"
            )
        return (
            f"no motor answers at {baud} baud, nor does motor {chain.ids[0]} at any other rate; "
            "check the power, the cables and `driver`, or run `xebench calibrate servos --list`"
        )

    def read_state(self) -> None:
        asked_ns = time.monotonic_ns()
        ticks, velocity, effort = self.read_motion()
        stamp_ns, table = self.bus.line.arrived_ns, self.table
        self.bus.round_trips_ms.append((stamp_ns - asked_ns) / 1e6)
        self.require_possible("position", ticks, 0, table.encoder.ticks - 1)
        self.report(
            stamp_ns,
            table.angles(ticks),
            velocity=velocity * table.signs,
            effort=effort * table.signs,
        )
        if self.driving and time.monotonic() >= self._check_due:
            for fault in self.motor_faults():
                if self.driving or isinstance(fault, SafetyStop):  # a stop takes the torque away
                    raise fault
            self._check_due = time.monotonic() + CHECK_EVERY_S

    def write_targets(self, targets: Vector) -> None:
        packet = self.goal_packet(self.table.ticks(targets))
        with self.bus.wire:  # so that this cannot follow a stop's packet
            if not self.stopped:
                self.bus.send(packet)

    def power_up(self) -> None:
        self.ensure(self.chain.TORQUE, self.zeros)
        self.set_limits()
        self.bus.transact(self.read_state)
        self.bus.transact(partial(self.write_targets, self.position()))
        self.bus.transact(self._torque_on)

    def _torque_on(self) -> None:
        on = [1] * len(self.zeros)
        with self.bus.wire:  # so that this cannot follow a stop's packet
            self.yield_to_stop()
            self.chain.write(self.chain.TORQUE, on)
        try:
            self.chain.confirm(self.chain.TORQUE, on)
        finally:
            self.yield_to_stop()

    def cut_power(self) -> None:
        self.bus.interject(self._torque_off)

    def power_down(self) -> Sequence[str]:
        with suppress(BadReply):
            self.bus.transact(self._release_all)
            return []
        # One silent motor spoils a read of them all, so ask each by itself.
        torque = {m: self.bus.once(partial(self._torque_of, m)) for m in self.chain.ids}
        if all(on is None for on in torque.values()):
            raise BadReply("no motor answers; check the power and the cables")
        return [self.table.label(motor) for motor, on in torque.items() if on != 0]

    def _release_all(self) -> None:
        self.bus.send(self._torque_off)
        if any(self.chain.values(self.chain.TORQUE)):
            raise BadReply("a motor still has torque")

    def _torque_of(self, motor: int) -> int | None:
        with suppress(BadReply):
            return self.chain.values(self.chain.TORQUE, [motor])[0]
        return None

    def values(self, register: Register) -> list[int]:
        return self.bus.transact(partial(self.chain.values, register))

    def ensure(self, register: Register, values: list[int], ids: Sequence[int] = ()) -> None:
        """One step of powering up."""
        self.yield_to_stop()
        self.bus.transact(partial(self.chain.ensure, register, values, ids))

    def overload(self, motor: int, cause: str) -> SafetyStop:
        return SafetyStop(f"{self.named(motor)} {cause}; free it and let it cool")

    def breakdown(self, motor: int, cause: str) -> DeviceFault:
        return DeviceFault("hand_fault", f"{self.named(motor)} {cause}; check the power")

    def named(self, motor: int) -> str:
        return f"{self.info.identity}: {self.table.label(motor)}"
