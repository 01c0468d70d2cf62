"""The I2RT YAM, through its maker's package."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from xebench.errors import Halt, InputError, Interrupted
from xebench.rig.devices import Bench, Device, DeviceInfo, Vector
from xebench_adapters.arms.arm import ArmDevice, ArmDriver, named
from xebench_adapters.emulators.plug import Plug

RATE_HZ = 100.0
MOST_TRIM = np.array([0.02, 0.02, 0.02, 0.1, 0.1, 0.1])
"""How far, in rad, a target is moved to make up for sag: under 2 N·m at the maker's gains."""
TRIM_S = 0.7
PARK_SPEED = 0.3
"""rad/s"""
PARKED_WITHIN = 0.12
WARNING_S = 5.0


class YamDriver(ArmDriver, frozen=True, kw_only=True):
    channel: str = "can0"
    serial: str
    payload_kg: Annotated[float, msgspec.Meta(ge=0, le=3)]
    """The hand and its mount."""

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        return [YamArm(self, bench)]


def _makers_opener() -> Callable[..., Any]:
    try:
        from i2rt.robots.get_robot import get_yam_robot
        from i2rt.robots.utils import GripperType
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error.name} is not installed; install i2rt from github.com/i2rt-robotics/i2rt"
        ) from None
    return partial(get_yam_robot, gripper_type=GripperType.NO_GRIPPER)


class YamArm(ArmDevice):
    """It has no brakes and no protective stop. So the driver watches for collisions, and takes
    the arm back to where it lay unpowered before it lets go."""

    most_behind = np.array([0.2, 0.2, 0.2, 0.4, 0.4, 0.4])

    def __init__(self, driver: YamDriver, bench: Bench) -> None:
        from xebench_adapters.arms.links import YAM
        from xebench_adapters.emulators.arm_yam import YamEmulator

        serial = named(driver.serial, "serial", bench)
        info = DeviceInfo(
            role="arm", manufacturer="I2RT", model="YAM", serial=serial, rate_hz=RATE_HZ
        )
        self.emulator = YamEmulator() if bench.emulate else None
        self._open = self.emulator.open if self.emulator else _makers_opener()
        super().__init__(info, YAM, driver, bench)
        self.plug = Plug(driver.emulator, self.emulator.unplug) if self.emulator else None
        self._driver, self._operator = driver, bench.operator
        self._robot: Any = None
        self._talking = threading.Lock()
        self._seen: tuple[Any, Any] = None, None
        self._trim = self._rest = np.zeros(6)
        self._moved_at = 0.0
        self._home: Vector | None = None

    def open(self) -> None:
        driver = self._driver
        self._robot = self._open(driver.channel, zero_gravity_mode=False, ee_mass=driver.payload_kg)
        self._target = self._rest = self._measured()
        self._trim, self._home = np.zeros(6), None

    def zero(self) -> None:
        super().zero()
        self._home = self._position

    def poll(self) -> None:
        began = time.monotonic()
        chain = self._robot.motor_chain
        if not chain.running:
            raise self._lost("a motor failed or stopped answering, so the arm is limp; support it")
        # Readings have no stamp, but each of the maker's two threads makes a new object per cycle.
        feedback, state = chain.state, self._robot.get_observations()
        if feedback is not self._seen[0] and (position := state["joint_pos"]) is not self._seen[1]:
            self._seen = feedback, position
            self.report(None, position, velocity=state["joint_vel"], effort=state["joint_eff"])
            self._make_up_for_sag()
        time.sleep(max(began + 1 / RATE_HZ - time.monotonic(), 0.001))

    def trip(self, why: str) -> None:
        if not self._stopped:
            super().trip(why)
            self.halt()

    def _make_up_for_sag(self) -> None:
        """The maker's model puts the payload at the flange, so a hand pulls the wrist down."""
        with self._talking:
            if self.enabled and not self._stopped and time.monotonic() - self._moved_at > 0.1:
                trim = self._trim + (self._target - self._position) / (TRIM_S * RATE_HZ)
                self._trim = trim.clip(-MOST_TRIM, MOST_TRIM)
                self._aim(self._target)

    def _measured(self) -> Vector:
        return np.array(self._robot.get_observations()["joint_pos"])

    def _aim(self, target: Vector) -> None:
        self._target = target
        self._robot.command_joint_pos(target + self._trim)

    def engage(self) -> None:
        """It is already held. Aiming at where it has sagged to would let it sag further."""
        with self._talking:
            held_by = self._target + self._trim - self._position
            self._trim = held_by.clip(-MOST_TRIM, MOST_TRIM)
            self._aim(self._position)

    def send(self, targets: Vector) -> None:
        with self._talking:
            if not self._stopped:
                if (targets != self._target).any():
                    self._moved_at = time.monotonic()
                self._aim(targets)

    def halt(self) -> None:
        with self._talking:
            if not self._robot.motor_chain.running:
                raise self._lost("its motors are off, so it cannot hold itself up; support it")
            self._aim(self._measured())

    def release(self) -> None:
        if self._robot is None:
            return
        try:
            if np.abs(self._measured() - self._rest).max() > PARKED_WITHIN:
                self._put_down()
        finally:
            robot, self._robot = self._robot, None
            robot.close()

    def _put_down(self) -> None:
        """Return once the arm is parked or in somebody's hands, or nothing more can be done."""
        while self._robot.motor_chain.running:
            question = "The arm must park before its power is cut. Is everyone clear?"
            if (self.emulator or self._confirm(question)) and self._park() == "parked":
                return
            if self.emulator or self._confirm("Unparked, it will fall. Are you holding it up?"):
                return
            with suppress(OSError):
                self._operator.warn(
                    f"in {WARNING_S:.0f} s the arm parks as far as it can and goes limp; "
                    "stand clear, or press Space to be asked again"
                )
            if not self._stopped_within(WARNING_S) and self._park() != "stopped":
                return

    def _park(self) -> Literal["parked", "blocked", "stopped"]:
        """Back the way it came: home first, if it has been there."""
        self._target = self._measured()
        for goal in [self._rest] if self._home is None else [self._home, self._rest]:
            steps = int(np.abs(goal - self._target).max() / PARK_SPEED * RATE_HZ) + 2
            for target in np.linspace(self._target, goal, steps):
                self._aim(target)
                stopped = self._stopped_within(1 / RATE_HZ)
                if stopped or (np.abs(target - self._measured()) > self.most_behind).any():
                    self._aim(self._measured())
                    return "stopped" if stopped else "blocked"
            self._home = None
        return "parked"

    def _stopped_within(self, seconds: float) -> bool:
        with suppress(Interrupted, KeyboardInterrupt):
            time.sleep(seconds)
            return self._operator.stop_requested()
        return True

    def _confirm(self, question: str) -> bool:
        # An impatient Ctrl-C or a closed terminal must not drop the arm.
        with suppress(Halt, OSError, Interrupted, KeyboardInterrupt):
            return self._operator.confirm(question)
        return False
