import json
import math
import os
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer
from mcap_protobuf.decoder import DecoderFactory

import xebench
from core_support import CLEAN, T0, at, key, write_trial
from xebench import Event, InputError
from xebench.recording import codecs
from xebench.recording.cameras import frame_near
from xebench.recording.images import pixels, rgb
from xebench.recording.inspection import inspect
from xebench.recording.message import encode
from xebench.recording.reader import Recording
from xebench.running.repair import recover
from xebench.tasks import BUILT_IN
from xebench.topics import KEYBOARD

ENCODINGS = pytest.mark.parametrize("encoding", ["protobuf", "json"])
IMAGE = {"data": bytes(range(12)), "encoding": "bgr8", "width": 2, "height": 2, "step": 6}

_FIELD = st.sampled_from(
    [
        "position",
        "targets",
        "finger",
        "pressed",
        "pressed_fingers",
        "force_n",
        "kind",
        "key",
        "note",
        "open",
        "ticks",
        "extra",
    ]
)
_FLOAT = st.floats(allow_nan=False)
_LEAF = st.none() | st.booleans() | st.integers(-(2**80), 2**80) | _FLOAT | st.text(max_size=5)
_VALUE = st.lists(_FLOAT, max_size=4) | st.recursive(
    _LEAF, lambda v: st.lists(v, max_size=3) | st.dictionaries(st.text(max_size=3), v, max_size=3)
)
_EVENT = st.builds(
    Event,
    st.sampled_from([*codecs.BY_TOPIC, "/glove/é"]),
    st.integers(T0 + 1, T0 + 5) | st.integers(T0 + 1, 2**63 - 1),
    st.dictionaries(_FIELD | st.text(max_size=3), _VALUE, max_size=5),
)


def exactly(events):
    return [json.dumps(event.to_dict(), sort_keys=True) for event in events]


@ENCODINGS
@given(events=st.lists(_EVENT, max_size=8))
def test_reading_gives_back_what_was_written(encoding, events):
    back = xebench.read_events(write_trial(events, encoding=encoding))[1:]
    assert exactly(back) == exactly(sorted(events, key=lambda event: event.timestamp_ns))


@ENCODINGS
def test_arrays_images_and_numbers_that_are_not_finite_survive(encoding):
    strided = np.arange(6, dtype=">f8")[::2]
    state = {"position": strided, "effort": np.float32([0.5]), "open": np.True_, "x": math.nan}
    events = [Event("/hand/state", np.int64(T0 + 1), state), Event("/camera/a", T0 + 2, IMAGE)]
    _, state, image = xebench.read_events(write_trial(events, encoding=encoding))
    assert math.isnan(state.data.pop("x"))
    assert state.data == {"position": [0, 2, 4], "effort": [0.5], "open": True}
    assert image.data == IMAGE
    assert pixels(image.data)[0, 0].tolist() == [2, 1, 0]


def test_the_nearest_frame_passes_over_an_event_that_is_no_picture():
    frame, status = at(1.0, "/camera/front", **IMAGE), at(1.2, "/camera/front", exposure=3)
    with Recording(write_trial([frame, status])) as recording:
        assert frame_near(recording, frame.topic, status.timestamp_ns).event() == frame


def test_depth_keeps_its_values_and_can_be_shown():
    depth = {"data": struct.pack("<3H", 0, 800, 7), "encoding": "16UC1", "width": 2, "height": 1}
    assert pixels(depth).tolist() == [[0, 800]]
    assert rgb(depth).tolist() == [[[0] * 3, [255] * 3]]


def test_protobuf_files_open_in_the_stock_reader():
    events = [*CLEAN, at(4, "/hand/state", position=[0.5]), Event("/camera/a", T0 + 1, IMAGE)]
    with write_trial(events).open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        found = {c.topic: (s.name, m) for s, c, _, m in reader.iter_decoded_messages()}
    assert found["/keyboard/events"][1].key == "RIGHT"
    assert found["/hand/state"][1].position == [0.5]
    assert (found["/camera/a"][0], found["/camera/a"][1].width) == ("foxglove.RawImage", 2)


def test_json_files_have_the_published_form():
    with write_trial(CLEAN, encoding="json").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "dexbench"
        (record,) = reader.iter_metadata()
        schema, channel, message = list(reader.iter_messages())[-1]
    assert (record.name, record.metadata["trial_id"]) == ("dexbench.run", '"t-001"')
    assert (schema.name, schema.encoding) == ("dexbench.Event", "jsonschema")
    assert channel.message_encoding == "json"
    assert json.loads(message.data) == CLEAN[-1].to_dict()
    assert message.log_time == message.publish_time == CLEAN[-1].timestamp_ns


def stock_file(events, profile="dexbench", **options):
    with Path("stock.mcap").open("wb") as file:
        writer = Writer(file, **options)
        writer.start(profile)
        schema, channels = writer.register_schema("dexbench.Event", "jsonschema", b"{}"), {}
        for event in [at(0, "/dexbench/trial", task="keypress-ldr", t0=True), *events]:
            if event.topic not in channels:
                channels[event.topic] = writer.register_channel(event.topic, "json", schema)
            stamp, data = event.timestamp_ns, json.dumps(event.to_dict()).encode()
            writer.add_message(channels[event.topic], stamp, data, stamp)
        writer.finish()
    return Path("stock.mcap")


@pytest.mark.parametrize(
    "options", [{}, {"use_chunking": False}, {"compression": CompressionType.LZ4, "chunk_size": 1}]
)
def test_files_from_the_stock_writer_are_scored(options):
    assert xebench.score(stock_file(CLEAN, **options)).success


EXTRA_KEY = [*CLEAN, at(3.05, "/hand/state", position=[1.0]), key(3.1, "UP")]
MAKERS = pytest.mark.parametrize(
    "make",
    [lambda: write_trial(EXTRA_KEY), lambda: stock_file(EXTRA_KEY, chunk_size=1)],
    ids=["ours", "stock"],
)


@MAKERS
def test_a_file_cut_at_any_offset_is_refused_and_never_recovered_as_a_success(make):
    whole, cut, out = make().read_bytes(), Path("cut.mcap"), Path("out.mcap")
    verdicts = set()
    for size in range(len(whole)):
        cut.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"truncated, and \d+ events survive|empty"):
            xebench.score(cut)
        if size % 23 == 0:
            out.unlink(missing_ok=True)
            try:
                recover(cut, out)
            except InputError:
                assert not out.exists()
            else:
                verdicts.add(xebench.score(out).reason)
    assert verdicts == {"interrupted", "wrong_or_extra_key"}


@MAKERS
def test_a_flipped_byte_is_refused_or_changes_nothing(make):
    whole, damaged = make().read_bytes(), Path("damaged.mcap")
    right, refused = xebench.score(make()), 0
    for place in range(len(whole)):
        data = bytearray(whole)
        data[place] ^= (0xFF, 0x01, 0x80)[place % 3]
        damaged.write_bytes(data)
        try:
            assert xebench.score(damaged) == right, place
        except InputError:
            refused += 1
    assert refused > len(whole) / 4


def test_recovery_from_a_flipped_byte_gives_a_whole_file_and_never_a_success():
    whole, damaged = write_trial(EXTRA_KEY).read_bytes(), Path("damaged.mcap")
    verdicts, chunks = set(), whole.index(b"lz4") - 41
    for place in range(chunks, whole.index(b"\x0f\x04\0\0\0\0\0\0\0", chunks)):
        data = bytearray(whole)
        data[place] ^= (0xFF, 0x01, 0x80)[place % 3]
        damaged.write_bytes(data)
        recover(damaged, out := Path(f"{place}.mcap"))
        verdicts.add(xebench.score(out).reason)
        with out.open("rb") as file:
            stock = [message.log_time for *_, message in make_reader(file).iter_messages()]
        assert stock == [event.timestamp_ns for event in xebench.read_events(out)], place
    assert verdicts == {"recording_damaged", "wrong_or_extra_key"}


@pytest.mark.parametrize(
    ("topic", "reason"), [("/glove/x", "success"), (KEYBOARD, "recording_damaged")]
)
def test_recovery_keeps_a_verdict_exactly_when_the_damaged_file_can_be_scored(topic, reason):
    whole = write_trial([*CLEAN, at(3.05, topic, kind="key_up", mark="QZXJKVWY")]).read_bytes()
    Path("damaged.mcap").write_bytes(whole.replace(b"QZXJKVWY", b"QZXJKVWW"))
    recover(Path("damaged.mcap"), Path("out.mcap"))
    assert xebench.score("out.mcap").reason == reason
    assert not xebench.read_events("out.mcap", "/glove/x")
    if reason == "success":
        assert xebench.score("damaged.mcap") == xebench.score("out.mcap")


def test_a_task_whose_limit_has_changed_since_is_refused():
    task = replace(BUILT_IN["keypress-ldr"], id="mine", limit_s=20)
    path = Path(xebench.run(task, trials=1)["output"]) / "trial-001.mcap"
    assert xebench.score(path, task).success
    for use in (xebench.score, lambda path, task: recover(path, Path("out.mcap"), task)):
        with pytest.raises(InputError, match=r"limit of 20(\.0)? s, but mine now has 0.1 s"):
            use(path, replace(task, limit_s=0.1))


def test_lists_that_change_their_type_or_length_come_back_as_they_were():
    values = [[1.5] * 3, [1.5] * 4, np.ones(4), np.ones(4, "f4"), np.ones(3), (0.5,) * 3]
    values += [[1, 2.0, 3.0], [2**63, 0.5, 0.5], np.arange(3), np.ones((3, 1)), [], np.ones(6)[::2]]
    for value in [*values, *reversed(values)]:
        (found,) = encode(at(0, "/hand/state", position=value)).event().data.values()
        plain = value.tolist() if isinstance(value, np.ndarray) else list(value)
        assert repr(found) == repr(plain)


def test_recover_writes_a_new_file_and_overwrites_nothing(cli):
    cut = write_trial(CLEAN).read_bytes()[:-20]
    Path("trial.mcap").write_bytes(cut)
    assert cli("score", "--mcap", "trial.mcap").refused("truncated", "4 events", "recover")
    done = cli("recover", "trial.mcap").json
    assert (done["events"], done["success"]) == (4, True)
    assert Path("trial.mcap").read_bytes() == cut
    assert cli("recover", "trial.mcap").refused("exists")


def test_files_that_are_no_trial_are_named_as_such():
    Path("text.mcap").write_text("hello, this is no recording")
    os.mkfifo("pipe.mcap")
    for path, words in [
        ("pipe.mcap", "a pipe"),
        ("text.mcap", "not an MCAP"),
        (stock_file(CLEAN, "ros2"), "not an xebench trial"),
        ("missing.mcap", "cannot read"),
        (".", "cannot read"),
    ]:
        with pytest.raises(InputError, match=words):
            xebench.score(path)


def test_a_chunk_that_claims_to_be_huge_is_refused_unread():
    data = bytearray(write_trial(CLEAN).read_bytes())
    size_at = data.index(b"\x03\0\0\0lz4") - 12
    data[size_at : size_at + 8] = struct.pack("<Q", 1 << 40)
    Path("trial.mcap").write_bytes(data)
    with pytest.raises(InputError, match="256 MiB"):
        xebench.score("trial.mcap")


def test_events_past_the_limits_are_refused():
    deep = {}
    for _ in range(100_000):
        deep = {"in": deep}
    for event, words in [
        (at(1, "/camera/a", data=bytes(65 << 20), format="png"), "64 MiB"),
        (at(1, "/other", deep=deep), "Recursion"),
        (at(1, "/other", thing=object()), "no JSON form"),
        (Event("/other", 1.5, {}), "integer"),
    ]:
        with pytest.raises(InputError, match=words):
            encode(event)


def test_inspect_finds_rates_and_gaps(cli):
    stamps = [n / 100 for n in range(100) if not 40 < n < 50]
    write_trial([at(stamp, "/hand/state", position=[0.0]) for stamp in stamps])
    state = cli("inspect", "trial.mcap").json["topics"][-1]
    assert (state["count"], state["gaps"], state["longest_gap_s"]) == (91, 1, 0.1)
    assert state["rate_hz"] == pytest.approx(90 / 0.99)


def test_inspect_counts_what_the_stock_reader_counts_in_others_files(shared):
    paths = list((shared / "data/mcap").rglob("*.mcap"))
    assert paths
    for path in paths:
        with path.open("rb") as file:
            count = sum(1 for _ in make_reader(file).iter_messages())
        found = inspect(path)
        assert (found["count"], found["problem"]) == (count, None)
