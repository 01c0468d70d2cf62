"""The process that commands a Universal Robots arm: it servoes to each target on its input, and
brakes when that input ends, as it also does if xebench dies.

It stands apart because on a dead link ur-rtde's control interface can hang or crash its process.
"""

import os
import select
import struct
import sys
from typing import Any

TARGET = struct.Struct("6d")
READY = b"ready\n"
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


def main() -> int:
    """The exit status is 0 if the arm is known to have stopped."""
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
        return 1
    os.write(answers, READY)
    follow(control, float(sys.argv[2]))
    if not control.isConnected():
        return 1
    stopped = not control.isProgramRunning() or control.servoStop()
    control.stopScript()
    return int(not stopped)


if __name__ == "__main__":
    os._exit(main())
