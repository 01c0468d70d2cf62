import json
import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from custom_support import make_task
from xebench import Event, InputError
from xebench.recording.message import encode
from xebench.tasks.rules import Held, InOrder, Rules, Safety, budget_from_demonstrations

STEP_NS = 20_000_000
SOFT = Safety({"bun": 0.5, "tofu": 2.0})


def fed(rules, steps, order=None, topic="/privileged/step"):
    task = make_task(rules)
    scorer = task.scorer(task, 0)
    for place in order or range(len(steps)):
        scorer.feed(encode(Event(topic, (place + 1) * STEP_NS, steps[place])))
        scorer.outcome()
    return scorer


def flags(text):
    return [{"success": mark == "1"} for mark in text]


def soft(text, deformations, dropped_at=None, thing="bun"):
    return [
        step | {"object_id": thing, "deformation": deformation, "dropped": place == dropped_at}
        for place, (step, deformation) in enumerate(zip(flags(text), deformations, strict=True))
    ]


def test_a_hold_needs_consecutive_steps():
    rules = Rules(Held(steps=50))
    assert fed(rules, flags("1" * 49 + "0" + "1" * 49)).score().reason == "goal_not_reached"
    score = fed(rules, flags("110" + "1" * 50 + "0")).score()
    assert score.success
    assert score.metrics == {"completion_time_s": 1.06, "steps": 53}


def test_the_last_step_of_the_budget_counts_and_the_next_does_not():
    rules = Rules(Held(steps=2), max_steps=4)
    assert fed(rules, flags("0011")).score().success
    late = fed(rules, flags("00011"))
    assert (late.score().reason, late.score().metrics["steps"]) == ("out_of_steps", 4)
    assert late.over and late.failed


@pytest.mark.parametrize("end", ["terminated", "truncated"])
def test_an_episode_that_merely_ends_is_no_success(end):
    steps = flags("011")
    steps[1][end] = True
    assert fed(Rules(Held(steps=2)), steps).score().reason == "episode_ended"
    assert fed(Rules(Held(steps=1)), steps).score().success


@pytest.mark.parametrize(
    "keys, reason",
    [
        ("AB", "success"),
        ("A", "incomplete_sequence"),
        ("BA", "wrong_order"),
        ("ABB", "wrong_order"),
    ],
)
def test_events_must_come_in_exactly_the_order(keys, reason):
    events = [{"kind": kind, "key": key} for key in keys for kind in ("down", "up")]
    rules = Rules(InOrder("key", ["A", "B"], topic="/pad", where={"kind": "down"}))
    score = fed(rules, events, topic="/pad").score()
    assert (score.reason, score.metrics["sequence"]) == (reason, list(keys))


def test_a_value_reported_at_every_step_counts_once_when_it_has_lasted():
    zones = [{"zone": zone} for zone in (None, "A", "A", "A", "C", None, "B", "B")]
    assert fed(Rules(InOrder("zone", ["A", "B"], steps=2)), zones).score().success
    assert fed(Rules(InOrder("zone", ["A", "C", "B"])), zones).score().success


@pytest.mark.parametrize(
    "steps, reason, goal",
    [
        (soft("011", [0.1, 0.5, 0.2]), "success", True),
        (soft("011", [0.500001, 0.1, 0.1]), "deformed", True),
        (soft("011", [0.6, 0.1, 0.1], thing="tofu"), "success", True),
        (soft("011", [0.1, 0.1, 0.6]), "deformed", True),
        (soft("0111", [0.1, 0.1, 0.1, 0.6]), "success", True),
        (soft("011", [0.1, 0.1, 0.1], dropped_at=0), "dropped", True),
        (soft("011", [0.1, math.nan, 0.1]), "deformation_unknown", True),
        (soft("011", [None, 0.1, 0.1]), "deformation_unknown", True),
        (soft("010", [0.1, 0.1, 0.1]), "goal_not_reached", False),
    ],
)
def test_safe_success_stands_beside_goal_success(steps, reason, goal):
    score = fed(Rules(Held(steps=2), safety=SOFT), steps).score()
    assert (score.reason, score.metrics["goal_success"]) == (reason, goal)
    assert score.success == score.metrics["safe_success"] == (reason == "success")


def test_a_harmed_trial_goes_on_until_its_goal_is_settled():
    rules = Rules(Held(steps=2), safety=SOFT)
    assert not fed(rules, soft("01", [0.9, 0.1])).over
    scorer = fed(rules, soft("011", [0.9, 0.1, 0.1]))
    assert scorer.over
    assert scorer.metrics()["peak_deformation"] == 0.9
    assert scorer.metrics()["deformation_threshold"] == 0.5


def test_a_goal_without_any_safety_values_is_not_safe():
    rules = Rules(Held(topic="/goal"), safety=SOFT)
    assert fed(rules, flags("1"), topic="/goal").score().reason == "deformation_unknown"


@given(st.lists(st.tuples(st.booleans(), st.floats(0, 0.55)), min_size=1), st.randoms())
def test_the_verdict_does_not_depend_on_the_order_of_arrival(samples, random):
    text = "".join("01"[reached] for reached, _ in samples)
    steps = soft(text, [deformation for _, deformation in samples])
    rules = Rules(Held(steps=2), max_steps=6, safety=SOFT)
    score = fed(rules, steps).score()
    assert fed(rules, steps, random.sample(range(len(steps)), len(steps))).score() == score
    reached = text[:6].find("11")
    assert score.success == (reached >= 0 and all(d <= 0.5 for _, d in samples[: reached + 2]))


@pytest.mark.parametrize(
    "rules, data, words",
    [
        (Rules(Held()), {"succes": True}, "no field `success`, only succes"),
        (Rules(Held()), {"success": "False"}, "neither true nor false"),
        (Rules(Held()), {"success": 0.03}, "neither true nor false"),
        (Rules(Held(lambda data: data["gap"] < 1)), {}, "KeyError: 'gap'"),
        (Rules(Held(), safety=SOFT), soft("1", [0], thing="cake")[0], "no threshold .* 'cake'"),
    ],
)
def test_a_step_that_the_rules_cannot_read_is_named(rules, data, words):
    with pytest.raises(InputError, match=words):
        fed(rules, [data])


@pytest.mark.parametrize(
    "make",
    [
        lambda: Held(steps=0),
        lambda: Held(steps=1.5),
        lambda: InOrder("key", "AB"),
        lambda: Rules(Held(), max_steps=0),
        lambda: Rules(SimpleNamespace()),
        lambda: Rules(Held(), safety=SOFT, step_topic="/hand/state"),
        lambda: Safety({"bun": math.nan}),
        lambda: budget_from_demonstrations([]),
    ],
)
def test_senseless_rules_are_refused(make):
    with pytest.raises((ValueError, TypeError)):
        make()


def test_a_budget_is_three_times_the_75th_percentile():
    assert budget_from_demonstrations([400, 100, 110, 90, 80]) == 330
    assert budget_from_demonstrations([100, 101]) == 303


def test_the_budget_rule_matches_handsons_core_tasks(shared):
    budgets = json.loads((shared / "data/handson/budgets.json").read_text()).values()
    core = [budget for budget in budgets if budget.get("mode") == "demo_3xp75"]
    assert len(core) == 50
    assert all(budget_from_demonstrations([b["p75_frames"]]) == b["steps"] for b in core)
