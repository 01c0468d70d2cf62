"""What the benchmarks share: timing, printing, and a body that plays back prepared events."""

import base64
import dataclasses
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from mcap.writer import Writer

import xebench
from xebench import Event
from xebench.actions import idle
from xebench.tasks import BUILT_IN, Task

T0 = 10**12
JOINT_FIELDS = ("position", "velocity", "effort")
JPEG_BYTES = 98_000
"""A 640x480 frame, which brings 10 s of the full rig to 65 MB."""


def best(calls: dict[str, Callable[[], object]], clock=time.perf_counter, repeats=5) -> dict:
    """The least seconds that each call took. They take turns, so that noise hits all alike."""
    least = dict.fromkeys(calls, float("inf"))
    for _ in range(repeats):
        for name, call in calls.items():
            started = clock()
            call()
            least[name] = min(least[name], clock() - started)
    return least


def command(*arguments, program=(sys.executable, "-m", "xebench")) -> tuple[float, float]:
    """The seconds that a command takes, and the most MiB that it holds, mapped files aside."""
    started, peak = time.perf_counter(), 0.0
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    words, log = [*program, *map(str, arguments)], Path("errors.log")
    with (
        log.open("w") as errors,
        subprocess.Popen(words, env=env, stdout=subprocess.DEVNULL, stderr=errors) as child,
    ):
        while child.poll() is None:
            peak = max(peak, resident_mib(child.pid))
            time.sleep(0.005)
    assert child.returncode == 0, log.read_text()
    return time.perf_counter() - started, peak


def resident_mib(process: int | str = "self") -> float:
    _, resident, mapped, *_ = map(int, Path(f"/proc/{process}/statm").read_text().split())
    return (resident - mapped) * resource.getpagesize() / 2**20


def show(name: str, value: float, unit: str, note: str = "") -> None:
    print(f"  {name:<46}{value:>10.4g} {unit:<5}{note}", flush=True)


def compare(figures: dict[str, float], unit: str) -> None:
    """The first figure is xebench's. Each other is followed by its ratio to that."""
    (ours, base), *peers = figures.items()
    show(ours, base, unit)
    for name, value in peers:
        show(name, value, unit, f"{value / base:.2f}x")


def lasting(seconds: float, like: str = "keypress-ldr") -> Task:
    return dataclasses.replace(BUILT_IN[like], id="benchmark", limit_s=seconds)


def trial_file(run: dict) -> Path:
    return Path(run["output"]) / "trial-001.mcap"


class Playback:
    """An adapter in simulated time, which hands over one prepared batch every 5 ms."""

    name, simulated, paused, tick_ns = "playback", True, True, 5_000_000

    def __init__(self, batches: Callable[[], Iterable[list[Event]]]) -> None:
        self.clock, self._batches = self, batches

    def now_ns(self) -> int:
        return self._now_ns

    def wait_until(self, deadline_ns: int) -> None:
        while self._now_ns < deadline_ns:
            self._now_ns += self.tick_ns
            self._unread += next(self._rest, ())

    def reset(self, task, trial_id, metadata) -> int:
        self._now_ns, self._unread, self._rest = T0, [], iter(self._batches())
        return T0

    def observe(self):
        events, self._unread = self._unread, []
        return self._now_ns, events

    def execute(self, action):
        return []

    def close(self) -> None:
        pass


class Still:
    """A policy that waits out the trial."""

    name, observed_topics = "still", ()

    def reset(self, task, trial_id) -> None:
        pass

    def act(self, observation):
        return idle(2**62)


def still(session) -> Still:
    return Still()


def play(batches, task, **options) -> Path:
    return trial_file(xebench.run(task, Still(), Playback(batches), trials=1, **options))


def full_rig(seconds: float, lists: bool = False) -> Iterator[list[Event]]:
    """The full rig's streams in batches of 5 ms. All three tasks succeed at the very end."""
    chance, steps = np.random.default_rng(0), round(seconds * 200)

    def numbers(count):
        return chance.normal(size=count).tolist() if lists else chance.normal(size=count)

    for step in range(steps):
        batch, last = [], step == steps - 1
        for ms in range(5 * step, 5 * step + 5):
            stamp = T0 + ms * 1_000_000
            state = {field: numbers(20) for field in JOINT_FIELDS}
            batch.append(Event("/hand/state", stamp, state | {"open": last}))
            touch = {"finger": "index", "force_n": chance.random(), "values": numbers(15)}
            batch.append(Event("/hand/tactile", stamp, touch))
            if ms % 2 == 0:
                batch.append(Event("/arm/state", stamp, {f: numbers(6) for f in JOINT_FIELDS}))
            if ms % 10 == 0:
                command = {"targets": numbers(20), "pressed_fingers": ["index"]}
                batch.append(Event("/hand/command", stamp, command))
            for camera in ("front", "wrist") if ms * 30 % 1000 < 30 else ():
                image = {"format": "jpeg", "data": chance.bytes(JPEG_BYTES)}
                batch.append(Event(f"/camera/{camera}", stamp, image))
        for number, key in enumerate(("LEFT", "DOWN", "RIGHT") if last else ()):
            note = {"kind": "note_on", "note": 60 + 2 * number, "velocity": 70 + number}
            batch.append(Event("/keyboard/events", stamp, {"kind": "key_down", "key": key}))
            batch.append(Event("/midi/events", stamp, note))
            tray = {"object_inside": True, "stable_duration_s": 1.0}
            batch.append(Event("/scorer/tray_state", stamp, tray))
        yield batch


def write_published(path: str, events: Iterable[Event]) -> None:
    """The published way: plain values, `dataclasses.asdict`, `json.dumps` and the stock writer."""

    def plain(value):
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        return value.tolist() if isinstance(value, np.ndarray) else value

    with Path(path).open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start("dexbench")
        schema = writer.register_schema("dexbench.Event", "jsonschema", b"{}")
        for event in events:
            if event.topic not in channels:
                channels[event.topic] = writer.register_channel(event.topic, "json", schema)
            values = {key: plain(value) for key, value in event.data.items()}
            record = dataclasses.asdict(Event(event.topic, event.timestamp_ns, values))
            data = json.dumps(record, separators=(",", ":")).encode()
            writer.add_message(channels[event.topic], event.timestamp_ns, data, event.timestamp_ns)
        writer.finish()
