"""The process that commands a Universal Robots arm: it servoes to each target on its input, and
brakes when that input ends, as it also does if xebench dies.

It stands apart because on a dead link ur-rtde's control interface can hang or crash its process.
"""

import os
import select
import struct
import sys
from contextlib import suppress
from typing import Any

TARGET = struct.Struct("6d")
READY, STOPPED = b"ready\n", b"stopped\n"
WATCHDOG_HZ = 2.0
LOOKAHEAD_S, GAIN = 0.06, 300


def follow(control: Any, period_s: float) -> None:
    """Return when the input ends or the arm refuses."""
    going = True
    while going and control.isConnected():
        if not select.select([0], [], [], 0.1 / WATCHDOG_HZ)[0]:
            going = control.kickWatchdog()
        elif waiting := os.read(0, 1024 * TARGET.size):
            newest = TARGET.unpack(waiting[-TARGET.size :])
            going = control.servoJ(newest, 0, 0, period_s, LOOKAHEAD_S, GAIN)
        else:
            return


def main() -> None:
    from rtde_control import RTDEControlInterface

    # The library prints on standard output too.
    answers = os.dup(1)
    os.dup2(2, 1)
    try:
        control = RTDEControlInterface(sys.argv[1])
        if not control.setWatchdog(WATCHDOG_HZ):
            raise RuntimeError("it did not accept a watchdog")
    except (RuntimeError, ValueError) as error:
        os.write(answers, f"{error}\n".encode())
        return
    os.write(answers, READY)
    follow(control, float(sys.argv[2]))
    if control.isConnected():
        if not control.isProgramRunning() or control.servoStop():
            with suppress(BrokenPipeError):
                os.write(answers, STOPPED)
        control.stopScript()


if __name__ == "__main__":
    main()
    os._exit(0)
