"""Universal Robots arms, through ur-rtde."""

import os
import select
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from xebench.body import SECOND
from xebench.errors import DeviceFault, Halt
from xebench.loading import extra, python_command
from xebench.rig.devices import Bench, Device, DeviceInfo, Ticks, Vector
from xebench_adapters.arms import ur_control
from xebench_adapters.arms.arm import ArmDevice, ArmDriver, named
from xebench_adapters.emulators.arms.process import EmulatorProcess
from xebench_adapters.emulators.plug import Plug

RATE_HZ = 125.0
"""Every controller can deliver this."""
START_WITHIN_S, STOP_WITHIN_S = 20.0, 1.5
CONNECT_WITHIN_S = 3.0
RTDE_PORT = 30004
RUNNING = 7
FULL_SPEED = 0.995
"""The speed slider shows whole percents."""
KEEP_PRIORITY = -1
"""On a real-time kernel, ur-rtde otherwise raises the calling thread to SCHED_FIFO 90."""

_FIELDS = [
    "timestamp",
    "actual_q",
    "actual_qd",
    "actual_current",
    "robot_mode",
    "safety_status_bits",
    "target_speed_fraction",
]
_STOPS = {
    1 << 5 | 1 << 6 | 1 << 7: "an emergency stop; release it and restart the arm",
    1 << 2: "a protective stop; remove the cause and unlock it",
    1 << 4: "a safeguard stop; clear it",
    1 << 3 | 1 << 8 | 1 << 9 | 1 << 10: "a safety stop; clear it",
}


class UrDriver(ArmDriver, frozen=True, kw_only=True):
    """The `ur` driver: a Universal Robots arm's settings in the rig file."""

    address: str
    model: Literal["UR3", "UR5", "UR10", "UR3e", "UR5e", "UR7e", "UR10e", "UR12e", "UR16e"]
    serial: str

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        return [UrArm(self, bench)]


class UrArm(ArmDevice):
    """A Universal Robots arm, driven over RTDE.

    Connecting only listens. The control script runs from `enable` to `stop`.

    `halt` may come from any thread at any moment, and more than once.
    """

    def __init__(self, driver: UrDriver, bench: Bench) -> None:
        from xebench_adapters.arms.links import UR

        with extra("ur"):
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
        self.emulator = EmulatorProcess("ur") if bench.emulate else None
        self.plug = Plug(driver.emulator, self.emulator.close) if self.emulator else None
        self._receiver_class = rtde_receive.RTDEReceiveInterface
        self._period_s = bench.period_ns / SECOND
        self._receiver: Any = None
        self._program: subprocess.Popen[bytes] | None = None
        self._writing = threading.Lock()
        """Guards the program's input. Nobody waits while holding it, so a stop is prompt."""
        self._waiting = threading.RLock()
        """Held while the program is started, heard or ended."""
        self._braked = False
        self._stamp = 0.0
        self._slider = 1.0
        self._in_trial = False

    def open(self) -> None:
        if self.emulator:
            self._address = self.emulator.start(self.poses().home)
        # ur-rtde would wait minutes for a silent address, holding the interpreter lock.
        socket.create_connection((self._address, RTDE_PORT), CONNECT_WITHIN_S).close()
        self._receiver = self._receiver_class(
            self._address, RATE_HZ, _FIELDS, rt_priority=KEEP_PRIORITY
        )

    def poll(self) -> None:
        receiver = self._receiver
        # The getters go on answering after the link has died.
        if not receiver.isConnected():
            raise ConnectionError("the controller closed the link")
        if (stamp := receiver.getTimestamp()) == self._stamp:
            time.sleep(0.001)
            return
        self._stamp, self._slider = stamp, receiver.getTargetSpeedFraction()
        if self._in_trial and self.enabled and (why := self._slowed()):
            raise DeviceFault("arm_slowed", why)
        self.report(
            self._safety_stop() or self._unpowered(),
            receiver.getActualQ(),
            velocity=receiver.getActualQd(),
            effort=receiver.getActualCurrent(),
            ticks=round(stamp * 1e6),
        )
        self._check_program(self._program)
        time.sleep(0.7 / RATE_HZ)

    def _slowed(self) -> str | None:
        """The slider makes the arm trail its targets, which would be counted against the policy."""
        if self._slider >= FULL_SPEED:
            return None
        return (
            f"the arm's speed slider is at {self._slider:.0%}; set it to 100% on the pendant, "
            "and lower `arm_speed` under the rig file's [limits] to go slowly"
        )

    def prepare(self, trial: dict[str, Any]) -> None:
        self._in_trial = False
        super().prepare(trial)

    def unready(self) -> str | None:
        return super().unready() or self._slowed()

    def zero(self) -> None:
        super().zero()
        self._in_trial = True

    def _safety_stop(self) -> str | None:
        bits = self._receiver.getSafetyStatusBits()
        found = (f"it is in {stop} on the pendant" for mask, stop in _STOPS.items() if bits & mask)
        return next(found, None)

    def _unpowered(self) -> str | None:
        running = self._receiver.getRobotMode() == RUNNING
        return None if running else "it is not running; power it on and release its brakes"

    def _check_program(self, program: "subprocess.Popen[bytes] | None") -> None:
        if self.enabled and program and program.poll() is not None:
            time.sleep(3 / RATE_HZ)  # The reason comes on this link, and may come later.
            if why := self._safety_stop():
                self.trip(why)
            elif self.enabled and program is self._program:
                raise self._lost("its control program was stopped")

    def engage(self) -> None:
        if why := self._safety_stop() or self._unpowered():
            raise Halt(f"{self.info.identity}: {why}")
        with self._waiting:
            self._reap(STOP_WITHIN_S)
            self._start_program()

    def _start_program(self) -> None:
        # Its own session keeps Ctrl-C from it, so that it can still brake the arm.
        program = subprocess.Popen(
            python_command(ur_control.__name__, self._address, self._period_s),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        assert program.stdin
        os.set_blocking(program.stdin.fileno(), False)
        self._program, self._braked = program, False
        if (answer := self._answer(START_WITHIN_S)) != ur_control.READY:
            self._reap(0)
            why = answer.decode(errors="replace").strip() or "its control program did not start"
            raise self._lost(f"{why}; check that it is in Remote Control")
        if program.stdin.closed:
            raise DeviceFault("arm_stopped", f"{self.info.identity} is stopped")

    def send(self, targets: Vector) -> None:
        with self._writing, suppress(BrokenPipeError):  # `poll` finds out why
            if (program := self._program) and program.stdin and not program.stdin.closed:
                program.stdin.write(ur_control.TARGET.pack(*targets))

    def halt(self) -> None:
        program = self._end_input()
        with self._waiting:
            if program is None or program is not self._program or self._braked:
                return
            self._braked = self._answer(STOP_WITHIN_S) == ur_control.STOPPED
            if not self._braked:
                self._reap(0)
                if not (self._receiver and self._receiver.isConnected() and self._safety_stop()):
                    raise self._lost(
                        "it did not confirm the stop, which is now left to its watchdog"
                    )

    def _end_input(self) -> "subprocess.Popen[bytes] | None":
        """Make the program brake the arm and end. Gives the program, if there is one."""
        with self._writing:
            if (program := self._program) and program.stdin:
                program.stdin.close()
            return program

    def _answer(self, within_s: float) -> bytes:
        assert self._program and self._program.stdout
        answers = self._program.stdout
        return answers.readline() if select.select([answers], [], [], within_s)[0] else b""

    def _reap(self, patience_s: float) -> None:
        with self._waiting:
            if program := self._end_input():
                self._program = None
                with program:
                    with suppress(subprocess.TimeoutExpired):
                        program.wait(patience_s)
                    program.kill()

    def release(self) -> None:
        with self._waiting:
            self._reap(STOP_WITHIN_S)
            receiver, self._receiver = self._receiver, None
        if receiver:
            receiver.disconnect()
        if self.emulator:
            self.emulator.close()
