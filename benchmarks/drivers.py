"""From a command to the next state, and CPU, beside the maker's package (target: +1 ms at p99)

Each hand is emulated in another process. Both sides send one goal to every motor, and then read
every motor's state. xebench's trip goes from the loop's process to the driver's and back, and its
CPU is that of both. Its reading is made due at once, so the wait for its next poll, up to
1 / `rate_hz`, is left out. Its check of the motors, ten times a second, is left in.
"""

import multiprocessing
import pickle
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import dynamixel_sdk
import numpy as np
import scservo_sdk

from benchmarks.common import show
from xebench.rig.building import build_devices
from xebench.rig.devices import Bench, Driver
from xebench.rig.file import load_driver

ROUNDS, TRIPS, PAUSE_S = 3, 150, 0.003
JOINTS = {f"j{n}": {"id": n, "zero": 512, "range": [-0.3, 0.7]} for n in range(1, 9)}
HANDS = {
    "leap": {"driver": "leap"},
    "dynamixel": {"driver": "dynamixel", "joints": JOINTS},
    "feetech sts": {"driver": "feetech", "joints": JOINTS},
    "feetech scs": {"driver": "feetech", "series": "scs", "joints": JOINTS},
}


def build(table, emulate):
    bench = Bench("keypress-ldr", Path(), Path("rig"), emulate=emulate)
    keys = table | {"serial": "emulated-hand", "rate_hz": 10}
    return load_driver(keys, "benchmark").build("hand", bench)[0]


def serve(table, pipe):
    emulator = build(table, emulate=True).emulator
    emulator.plug_in()
    pipe.send(emulator.ports())
    pipe.recv()


class Eager(Driver, frozen=True):
    """A hand that is read straight after each goal, and marks that state as the `answer`."""

    hand: dict
    ports: bytes

    def own_process(self, bench):
        return True

    def build(self, name, bench):
        listed = pickle.loads(self.ports)
        mock.patch("xebench_adapters.serial_line.list_ports", return_value=listed).start()
        hand, written = build(self.hand, emulate=False), threading.Event()
        write, emit = hand.write_targets, hand.emit

        def write_then_read(targets):
            write(targets)
            if hand.enabled:
                written.set()
                hand._due = time.monotonic()

        def mark_and_emit(event):
            event.data["answer"] = written.is_set()
            written.clear()
            emit(event)

        hand.write_targets, hand.emit = write_then_read, mark_and_emit
        return [hand]


@contextmanager
def ours(table, ports):
    keys = {"driver": f"{__name__}:Eager", "hand": table, "ports": pickle.dumps(ports)}
    bench = Bench("keypress-ldr", Path(), Path("rig"))
    (hand,) = build_devices(keys, load_driver(keys, "benchmark"), "hand", bench)
    heard, goal = threading.Event(), np.zeros(len(hand.joints.names))
    receive = hand.receive

    def receive_and_tell(update):
        receive(update)
        if update and any(event.data["answer"] for event in update.events):
            heard.set()

    def trip():
        hand.command(goal)
        while not heard.wait(1):
            hand.read()  # raises if the hand was lost
        heard.clear()

    hand.receive = receive_and_tell
    hand.connect()
    hand.enable()
    yield trip, [hand.child.pid]
    hand.close()


@contextmanager
def bare(hand, ports, name):
    sdk = scservo_sdk if "feetech" in name else dynamixel_sdk
    port = sdk.PortHandler(ports[0].path)
    port.setBaudRate(hand.bus.line.baud)
    trips = {"feetech sts": sts_trip, "feetech scs": scs_trip}
    yield trips.get(name, dynamixel_trip)(port, hand.table.ids)
    port.closePort()


def dynamixel_trip(port, ids):
    packets = dynamixel_sdk.PacketHandler(2.0)
    write = dynamixel_sdk.GroupSyncWrite(port, packets, 116, 4)
    read = dynamixel_sdk.GroupSyncRead(port, packets, 126, 10)
    for motor in ids:
        read.addParam(motor)

    def trip():
        write.clearParam()
        for motor in ids:
            write.addParam(motor, list((512).to_bytes(4, "little")))
        write.txPacket()
        read.txRxPacket()
        return [read.getData(m, *field) for m in ids for field in ((126, 2), (128, 4), (132, 4))]

    return trip


def sts_trip(port, ids):
    packets = scservo_sdk.sms_sts(port)
    read = scservo_sdk.GroupSyncRead(packets, 56, 6)
    for motor in ids:
        read.addParam(motor)

    def trip():
        packets.groupSyncWrite.clearParam()
        for motor in ids:
            packets.SyncWritePosEx(motor, 512, 3400, 0)
        packets.groupSyncWrite.txPacket()
        if read.txRxPacket() == scservo_sdk.COMM_SUCCESS:
            return [read.getData(motor, address, 2) for motor in ids for address in (56, 58, 60)]
        return None

    return trip


def scs_trip(port, ids):
    packets = scservo_sdk.scscl(port)

    def trip():
        packets.groupSyncWrite.clearParam()
        for motor in ids:
            packets.SyncWritePos(motor, 512, 0, 1500)
        packets.groupSyncWrite.txPacket()
        return [packets.readTxRx(motor, 56, 6) for motor in ids]

    return trip


def cpu_s(children):
    """The CPU time of this process and of all the children's threads."""
    threads = (path for pid in children for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return time.process_time() + sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def timed(trip, children=()):
    """The ms that each trip took, and the mean ms of CPU."""
    took, cpu = [], cpu_s(children)
    for _ in range(TRIPS):
        started = time.perf_counter()
        trip()
        took.append(1e3 * (time.perf_counter() - started))
        time.sleep(PAUSE_S)
    return took, 1e3 * (cpu_s(children) - cpu) / TRIPS


def main():
    for name, table in HANDS.items():
        pipe, far_end = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(
            target=serve, args=(table, far_end), daemon=True
        )
        child.start()
        ports, hand, mine, theirs = pipe.recv(), build(table, emulate=False), [], []
        for _ in range(ROUNDS):
            with ours(table, ports) as (trip, children):
                mine.append(timed(trip, children))
            with bare(hand, ports, name) as trip:
                theirs.append(timed(trip))
        pipe.send(None)
        child.join()
        (p50, p99), (bare_p50, bare_p99) = (
            np.percentile([took for took, _ in rounds], [50, 99]) for rounds in (mine, theirs)
        )
        note = f"bare {bare_p99:.2f}, so {p99 - bare_p99:+.2f}; medians {p50:.2f}, {bare_p50:.2f}"
        show(f"{name}, round trip at p99", p99, "ms", note)
        cpu, bare_cpu = (np.mean([cpu for _, cpu in rounds]) for rounds in (mine, theirs))
        show(f"{name}, CPU per round trip", cpu, "ms", f"bare {bare_cpu:.2f}")
