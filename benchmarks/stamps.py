"""Stamp error of a 1 kHz serial sensor under a CPU-bound policy, p99 (target: 20x)

The sensor is another process, which writes the time of sending into each line on a pty.
"""

import multiprocessing
import os
import pty
import time
import tty
from pathlib import Path
from unittest import mock

import numpy as np

import xebench
from benchmarks.common import Still, compare, lasting, trial_file
from xebench_adapters.ports import Port

RIG = """
[devices.body]
driver = "mock"
[devices.touch]
driver = "serial-csv"
serial = "pty"
rate_hz = 1000
columns = ["ticks", "index"]
ticks_hz = 1e9
ticks_bits = 63
"""


class Busy(Still):
    def __init__(self, session):
        pass

    def act(self, observation):
        until = time.monotonic() + 9.5
        while time.monotonic() < until:
            sum(n * n for n in range(1000))


def sensor(descriptor):
    while True:
        time.sleep(0.001 - time.monotonic() % 0.001)
        os.write(descriptor, b"%d,5\n" % time.monotonic_ns())


def p99_ms(in_process):
    options = {"policy_factory": f"{__name__}:Busy", "in_process": in_process, "realtime": True}
    run = xebench.run(lasting(10), "custom", rig="rig.toml", trials=1, **options)
    events = xebench.read_events(trial_file(run), ["/hand/tactile"])
    return np.percentile([event.timestamp_ns - event.data["ticks"] for event in events], 99) / 1e6


def main():
    Path("rig.toml").write_text(RIG)
    theirs, ours = pty.openpty()
    tty.setraw(ours)
    sending = multiprocessing.get_context("fork").Process(target=sensor, args=(theirs,))
    sending.start()
    try:
        ports = [Port(os.ttyname(ours), "pty")]
        with mock.patch("xebench_adapters.serial_line.list_ports", lambda: ports):
            peer = "reader thread beside the policy"
            compare({"xebench": p99_ms(False), peer: p99_ms(True)}, "ms")
    finally:
        sending.kill()
