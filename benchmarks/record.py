"""Record a 20-joint state: CPU per event (target: 2x the best peer, 20x JSON)

xebench's figure is a whole `xebench.run`, with its loop, checksums, scoring and digest.
"""

import time
from pathlib import Path

import foxglove
import numpy as np
from mcap_protobuf.writer import Writer

from benchmarks.common import JOINT_FIELDS, T0, best, compare, lasting, play, write_published
from xebench import Event
from xebench.recording.codecs import BY_TOPIC
from xebench.recording.events_pb2 import JointState

TOPIC, COUNT, PER_BATCH = "/hand/state", 60_000, 50


def message(event):
    data = event.data
    if isinstance(data["position"], list):
        return JointState(**data)
    # Protobuf takes a list faster than an array.
    return JointState(**{field: values.tolist() for field, values in data.items()})


def with_foxglove(events):
    name, encoding, data = BY_TOPIC[TOPIC].schema()
    context, schema = foxglove.Context(), foxglove.Schema(name=name, encoding=encoding, data=data)
    with foxglove.open_mcap("foxglove.mcap", allow_overwrite=True, context=context):
        channel = foxglove.Channel(TOPIC, schema=schema, message_encoding=encoding, context=context)
        for event in events:
            channel.log(message(event).SerializeToString(), log_time=event.timestamp_ns)


def with_mcap(events):
    with Path("stock.mcap").open("wb") as file, Writer(file) as writer:
        for event in events:
            writer.write_message(TOPIC, message(event), event.timestamp_ns, event.timestamp_ns)


def measure(kind, form):
    walk = np.random.default_rng(0).normal(size=(COUNT, 3, 20)).cumsum(0) / 1000
    events = [
        Event(TOPIC, T0 + n * 100_000, dict(zip(JOINT_FIELDS, form(state), strict=True)))
        for n, state in enumerate(walk)
    ]
    batches = [events[n : n + PER_BATCH] for n in range(0, COUNT, PER_BATCH)]
    task = lasting(len(batches) * 0.005)
    seconds = best(
        {
            f"xebench, from {kind}": lambda: play(lambda: batches, task),
            "foxglove-sdk + protobuf": lambda: with_foxglove(events),
            "mcap-protobuf-support": lambda: with_mcap(events),
            "xebench --encoding json": lambda: play(lambda: batches, task, encoding="json"),
            "published JSON way": lambda: write_published("json.mcap", events),
        },
        time.process_time,
        repeats=3,
    )
    compare({name: value / COUNT * 1e6 for name, value in seconds.items()}, "µs")


def main():
    measure("arrays", list)
    measure("lists", np.ndarray.tolist)
