"""Runs for the tests of statistics and publishing."""

import json
from pathlib import Path

import numpy as np
from mcap.writer import Writer

import xebench
from xebench import Action, Event

T0 = 5 * 10**9
FINGERS = ("index", "middle", "ring")
KEYS = ("LEFT", "DOWN", "RIGHT")
SERIAL, CALIBRATION, OPERATOR = "SN-774411", "cal-blue-bench", "operator-seven"
ENDPOINT = "http://127.0.0.1:8123/v1"
SESSION = {
    "operator": OPERATOR,
    "calib_id": CALIBRATION,
    "hardware": {"hand_model_serial": f"Hand Two {SERIAL}", "arm_model_serial": "Arm 99001"},
    "sync": {
        "method": "taps",
        "offset_ms_by_channel": {"/hand/tactile": 4.25},
        "residual_ms_by_channel": {"/hand/tactile": 0.75},
    },
}


def trials(successes, total, invalid=0, seconds=2.0):
    def one(place):
        won, void = place < successes, place >= total - invalid
        reason = "success" if won else "keyboard_lost" if void else "timeout"
        metrics = {"completion_time_s": seconds if won else None}
        return {"success": won, "invalid": void, "reason": reason, "metrics": metrics}

    return [one(place) for place in range(total)]


def stored(name, body, entries, /, under="runs", **fields):
    """A results file with no recordings. It is the published tool's unless given a `format`."""
    folder = Path(under) / name
    folder.mkdir(parents=True, exist_ok=True)
    document = {
        "run_id": name,
        "task": "keypress-ldr",
        "policy": "scripted",
        "adapter": "lab",
        "mock": False,
        "created_utc": "2026-01-01T00:00:00Z",
        "session_metadata": {"hardware": {"hand_model_serial": body}},
        "trial_count": len(entries),
        "trials": [{"trial_id": f"{name}-{n:03d}", **t} for n, t in enumerate(entries, 1)],
    }
    (folder / "results.json").write_text(json.dumps(document | fields))
    return folder


def edit(folder, change):
    path = Path(folder) / "results.json"
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def published_run(task, played):
    """A run as the published tool stores it. `played` has each trial's events and entry."""
    entries = [{"mcap": f"trial-{n:03d}.mcap", **t} for n, (_, t) in enumerate(played, 1)]
    folder = stored("theirs", f"Hand Two {SERIAL}", entries, task=task, session_metadata=SESSION)
    for number, (events, _) in enumerate(played, 1):
        start = {"task": task, "trial_id": f"theirs-{number:03d}"}
        with (folder / f"trial-{number:03d}.mcap").open("wb") as file:
            writer = Writer(file)
            writer.start("dexbench")
            run = start | {"t0_ns": T0, "mock": False, "session_metadata": SESSION}
            writer.add_metadata("dexbench.run", {k: json.dumps(v) for k, v in run.items()})
            schema, channels = writer.register_schema("dexbench.Event", "jsonschema", b"{}"), {}
            for topic, seconds, data in [("/dexbench/trial", 0, start | {"t0": True}), *events]:
                if topic not in channels:
                    channels[topic] = writer.register_channel(topic, "json", schema)
                stamp = T0 + round(seconds * 1e9)
                payload = json.dumps({"topic": topic, "timestamp_ns": stamp, "data": data})
                writer.add_message(channels[topic], stamp, payload.encode(), stamp)
            writer.finish()
    return folder


class Bench:
    """Stands in for a lab's adapter. Finger n is commanded at 0.2 n s and arrives 0.1 s later.

    It misses a key in each fifth trial, and is careless with private strings.
    """

    name = "bench"

    def __init__(self, camera=False):
        self.camera, self.trial, self.now = camera, 0, T0

    def reset(self, task, trial_id, metadata):
        self.trial += 1
        self.task, self.now, self.pressing = task, T0 * self.trial, True
        return self.now

    def observe(self):
        self.now += 0 if self.pressing else 10**8
        return self.now, []

    def execute(self, action):
        finger = action.parameters["finger"]
        place, start = FINGERS.index(finger), self.now
        self.now += 2 * 10**8
        self.pressing = place < 2
        where = {"port": "/dev/serial/by-id/usb-hand", "serial": 774411, "id": f"hand {SERIAL}"}
        command = {"finger": finger, "pressed": True, "targets": [place + 1.0, 0.5]}
        events = [Event("/hand/command", start, command)]
        for stamp in range(start, self.now + 1, 5 * 10**7):
            seconds = (stamp - T0 * self.trial) / 1e9
            events.append(Event("/hand/state", stamp, {"position": [seconds, 0.5], **where}))
            events.append(Event("/hand/tactile", stamp, {"finger": finger, "force_n": place + 1.0}))
            if self.camera:
                pixels = np.full((64, 96, 3), (round(seconds * 400) % 256, 200, 30), np.uint8)
                image = {"width": 96, "height": 64, "encoding": "rgb8", "data": pixels.tobytes()}
                events.append(Event("/camera/front", stamp, image))
        if self.trial % 5 or place < 2:
            key = "/keyboard/events", {"kind": "key_down", "key": KEYS[place]}
            note = {"kind": "note_on", "note": 60 + 2 * place, "velocity": 60 + 20 * place}
            topic, data = ("/midi/events", note) if self.task == "piano-seq" else key
            events.append(Event(topic, start + 10**8, data))
        return events

    def close(self):
        pass


class Presser:
    name, model, base_url = "presser", "small-model", ENDPOINT

    def __init__(self):
        self.last_trace = {"request": f"a private prompt for {ENDPOINT}"}

    def reset(self, task, trial_id):
        self.left = list(FINGERS)

    def act(self, observation):
        return Action("press", {"finger": self.left.pop(0)}) if self.left else None


def bench_run(folder, task="keypress-ldr", camera=False, **options):
    """A run that is recorded as real."""
    session = Path(folder) / "session.json"
    session.write_text(json.dumps(SESSION))
    options |= {"calib_id": CALIBRATION, "session_metadata": session, "output": folder}
    return Path(xebench.run(task, Presser(), Bench(camera), **options)["output"])
