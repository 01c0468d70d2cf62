"""The program of a driver process: it builds one driver's devices, and runs them for xebench."""

import os
import queue
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from xebench.rig.devices import Actuator, Bench, BrakelessArm, Device, Mirrored
from xebench.rig.driver_process import holders
from xebench.rig.driver_process.channel import Failure, Update
from xebench.rig.driver_process.client import HEARTBEAT_S, Client, RemoteOperator
from xebench.rig.driver_process.stopper import Stopper
from xebench.rig.file import load_driver

T = TypeVar("T")

READ_EVERY_S = 0.002
EMULATED_HOLD_S = 60.0
"""An emulated arm that nobody comes back for is parked after this long."""
CLOSE_WITHIN_S = 20
"""How long a driver may take to stop and close once xebench has gone."""


@dataclass
class _MirroringBench(Bench):
    """A bench whose Mirrored objects keep in step with xebench's."""

    def shared(self, create: Callable[[], T]) -> T:
        new, instance = create not in self._shared, super().shared(create)
        if new and isinstance(instance, Mirrored):
            assert isinstance(self.operator, RemoteOperator)
            send = self.operator.client.channel.send
            instance.mirrors.append(partial(send, "mirror", create))
            send("follow", create)
        return instance


class Host:
    """Runs one driver's devices in a driver process, and carries out xebench's calls on them.

    The main thread makes every call on the devices but `stop`, as the loop's thread would.
    """

    def __init__(self, bench: Bench, operator: RemoteOperator, devices: Sequence[Device]) -> None:
        self._bench, self._operator, self._devices = bench, operator, devices
        self._stoppers = {i: Stopper(d) for i, d in enumerate(devices) if isinstance(d, Actuator)}
        self.holder = next((d for d in devices if isinstance(d, BrakelessArm)), None)
        self._open: set[int] = set()
        self._told: dict[int, tuple[float, Update]] = {}
        # A timed wait on a SimpleQueue can last for ever if a signal comes near its end.
        self._work: queue.Queue[Callable[[], None]] = queue.Queue()
        for index in self._stoppers:
            if hasattr(device := devices[index], "on_event"):
                device.on_event = partial(self._wake, index)
        self._park_now = False
        self._door = socket.socket(socket.AF_UNIX)
        if self.holder and not bench.emulate:
            # From the start, so that there is no moment at which a second driver could open it.
            self._open_door(self.holder)

    def stop(self) -> None:
        for stopper in self._stoppers.values():
            stopper.stop()

    def serve(self, client: Client) -> None:
        """Do as one xebench asks, until it has gone."""
        self._operator.client, self._work = client, queue.Queue()
        threading.Thread(target=self._listen, args=(client,), daemon=True).start()
        threading.Thread(target=client.watch, args=(self.stop,), daemon=True).start()
        due = 0.0
        while not client.ended.is_set():
            with suppress(queue.Empty):
                self._work.get(timeout=max(due - time.monotonic(), 0))()
            if (now := time.monotonic()) >= due:
                due = now + READ_EVERY_S
                for index in self._open:
                    self._hand_on(index)
        self._settle()

    def hold(self, device: BrakelessArm) -> None:
        """With xebench gone, keep an arm up until it is parked or taken from this process."""
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_park_now", True))
        give_up_at = time.monotonic() + (EMULATED_HOLD_S if self._bench.emulate else float("inf"))
        with self._door:
            while device.holding() and time.monotonic() < give_up_at:
                # Nothing that goes wrong here may end the process, which would drop the arm.
                try:
                    self._answer_door(device)
                except Exception:
                    traceback.print_exc()
                    time.sleep(1)
            if device.holding():
                device.park()
            self.close()

    def close(self) -> None:
        signal.alarm(CLOSE_WITHIN_S)
        while self._open:
            with suppress(Exception):
                self._devices[self._open.pop()].close()

    def _wake(self, index: int) -> None:
        """On a device's thread: have a hand's or arm's new state sent now, not at the next poll."""
        if self._work.empty():
            self._work.put(partial(self._hand_on, index))

    def _hand_on(self, index: int) -> None:
        # If xebench hangs, the devices keep what they can and count the rest as dropped.
        if index in self._open and not self._operator.client.channel.congested:
            self._report(index)

    def _open_door(self, device: BrakelessArm) -> None:
        if not self._door.getsockname():
            self._door.bind(holders.address(device, self._bench))
            self._door.listen()

    def _answer_door(self, device: BrakelessArm) -> None:
        if self._park_now:
            device.park()
            self._park_now = False
        self._open_door(device)
        if select.select([self._door], [], [], HEARTBEAT_S)[0]:
            connection, _ = self._door.accept()
            if holders.peer(connection) is None:
                connection.close()
                return
            with suppress(ConnectionError):
                self.serve(Client(connection))

    def _settle(self) -> None:
        for stopper in self._stoppers.values():
            stopper.wait()

    def _listen(self, client: Client) -> None:
        try:
            for kind, *details in client.messages:
                self._take(client, kind, details)
        finally:
            self.stop()
            if not self.holder:
                signal.alarm(CLOSE_WITHIN_S)
            client.ended.set()

    def _take(self, client: Client, kind: str, details: list[Any]) -> None:
        if kind == "answer":
            client.answer(*details)
        elif kind == "mirror":
            self._bench.shared(details[0]).apply(details[1])
        elif kind == "post":
            self._work.put(partial(self._post, *details))
        else:
            number, index, method, arguments = details
            reply = partial(client.channel.send, "reply", number)
            if method == "stop":
                self._stoppers[index].stop(reply)
                return
            if method == "enable":
                client.heed_line(self.stop)  # what was written before the call must not undo it
                client.line_used, arguments = False, (self._stoppers[index].stops,)
            self._work.put(partial(self._call, reply, index, method, arguments))

    def _post(self, index: int, method: str, argument: Any) -> None:
        """A call that xebench does not wait for. Its failure comes with the next `read`."""
        device = self._devices[index]
        try:
            getattr(self._stoppers[index] if method == "command" else device, method)(argument)
        except Exception as error:
            self._report(index, Failure.of(error, device.info.role))

    def _call(
        self, reply: Callable[[Any], None], index: int, method: str, arguments: tuple[Any, ...]
    ) -> None:
        try:
            result = self._carry_out(index, method, arguments)
        except BaseException as error:
            result = Failure.of(error, self._devices[index].info.role)
        if index in self._open and method != "action":
            self._told.pop(index, None)
            self._report(index)
        reply(result)

    def _carry_out(self, index: int, method: str, arguments: tuple[Any, ...]) -> Any:
        device = self._devices[index]
        if method == "enable":
            return self._stoppers[index].enable(*arguments)
        if method == "close":
            self._settle()
            device.close()
            if isinstance(device, BrakelessArm) and device.holding():
                return "holding"
            if index in self._stoppers:
                self._stoppers[index].connected = False
            return self._open.discard(index)
        if method not in ("connect", "prepare"):
            return getattr(device, method)(*arguments)
        self._open.add(index)
        if index in self._stoppers:
            self._stoppers[index].connected = True
        self._settle()
        getattr(device, method)(*arguments)
        self._operator.client.channel.send("forget", index)
        return device.info, getattr(device, "joints", None)

    def _report(self, index: int, fault: Failure | None = None) -> None:
        """Send a device's news, or at least a sign now and then that it is still being read."""
        device, role = self._devices[index], self._devices[index].info.role
        events, unready, position = [], None, None
        try:
            events = device.read()
            unready = device.unready()
        except Exception as error:
            fault = fault or Failure.of(error, role)
        if index in self._stoppers:
            try:
                position = device.position()  # type: ignore[attr-defined]
            except Exception as error:
                position = Failure.of(error, role)
        update, now = Update(events, fault, position, unready), time.monotonic()
        told_at, told = self._told.get(index, (-HEARTBEAT_S, update))
        same = (fault, unready, type(position)) == (told.fault, told.unready, type(told.position))
        if events or not same or now - told_at >= HEARTBEAT_S:
            self._told[index] = now, update
            self._operator.client.channel.send("update", index, update)


def main(descriptor: int, parent: int) -> None:
    # A stop or a command must not wait 5 ms for a library's thread to hand over the interpreter.
    sys.setswitchinterval(0.001)
    os.set_inheritable(descriptor, False)
    client = Client(socket.socket(fileno=descriptor), parent)
    table, name, settings = next(client.messages)
    operator = RemoteOperator(client)
    bench = _MirroringBench(**settings, operator=operator)
    bench.accepts = lambda action: bool(operator.client.ask("accepts", action))
    host = Host(bench, operator, load_driver(table, f"devices.{name}").build(name, bench))

    def on_signal(*_: object) -> None:
        # On a thread, since the interrupted code may hold the locks that these take.
        threading.Thread(target=host.stop if host.holder else client.channel.close).start()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1):
        signal.signal(number, on_signal)
    try:
        host.serve(client)
    except Exception:
        traceback.print_exc()
        client.channel.close()
        client.ended.wait()
    if host.holder:
        host.hold(host.holder)
    else:
        host.close()
    sys.stderr.flush()
    os._exit(0)  # a maker's library may have threads that never end
