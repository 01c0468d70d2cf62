"""The Franka Research 3, through franky."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from xebench.errors import DeviceFault, SafetyStop, describe
from xebench.loading import extra
from xebench.rig.devices import Bench, Device, DeviceInfo, Ticks, Vector
from xebench_adapters.arms.arm import ArmDevice, ArmDriver, named
from xebench_adapters.emulators.arm_process import EmulatorProcess
from xebench_adapters.emulators.plug import Plug

RATE_HZ = 200.0
DYNAMICS = (0.5, 0.4, 0.1)
"""Shares of the arm's greatest speed, acceleration and jerk."""
STOP_WITHIN_S = 2.0

_LATE_HOST = "communication_constraints_violation"
_BLOCKING = {
    "Reflex": "a reflex stopped it",
    "UserStopped": "its stop button is down; release it",
    "Guiding": "it is being guided by hand; let go of it",
    "Other": "it is not ready; unlock its joints and activate FCI in Desk",
}


class FrankaDriver(ArmDriver, frozen=True, kw_only=True):
    address: str
    serial: str

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        return [FrankaArm(self, bench)]


class FrankaArm(ArmDevice):
    """The arm's controller is the watchdog: it stops when the 1 kHz commands cease."""

    def __init__(self, driver: FrankaDriver, bench: Bench) -> None:
        from xebench_adapters.arms.links import FR3

        with extra("franka"):
            import franky
        self._franky = franky
        self._address = named(driver.address, "address", bench)
        info = DeviceInfo(
            role="arm",
            manufacturer="Franka Robotics",
            model="FR3",
            serial=named(driver.serial, "serial", bench),
            rate_hz=RATE_HZ,
            ticks=Ticks(1e3),
        )
        super().__init__(info, FR3, driver, bench)
        self.emulator = None
        if bench.emulate:
            self.emulator = EmulatorProcess("arm_franka", needs="franky_sim")
            self.plug = Plug(driver.emulator, self.emulator.close)
        self._robot: Any = None
        self._talking = threading.Lock()
        self._ticks: int | None = None

    def open(self) -> None:
        franky = self._franky
        realtime = franky.RealtimeConfig.Enforce
        if self.emulator:
            self._address = self.emulator.start(self.poses().home)
            realtime = franky.RealtimeConfig.Ignore
        dynamics = franky.RelativeDynamicsFactor(*DYNAMICS)
        self._robot = franky.Robot(self._address, dynamics, realtime_config=realtime)

    def poll(self) -> None:
        began = time.monotonic()
        with self._talking:
            if self.enabled:
                with suppress(SafetyStop):
                    self._guarded(self._robot.poll_motion)
            state = self._robot.state
            if (ticks := state.time.to_msec()) != self._ticks:
                self._ticks = ticks
                if self.enabled and getattr(state.current_errors, _LATE_HOST):
                    raise self._late()
                blocked = _BLOCKING.get(state.robot_mode.name)
                self.report(blocked, state.q, velocity=state.dq, effort=state.tau_J, ticks=ticks)
        time.sleep(max(began + 1 / RATE_HZ - time.monotonic(), 0.001))

    def _guarded(self, call: Any, *arguments: Any, **options: Any) -> Any:
        """The error that ended a motion comes out of whichever call is next."""
        try:
            return call(*arguments, **options)
        except self._franky.ControlException as error:
            if _LATE_HOST in str(error):
                raise self._late() from None
            self.trip(describe(error))
            self.check()

    def _late(self) -> DeviceFault:
        return self._lost("this computer missed its 1 kHz deadlines; check the kernel and network")

    def engage(self) -> None:
        """A person has confirmed by now, so a reflex is cleared."""
        with self._talking:
            if self._robot.state.robot_mode.name == "Reflex":
                self._robot.recover_from_errors()
            if why := _BLOCKING.get(self._robot.state.robot_mode.name):
                raise DeviceFault("arm_blocked", f"{self.info.identity}: {why}")

    def send(self, targets: Vector) -> None:
        motion = self._franky.JointMotion(targets, return_when_finished=False)
        with self._talking:
            self._guarded(self._robot.move, motion, asynchronous=True)

    def halt(self) -> None:
        # A ControlException says that the arm has ended the motion itself.
        with self._talking, suppress(self._franky.ControlException):
            if self._robot.poll_motion():
                self._robot.move(self._franky.JointStopMotion(), asynchronous=True)
                if not self._robot.join_motion(STOP_WITHIN_S):
                    self._robot.stop()
                    self._robot.join_motion(STOP_WITHIN_S)

    def release(self) -> None:
        try:
            self.stop()
        finally:
            self._robot = None
            if self.emulator:
                self.emulator.close()
