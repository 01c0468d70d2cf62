"""Universal Robots arms, through ur-rtde."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from xebench.body import SECOND
from xebench.errors import DeviceFault
from xebench.loading import extra
from xebench.rig.devices import Bench, Device, DeviceInfo, Ticks, Vector
from xebench_adapters.arms.arm import ArmDevice, ArmDriver, named
from xebench_adapters.emulators.arm_process import EmulatorProcess
from xebench_adapters.emulators.plug import Plug

RATE_HZ = 125.0
"""Every controller can deliver this."""
WATCHDOG_HZ = 2.0
LOOKAHEAD_S, GAIN = 0.06, 300
STOP_WITHIN_S = 1.5
RUNNING = 7

_FIELDS = [
    "timestamp",
    "actual_q",
    "actual_qd",
    "actual_current",
    "robot_mode",
    "safety_status_bits",
]
_STOPS = {
    1 << 5 | 1 << 6 | 1 << 7: "an emergency stop; release it and restart the arm",
    1 << 2: "a protective stop; remove the cause and unlock it",
    1 << 4: "a safeguard stop; clear it",
    1 << 3 | 1 << 8 | 1 << 9 | 1 << 10: "a safety stop; clear it",
}


class UrDriver(ArmDriver, frozen=True, kw_only=True):
    address: str
    model: Literal["UR3", "UR5", "UR10", "UR3e", "UR5e", "UR7e", "UR10e", "UR12e", "UR16e"]
    serial: str

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        return [UrArm(self, bench)]


class UrArm(ArmDevice):
    """Connecting only listens. The control script runs from `enable` to `stop`."""

    def __init__(self, driver: UrDriver, bench: Bench) -> None:
        from xebench_adapters.arms.links import UR

        with extra("ur"):
            import rtde_control
            import rtde_receive
        self._address = named(driver.address, "address", bench)
        info = DeviceInfo(
            role="arm",
            manufacturer="Universal Robots",
            model=driver.model,
            serial=named(driver.serial, "serial", bench),
            rate_hz=RATE_HZ,
            ticks=Ticks(1e6),
        )
        super().__init__(info, UR[driver.model], driver, bench)
        self.emulator = EmulatorProcess("rtde") if bench.emulate else None
        self.plug = Plug(driver.emulator, self.emulator.close) if self.emulator else None
        self._receiver_class = rtde_receive.RTDEReceiveInterface
        self._control_class = rtde_control.RTDEControlInterface
        self._period_s = bench.period_ns / SECOND
        self._receiver: Any = None
        self._control: Any = None
        self._talking = threading.Lock()
        self._stamp = self._kicked = 0.0

    def open(self) -> None:
        if self.emulator:
            self._address = self.emulator.start(self.poses().home)
        self._receiver = self._receiver_class(self._address, RATE_HZ, _FIELDS)

    def poll(self) -> None:
        receiver = self._receiver
        # The getters go on answering after the link has died.
        if not receiver.isConnected():
            raise ConnectionError("the controller closed the link")
        if (stamp := receiver.getTimestamp()) == self._stamp:
            time.sleep(0.001)
            return
        self._stamp = stamp
        self.report(
            self._safety_stop() or self._unpowered(),
            receiver.getActualQ(),
            velocity=receiver.getActualQd(),
            effort=receiver.getActualCurrent(),
            ticks=round(stamp * 1e6),
        )
        self._kick()
        time.sleep(0.7 / RATE_HZ)

    def _safety_stop(self) -> str | None:
        bits = self._receiver.getSafetyStatusBits()
        found = (f"it is in {stop} on the pendant" for mask, stop in _STOPS.items() if bits & mask)
        return next(found, None)

    def _unpowered(self) -> str | None:
        running = self._receiver.getRobotMode() == RUNNING
        return None if running else "it is not running; power it on and release its brakes"

    def _kick(self) -> None:
        """From this thread, so that a question to the operator does not trip the watchdog."""
        talking = self._talking
        if self.blocked or not talking.acquire(blocking=False):
            return
        try:
            if self._control and self._stamp - self._kicked > 0.1 / WATCHDOG_HZ:
                self._kicked = self._stamp
                if not self._control.kickWatchdog():
                    self._explain_refusal()
        finally:
            talking.release()

    def _explain_refusal(self) -> None:
        time.sleep(3 / RATE_HZ)  # The reason comes on the other link.
        if (why := self._safety_stop()) is None:
            raise self._lost("its control program was stopped")
        self.trip(why)

    def engage(self) -> None:
        if why := self._safety_stop() or self._unpowered():
            raise DeviceFault("arm_blocked", f"{self.info.identity}: {why}")
        control = self._control_class(self._address)
        self._talking, self._kicked = threading.Lock(), 0.0
        if not control.setWatchdog(WATCHDOG_HZ):
            control.disconnect()
            raise self._lost("it did not accept a watchdog")
        self._control = control

    def send(self, targets: Vector) -> None:
        with self._talking:
            # A target feeds the watchdog too, and a kick just after it would take its register.
            self._kicked = self._stamp
            if not self._control.servoJ(targets.tolist(), 0, 0, self._period_s, LOOKAHEAD_S, GAIN):
                self._explain_refusal()
        self.check()

    def halt(self) -> None:
        control, self._control = self._control, None
        talking, done = self._talking, threading.Event()

        def end() -> None:
            with talking, suppress(RuntimeError):
                braked = control.servoStop() or not control.isProgramRunning()
                control.stopScript()
                if braked or self._safety_stop():
                    done.set()
                control.disconnect()

        # On a dead link, the library can wait for minutes.
        ender = threading.Thread(target=end, daemon=True)
        ender.start()
        ender.join(STOP_WITHIN_S)
        if not done.is_set():
            raise self._lost("it did not confirm the stop, which is now left to its watchdog")

    def release(self) -> None:
        try:
            self.stop()
        finally:
            receiver, self._receiver = self._receiver, None
            if receiver:
                receiver.disconnect()
            if self.emulator:
                self.emulator.close()
