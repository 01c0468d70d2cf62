import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import xebench
from core_support import CLEAN, T0, at, hand, key, note, tray, write_trial
from xebench.recording.message import encode
from xebench.tasks import BUILT_IN

NOTES = [note(1, 60, 50), note(2, 62, 70), note(3, 64, 120)]


def score(events, task="keypress-ldr", encoding="protobuf"):
    return xebench.score(write_trial(events, task, encoding=encoding))


def assert_covers(found, wanted, name):
    if isinstance(wanted, dict):
        for field, value in wanted.items():
            assert_covers(found[field], value, f"{name}.{field}")
    else:
        assert found == pytest.approx(wanted), name


def test_every_public_case_gets_its_verdict(shared):
    expected = json.loads((shared / "cases/expected.json").read_text())
    assert set(expected) == {path.name for path in (shared / "cases").glob("*.mcap")}
    for name, wanted in expected.items():
        found = xebench.score(shared / "cases" / name, wanted.pop("task"))
        assert_covers({key: getattr(found, key) for key in wanted}, wanted, name)


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
@pytest.mark.parametrize(
    ("events", "reason"),
    [
        (CLEAN, "success"),
        (CLEAN[::-1], "success"),
        ([key(0, "left"), key(2, "Down"), key(10, "RIGHT")], "success"),
        ([key(-0.001, "UP"), *CLEAN, key(10.001, "UP")], "success"),
        ([*CLEAN, key(1.5, "LEFT", "key_repeat"), key(1.6, "LEFT", repeat=True)], "success"),
        ([*CLEAN, key(1.5, "LEFT", is_repeat=True), key(1.6, "LEFT", value=2)], "success"),
        ([*CLEAN, at(10, "/dexbench/timeout", limit_s=10)], "success"),
        ([*CLEAN, key(3.1, "RIGHT")], "wrong_or_extra_key"),
        ([key(1, "DOWN"), at(10, "/dexbench/timeout")], "wrong_or_extra_key"),
        (CLEAN[:2], "incomplete_sequence"),
        ([*CLEAN[:2], key(10.001, "RIGHT"), at(11, "/dexbench/timeout")], "timeout"),
        ([at(1, "/dexbench/failure", type="policy_error")], "policy_error"),
        ([at(1, "/dexbench/end", cause="action_limit")], "action_limit"),
        ([*CLEAN, at(4, "/dexbench/end", cause="safety_stop")], "safety_stop"),
        ([*CLEAN, at(99, "/dexbench/invalid", reason="cable")], "cable"),
    ],
)
def test_key_verdicts_follow_the_protocol(events, reason, encoding):
    found = score(events, encoding=encoding)
    assert (found.reason, found.success) == (reason, reason == "success")
    assert found.invalid == (reason == "cable")
    assert (found.metrics["completion_time_s"] is None) == (reason != "success")


@pytest.mark.parametrize(
    ("stamps", "released", "latency"),
    [([0.8, 0.9, 0.99], None, 0.2), ([0.3, 0.9], None, 0.1), ([0.8, 0.9], 0.85, 0.1)],
)
def test_latency_runs_from_the_onset_of_an_unbroken_press(stamps, released, latency):
    commands = [at(stamp, "/hand/command", pressed_fingers=["index"]) for stamp in stamps]
    if released:
        commands.append(at(released, "/hand/command", finger="index", pressed=False))
    found = score(CLEAN + commands).metrics["per_finger_latency_s"]
    assert found == {"index": pytest.approx(latency), "middle": None, "ring": None}


def test_both_forms_of_a_midi_release_give_the_same_score():
    off = [note(n + 1.5, 60 + 2 * n, 64, "note_off") for n in range(3)]
    zero = [note(n + 1.5, 60 + 2 * n, 0) for n in range(3)]
    found = score(NOTES + off, "piano-seq")
    assert found == score(NOTES + zero, "piano-seq")
    assert found.success and found.metrics["velocities"] == [50, 70, 120]
    assert found.metrics["within_trial_velocity_stddev"] == pytest.approx(29.439203)
    assert found.metrics["medium_velocity_hit_rate"] == pytest.approx(2 / 3)


def test_a_note_pairs_only_with_near_touch_of_its_own_finger():
    def touch(seconds, finger, force):
        return at(seconds, "/hand/tactile", finger=finger, force_n=force)

    own = [touch(1.02, "index", 0.5), touch(2.02, "middle", 0.7), touch(3.02, "ring", 1.2)]
    others = [touch(1, "ring", 9.0), touch(3, "index", 0.0), touch(5, 2, 0.0)]
    metric = "tactile_velocity_correlation"
    assert score(NOTES + own + others, "piano-seq").metrics[metric] == pytest.approx(1)
    far = [touch(1.06, "index", 0.5), touch(2.06, "middle", 0.7)]
    assert score(NOTES + far, "piano-seq").metrics[metric] is None


@pytest.mark.parametrize(
    ("events", "seconds"),
    [
        ([hand(1, True), tray(3, 0.9), tray(4, 1.0), tray(5, 2.0)], 4),
        ([hand(1, False), tray(3, 1.0), hand(4, True), tray(5, 3.0)], 5),
        ([hand(1, True), hand(2, False), tray(3, 1.0)], None),
        ([hand(1, True), tray(3, 2.0, inside=False)], None),
        ([tray(3, 2.0)], None),
    ],
)
def test_placing_needs_a_still_object_and_a_hand_that_is_open_then(events, seconds):
    found = score(events, "pick-place-ab")
    assert found.metrics["completion_time_s"] == seconds
    assert found.reason == ("success" if seconds else "not_placed")


@pytest.mark.parametrize(
    ("task", "event", "field"),
    [
        ("keypress-ldr", key(1, 105), "key"),
        ("piano-seq", note(1, "C4"), "note"),
        ("piano-seq", at(1, "/hand/tactile", force_n="much"), "force_n"),
        ("pick-place-ab", tray(1, 2.0, inside="false"), "object_inside"),
    ],
)
def test_a_wrongly_typed_field_is_named_with_its_topic(task, event, field):
    with pytest.raises(xebench.InputError, match=f"{event.topic}.*{field}"):
        score([event], task)


def test_a_file_is_not_scored_as_another_task():
    with pytest.raises(xebench.InputError, match="keypress-ldr, not piano-seq"):
        xebench.score(write_trial(CLEAN), "piano-seq")


_TIME = st.sampled_from([-1, 0, 1, 2, 2.5, 3, 4, 5, 10, 11, 61])
_EVENT = st.one_of(
    st.builds(key, _TIME, st.sampled_from(["LEFT", "DOWN", "RIGHT"])),
    st.builds(note, _TIME, st.sampled_from([60, 62, 64]), st.sampled_from([0, 60, 99])),
    st.builds(tray, _TIME, st.sampled_from([0.5, 1.0]), st.booleans()),
    st.builds(hand, _TIME, st.booleans()),
    st.builds(lambda t, p: at(t, "/hand/command", finger="index", pressed=p), _TIME, st.booleans()),
)


@pytest.mark.parametrize("task", BUILT_IN.values(), ids=BUILT_IN)
@given(data=st.data(), clean=st.booleans())
def test_the_live_scorer_ends_on_the_files_verdict_in_any_order(task, data, clean):
    events = [*CLEAN, *NOTES] * clean + data.draw(st.lists(_EVENT, max_size=12))
    events = list({(event.topic, event.timestamp_ns): event for event in events}.values())
    live = task.scorer(task, T0)
    for event in data.draw(st.permutations(events)):
        live.feed(encode(event))
        live.outcome()
    assert live.score() == score(events, task.id)
