"""A Universal Robots controller as ur-rtde sees it, as an EmulatorProcess.

It speaks RTDE and the dashboard's text, and acts as the library's control script would. Its
orders are protective_stop, emergency_stop, unlock, end_program, freeze, slider=SHARE and status.
"""

import asyncio
import json
import struct
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from xebench_adapters.emulators.arms.process import own_address
from xebench_adapters.emulators.motor_log import log_motors

STEP_S, LAG_S = 0.004, 0.04
NORMAL, PROTECTIVE_STOP, EMERGENCY_STOP = 1, 1 << 2 | 1 << 10, 1 << 6 | 1 << 7 | 1 << 10
READY, DONE = 1, 2
SERVO, SERVO_STOP, SET_WATCHDOG, KICK, END = 11, 16, 35, 99, 255

_LAYOUTS = {"DOUBLE": "d", "VECTOR6D": "6d", "INT32": "i", "UINT32": "I"}
_DASHBOARD = {
    b"PolyscopeVersion": b"URSoftware 5.12.0.1101482",
    b"get serial number": b"20990000001",
    b"is in remote control": b"true",
}

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


def _kind(name: str) -> str:
    if name in ("timestamp", "target_speed_fraction") or "double_register" in name:
        return "DOUBLE"
    if name.endswith("_mode") or "int_register" in name:
        return "INT32"
    return "VECTOR6D" if name.startswith("actual_") else "UINT32"


def _layout(names: list[str]) -> struct.Struct:
    return struct.Struct(">B" + "".join(_LAYOUTS[_kind(name)] for name in names))


def _packet(letter: bytes, body: bytes) -> bytes:
    return struct.pack(">Hc", len(body) + 3, letter) + body


class Controller:
    """An emulated Universal Robots controller, which speaks RTDE on loopback."""

    def __init__(self, joints: list[float]) -> None:
        self.joints = self.target = joints
        self.speeds = [0.0] * 6
        self.safety = NORMAL
        self.playing = self.frozen = False
        self.handshake = 0
        self.slider = 1.0
        self.watchdog_s: float | None = None
        self.heard = self.began = time.monotonic()

    def obey(self, order: str) -> None:
        if order.endswith("_stop"):
            self.safety = PROTECTIVE_STOP if order == "protective_stop" else EMERGENCY_STOP
        if order.endswith("_stop") or order == "end_program":
            if self.playing:
                log_motors("arm", "stopped", self.joints)
            self.playing, self.target, self.watchdog_s = False, self.joints, None
        if order == "unlock":
            self.safety = NORMAL
        if order.startswith("slider="):
            self.slider = float(order.removeprefix("slider="))
        self.frozen |= order == "freeze"

    async def move(self) -> None:
        while True:
            before = time.monotonic()
            await asyncio.sleep(STEP_S)
            elapsed = time.monotonic() - before
            pairs = list(zip(self.joints, self.target, strict=True))
            self.speeds = [(goal - at) / max(LAG_S, elapsed) for at, goal in pairs]
            self.joints = [at + v * elapsed for at, v in zip(self.joints, self.speeds, strict=True)]
            if self.watchdog_s and before - self.heard > self.watchdog_s:
                self.obey("protective_stop")

    def execute(self, command: int, arguments: list[float]) -> None:
        self.heard = time.monotonic()
        if not self.playing or self.frozen:
            return
        self.handshake = READY if command in (0, SERVO, KICK) else DONE
        if command == SERVO:
            self.target = arguments[:6]
            log_motors("arm", "target", self.target)
        elif command == SERVO_STOP:
            self.target = self.joints
            log_motors("arm", "stopped", self.joints)
        elif command == SET_WATCHDOG:
            self.watchdog_s = 1 / arguments[0]
        elif command == END:
            self.obey("end_program")

    def values(self, name: str) -> list[Any]:
        known: dict[str, list[Any]] = {
            "timestamp": [time.monotonic() - self.began],
            "actual_q": self.joints,
            "actual_qd": self.speeds,
            "robot_mode": [7],
            "target_speed_fraction": [self.slider],
            "robot_status_bits": [1 + 2 * self.playing],
            "safety_status_bits": [self.safety],
            "runtime_state": [1 + self.playing],
            "output_int_register_0": [self.handshake],
        }
        return known.get(name, [0] * (6 if _kind(name) == "VECTOR6D" else 1))

    async def stream(self, writer: Writer, names: list[str], hz: float) -> None:
        layout, due = _layout(names), time.monotonic()
        while not writer.is_closing():
            if not self.frozen:
                values = (value for name in names for value in self.values(name))
                writer.write(_packet(b"U", layout.pack(1, *values)))
            due = max(due + 1 / hz, time.monotonic())
            await asyncio.sleep(due - time.monotonic())

    async def rtde(self, reader: Reader, writer: Writer) -> None:
        inputs: list[struct.Struct] = []
        outputs, hz, streams = [], 125.0, []
        while True:
            size, letter = struct.unpack(">Hc", await reader.readexactly(3))
            body, answer = await reader.readexactly(size - 3), b"\x01"
            if letter == b"U":
                _, command, *arguments = inputs[body[0] - 1].unpack(body)
                self.execute(command, arguments)
                continue
            if letter == b"v":
                answer = struct.pack(">4I", 5, 12, 0, 0)
            elif letter in b"IO":
                names = body[8 * (letter == b"O") :].decode().rstrip(",").split(",")
                if letter == b"O":
                    outputs, (hz,) = names, struct.unpack_from(">d", body)
                else:
                    inputs.append(_layout(names))
                    answer = bytes([len(inputs)])
                answer += ",".join(map(_kind, names)).encode()
            elif letter == b"S":
                streams.append(asyncio.create_task(self.stream(writer, outputs, hz)))
            writer.write(_packet(letter, answer))

    async def dashboard(self, reader: Reader, writer: Writer) -> None:
        writer.write(b"Connected: emulated dashboard\n")
        async for line in reader:
            if line.strip() == b"stop":
                self.obey("end_program")
            writer.write(_DASHBOARD.get(line.strip(), b"Stopped") + b"\n")

    async def script(self, reader: Reader, writer: Writer) -> None:
        async for line in reader:
            if line == b"end\n" and self.safety == NORMAL:
                self.playing, self.handshake = True, READY
                log_motors("arm", "powered", self.joints)


def _serving(talk: Callable[[Reader, Writer], Awaitable[None]]) -> Callable[..., Awaitable[None]]:
    async def serve(reader: Reader, writer: Writer) -> None:
        with suppress(EOFError, OSError, asyncio.CancelledError):
            await talk(reader, writer)
        writer.close()

    return serve


async def main() -> None:
    controller, address = Controller([float(angle) for angle in sys.argv[1:]]), own_address()
    ports = {29999: controller.dashboard, 30003: controller.script, 30004: controller.rtde}
    for port, talk in ports.items():
        await asyncio.start_server(_serving(talk), address, port)
    moving = asyncio.create_task(controller.move())
    print(address, flush=True)
    while order := await asyncio.to_thread(sys.stdin.readline):
        controller.obey(order.strip())
        print(json.dumps(vars(controller)), flush=True)
    moving.cancel()


if __name__ == "__main__":
    asyncio.run(main())
