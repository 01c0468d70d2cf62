"""Helpers for the tests of keyboards, cameras and operator devices."""

import time
from pathlib import Path

from xebench.recording.message import encode
from xebench.rig.devices import Bench
from xebench.tasks import find_task


def bench(task="keypress-ldr", emulate=True, **more):
    return Bench(task, Path.cwd(), Path("calib/rig"), emulate=emulate, **more)


def until(condition, within_s=20):
    deadline = time.monotonic() + within_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return value


def collect(device, enough, into=None):
    """Read until there are that many events, or until `enough(events)`."""
    events = [] if into is None else into
    done = enough if callable(enough) else lambda seen: len(seen) >= enough
    until(lambda: events.extend(device.read()) or done(events))
    return events


def start(device):
    """Begin a trial, and give its t0."""
    device.prepare({})
    device.zero()
    return time.monotonic_ns() - 1000


def score(task_id, t0_ns, events):
    task = find_task(task_id)
    scorer = task.scorer(task, t0_ns)
    for event in events:
        scorer.feed(encode(event))
    return scorer.score()


def evemu(path):
    """The (type, code, value) of each event of an evemu recording."""
    lines = [line.split() for line in path.read_text().splitlines() if line.startswith("E:")]
    return [(int(kind, 16), int(code, 16), int(value)) for _, _, kind, code, value, *_ in lines]
