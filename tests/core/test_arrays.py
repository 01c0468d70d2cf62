"""Arrays and streamed events hold exactly what was recorded."""

import copy
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from mcap.writer import Writer as StockWriter

import xebench
from core_support import CLEAN, T0, at, write_trial
from xebench import Event, InputError
from xebench.recording import codecs, event_list
from xebench.recording.message import encode
from xebench.running.repair import recover

TOPIC = "/hand/state"


def stream(seed, count=1500):
    """A joint stream with late events, equal stamps, and fields that come and go."""
    chance, events = random.Random(seed), []
    for number in range(count):
        joints = chance.choice([4] * 30 + [3]) if seed % 2 else 4
        data = {"position": [chance.gauss(0, 1) for _ in range(joints)]}
        data |= {"ticks": number * chance.choice([1, 1000, 2**40]), "open": chance.random() < 0.5}
        odd = [{"velocity": [1.0] * 4}, {"heat": number}, {"mode": "a"}, {"more": {"a": [1]}}]
        data |= chance.choice(odd) if chance.random() < 0.1 * (seed % 3) else {}
        late = chance.choice([0] * 50 + [1, 700]) if seed % 2 else 0
        events.append(Event(TOPIC, T0 + (number - late) * 1000, data))
    return events


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
@pytest.mark.parametrize("seed", range(6))
def test_arrays_and_events_are_the_recorded_ones_in_stamp_order(seed, encoding, monkeypatch):
    monkeypatch.setattr(event_list, "_READ_AT_ONCE_BYTES", 0)
    path = write_trial(written := stream(seed), encoding=encoding)
    events = sorted(written, key=lambda event: event.timestamp_ns)
    assert [*iter(xebench.read_events(path, TOPIC))] == events
    arrays = xebench.read_arrays(path, TOPIC)
    assert arrays.pop("timestamp_ns").tolist() == [event.timestamp_ns for event in events]
    assert set(arrays) == {name for event in events for name in event.data} - {"more"}
    assert (arrays["ticks"].dtype, arrays["open"].dtype) == (np.int64, bool)
    for name, column in arrays.items():
        blank = "" if name == "mode" else np.nan
        if column.ndim == 2:
            due = [(event.data.get(name, []) + [blank] * 4)[:4] for event in events]
        else:
            due = [event.data.get(name, blank) for event in events]
        np.testing.assert_array_equal(column, due)


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_one_odd_value_costs_only_its_own_row(encoding):
    data = [{"n": 1, "v": [1, 2]}, {"n": 2**70, "v": [None, 1]}, {"n": 3, "v": [0.5, 4]}]
    path = write_trial(
        [at(n, "/glove/x", **each) for n, each in enumerate(data)], encoding=encoding
    )
    arrays = xebench.read_arrays(path, "/glove/x")
    np.testing.assert_array_equal(arrays["n"], [1, np.nan, 3])
    np.testing.assert_array_equal(arrays["v"], [[1, 2], [np.nan] * 2, [0.5, 4]])
    with pytest.raises(InputError, match="one topic"):
        xebench.read_arrays(path, ["/glove/x"])


def test_a_topic_that_the_file_lacks_is_refused_with_those_that_it_has():
    with pytest.raises(InputError, match="/keyboard/events"):
        xebench.read_arrays(write_trial(CLEAN), "/keyboard")


def test_streamed_events_work_as_a_list_and_damage_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(event_list, "_READ_AT_ONCE_BYTES", 0)
    path = write_trial(written := stream(0))
    events = xebench.read_events(path, [TOPIC])
    assert len(events) == len(written) and events[-1] == written[-1] and events == written
    assert pickle.loads(pickle.dumps(events)) == copy.copy(events) == events[:1] + written[1:]
    whole = bytearray(path.read_bytes())
    whole[whole.index(b"lz4") + 100] ^= 1
    Path("damaged.mcap").write_bytes(whole)
    for read in (xebench.read_events, lambda path: xebench.read_arrays(path, TOPIC)):
        with pytest.raises(InputError, match="damaged"):
            read("damaged.mcap")


def test_aligned_arrays_have_the_stamps_of_aligned_events():
    xebench.run("keypress-ldr", rig="wuji-keyboard", emulate=True, trials=1, run_id="r")
    path = "runs/r/trial-001.mcap"
    stamps = xebench.read_arrays(path, TOPIC, aligned=True)["timestamp_ns"].tolist()
    assert stamps == [e.timestamp_ns for e in xebench.read_events(path, TOPIC, aligned=True)]
    assert stamps != xebench.read_arrays(path, TOPIC)["timestamp_ns"].tolist()


def test_a_file_whose_schemas_stand_only_in_its_chunks_is_whole():
    start = at(0, "/dexbench/trial", task="keypress-ldr", t0=True)
    touch = [at(n / 10, "/hand/tactile", force_n=1.0) for n in range(9)]
    with Path("stock.mcap").open("wb") as file:
        writer, channels = StockWriter(file, chunk_size=1, repeat_schemas=False), {}
        writer.start("dexbench")
        messages = [encode(event) for event in [*touch, start, *CLEAN]]
        for message in {message.topic: message for message in messages}.values():
            schema = writer.register_schema(*codecs.BY_NAME[message.codec].schema())
            channels[message.topic] = writer.register_channel(message.topic, "protobuf", schema)
        for message in messages:
            stamp = message.timestamp_ns
            writer.add_message(channels[message.topic], stamp, message.payload, stamp)
        writer.finish()
    assert xebench.score("stock.mcap").success
    recover(Path("stock.mcap"), Path("copy.mcap"))
    assert xebench.score("copy.mcap").success


def test_recovery_copies_every_event_that_survives_a_cut():
    whole = write_trial(written := stream(0, 3000)).read_bytes()
    for size in range(len(whole) // 4, len(whole) - 40, len(whole) // 29):
        Path("cut.mcap").write_bytes(whole[:size])
        count = recover(Path("cut.mcap"), out := Path(f"{size}.mcap"))
        assert count > 400 and xebench.read_events(out, TOPIC) == written[: count - 1]
