"""The full rig in real time (target: no drops, half a core, flat memory)

Hand and touch at 1 kHz, arm at 500 Hz, commands at 100 Hz and two cameras at 30 fps, each from a
thread of its own. The figures include making up the readings. SOAK_S sets the length.
"""

import math
import os
import time
from pathlib import Path

import numpy as np

import xebench
from benchmarks.common import (
    JOINT_FIELDS,
    JPEG_BYTES,
    Still,
    lasting,
    resident_mib,
    show,
    trial_file,
)
from xebench import Action, Event
from xebench.recording.inspection import inspect
from xebench.rig.devices import DeviceInfo, Driver
from xebench_adapters.stream import StreamingDevice

CHANCE = np.random.default_rng(0)
FRAMES = [CHANCE.bytes(JPEG_BYTES) for _ in range(30)]
NUMBERS = CHANCE.normal(size=(1000, 20))
STREAMS = {
    "/hand/state": (1000, lambda n: dict.fromkeys(JOINT_FIELDS, NUMBERS[n % 1000])),
    "/hand/tactile": (1000, lambda n: {"force_n": n / 7, "values": NUMBERS[n % 1000, :15]}),
    "/arm/state": (500, lambda n: dict.fromkeys(JOINT_FIELDS, NUMBERS[n % 1000, :6])),
    "/camera/front": (30, lambda n: {"format": "jpeg", "data": FRAMES[n % 30]}),
    "/camera/wrist": (30, lambda n: {"format": "jpeg", "data": FRAMES[n % 30]}),
}


class Source(StreamingDevice):
    def __init__(self, topic):
        hz, self._reading = STREAMS[topic]
        about = {"manufacturer": "", "model": topic, "origin": "mock", "rate_hz": hz}
        super().__init__(DeviceInfo(role="touch", topics=(topic,), **about))

    def open(self):
        self._count, self._started = 0, time.monotonic()

    def poll(self):
        self._count += 1
        time.sleep(max(self._started + self._count / self.info.rate_hz - time.monotonic(), 0))
        data = self._reading(self._count) | {"ticks": self._count}
        self.emit(Event(self.info.topics[0], time.monotonic_ns(), data))

    def release(self):
        pass


class Sources(Driver, frozen=True):
    def build(self, name, bench):
        return [Source(topic) for topic in STREAMS]


class Waving(Still):
    def __init__(self):
        self.step, self.resident_mb = 0, []

    def act(self, observation):
        self.step += 1
        if self.step % 100 == 0:
            self.resident_mb.append(resident_mib())
        at_ns = observation.t0_ns + self.step * 10_000_000
        return Action("fingers", {"index": 0.1 + 0.1 * math.sin(self.step / 10)}, at_ns=at_ns)


def main():
    seconds, policy = float(os.environ.get("SOAK_S", 30)), Waving()
    rig = f'[devices.body]\ndriver = "mock"\n[devices.streams]\ndriver = "{__name__}:Sources"\n'
    Path("rig.toml").write_text(rig)
    cpu, wall = time.process_time(), time.monotonic()
    run = xebench.run(lasting(seconds), policy, rig="rig.toml", realtime=True, trials=1)
    show("CPU", (time.process_time() - cpu) / (time.monotonic() - wall), "cores")
    assert run["summary"]["trials"][0]["reason"] == "timeout"
    notes = xebench.read_events(trial_file(run), ["/dexbench/dropped", "/dexbench/health"])
    dropped = sum(n.data.get("dropped", 0) + sum(n.data.get("counts", {}).values()) for n in notes)
    show("dropped", dropped, "", f"of {inspect(trial_file(run))['count']} events")
    show("memory at a tenth of the way", policy.resident_mb[len(policy.resident_mb) // 10], "MiB")
    show("memory at the end", policy.resident_mb[-1], "MiB")
