"""Which runs count in a cohort, and the figures that they give."""

import shutil
from pathlib import Path

import pytest

import xebench
from cohort_support import SIM, cohort, kinds, manifest, three_bodies
from core_support import Tty
from results_support import edit, stored, trials
from xebench.files import write_json
from xebench.results.cohorts.cohort import cohort_of
from xebench.results.cohorts.compare import compare
from xebench.results.cohorts.manifest import Selection, manifest_of, read_manifest
from xebench.results.reporting.report import write_report


def test_sigma_is_the_population_deviation_of_unpooled_rates(cli):
    three_bodies()
    (summary,) = cli("cohort", "runs").json["summaries"]
    assert summary["sigma_pp"] == pytest.approx((1250 / 3) ** 0.5)
    assert (summary["mean_success_pct"], summary["coverage"]) == (75, 3)
    assert summary["body_ids"] == ["a", "b", "c"]
    assert summary["bodies"][0]["wilson_interval_pct"] == pytest.approx([35.2, 64.8], abs=0.01)
    assert summary["alike_p_value"] < 0.001
    assert not summary["provisional"]
    assert summary["labels"] == ["Verdicts written by the published tool are used as they stand."]


def test_a_cell_pools_complete_rounds_only():
    stored("one", "a", trials(20, 20))
    stored("two", "a", trials(0, 20) + trials(7, 7))
    stored("short", "a", trials(19, 19))
    found = cohort()
    (body,) = found.summaries[0].bodies
    assert (body.successes, body.valid_trials, body.eligible) == (20, 40, True)
    assert [(i.kind, i.trials) for i in found.left_out] == [("partial_round", n) for n in (19, 7)]


def test_below_the_floor_the_figures_are_provisional():
    stored("a", "a", trials(20, 40))
    stored("b", "b", trials(38, 40, invalid=2))
    (summary,) = cohort().summaries
    assert (summary.sigma_pp, summary.mean_success_pct, summary.coverage) == (None, 50, 1)
    assert (summary.provisional, summary.trials_needed) == (True, 60)
    assert summary.with_ineligible.sigma_pp == 25
    assert (summary.bodies[1].success_pct, summary.bodies[1].success_all_attempts_pct) == (100, 95)


def test_a_body_whose_hardware_always_failed_has_no_rate():
    three_bodies()
    stored("dead", "d", trials(0, 40, invalid=40))
    (summary,) = cohort().summaries
    assert summary.coverage == 3
    assert (summary.bodies[3].success_pct, summary.bodies[3].eligible) == (None, False)


def test_a_crashing_policy_stays_in_the_denominator():
    crashes = [trial | {"reason": "policy_error"} for trial in trials(0, 16)]
    stored("a", "a", trials(4, 4) + crashes)
    assert cohort().summaries[0].bodies[0].success_pct == 20


def test_a_copied_run_counts_once_and_the_longest_copy_is_kept():
    shutil.copytree(stored("b", "a", trials(10, 40)), "runs/c")
    stored("b", "a", trials(10, 20), under="runs/a")
    found = cohort_of([Path("runs"), Path("runs/b"), Path("runs/b/results.json")])
    assert found.summaries[0].bodies[0].valid_trials == 40
    assert kinds(found) == [("c", "copy"), ("b", "copy")]


def test_a_copy_is_known_by_its_recordings_even_if_renamed(real_run):
    edit(shutil.copytree(real_run, "runs/z"), lambda run: run.update(run_id="z", embodiment="new"))
    assert kinds(cohort()) == [("z", "copy")]


def test_a_published_run_is_known_by_its_trials_if_renamed():
    edit(shutil.copytree(stored("b", "h", trials(5, 20)), "runs/a"), lambda r: r.update(run_id="a"))
    assert kinds(cohort()) == [("a", "copy")]


def test_an_empty_model_or_checkpoint_does_not_enter_a_body_twice():
    stored("one", "a", trials(40, 40))
    stored("two", "a", trials(0, 40), policy_config={"model": ""}, checkpoint="", scene_set="")
    (summary,) = cohort().summaries
    assert (summary.body_ids, summary.mean_success_pct) == (["a"], 50)


def test_each_checkpoint_has_a_title_of_its_own():
    for checkpoint in ("1", "10"):
        stored(checkpoint, "a", trials(1, 20), policy="act-100", checkpoint=checkpoint)
    assert [s.title for s in cohort().summaries] == ["act-100 (1)", "act-100 (10)"]


def test_two_spellings_of_a_body_are_pointed_out_and_a_manifest_joins_them():
    stored("one", "Hand SN-1", trials(1, 40))
    stored("two", "hand sn1", trials(2, 40))
    assert any("'Hand SN-1' and 'hand sn1'" in label for label in cohort().summaries[0].labels)
    runs = [{"path": "runs/one", "body": "hand"}, {"path": "runs/two", "body": " hand "}]
    assert manifest(runs=runs).summaries[0].body_ids == ["hand"]


def test_different_hands_under_one_rig_id_are_not_pooled():
    for name, hand in (("one", "slim"), ("two", "broad"), ("three", "slim")):
        stored(name, "", trials(1, 40), embodiment="rig", hardware={"hand_model_serial": hand})
    assert cohort().summaries[0].body_ids == ["rig (broad)", "rig (slim)"]
    assert manifest(runs=[{"path": "runs", "body": "rig"}]).summaries[0].body_ids == ["rig"]


def test_broken_links_and_stray_recordings_are_named():
    stored("a", "a", trials(1, 20))
    (stored("rest", "a", []) / "results.json").rename("runs/rest/trial-002.mcap")
    Path("runs/unmounted").symlink_to("nowhere")
    Path("runs/loop").symlink_to("loop")
    assert kinds(cohort()) == [(name, "damaged") for name in ("loop", "rest", "unmounted")]
    write_json(Path("m.json"), manifest_of(Selection.of([Path("runs")]), Path()))
    assert [item.kind for item in read_manifest(Path("m.json")).left_out] == ["excluded"] * 3


def test_a_folder_whose_name_is_not_utf8_is_named(cli):
    stored("a", "a", trials(1, 20))
    stored("b", "b", trials(1, 20)).rename("runs/caf\udce9")
    assert "rename it" in cli("cohort", "runs").json["left_out"][0]["reason"]


def test_the_copy_of_an_excluded_run_does_not_count_unseen():
    shutil.copytree(stored("a", "h", trials(1, 20)), "runs/backup")
    found = manifest(runs=[{"path": "runs"}], exclusions=[{"path": "runs/a", "reason": "loose"}])
    assert "its copy runs/backup counts" in found.left_out[0].reason


def test_unrelated_runs_may_share_an_id():
    stored("first", "a", trials(10, 20), under="runs/monday")
    stored("first", "b", trials(10, 20), under="runs/other-hand")
    stored("first", "a", trials(10, 20), under="runs/tuesday", created_utc="2026-01-02T00:00:00Z")
    assert [body.valid_trials for body in cohort().summaries[0].bodies] == [40, 20]


def test_a_simulated_trial_counts_once_for_each_seed():
    for name, body, first in (("one", "a", 0), ("two", "a", 10), ("three", "b", 0)):
        seeded = [trial | {"seed": first + n} for n, trial in enumerate(trials(20, 20))]
        stored(name, body, seeded, **SIM)
    found = cohort()
    assert [body.valid_trials for body in found.summaries[0].bodies] == [30, 20]
    assert kinds(found) == [("two", "same_seed")]


@pytest.mark.parametrize(
    "other",
    [
        {"task": "piano-seq"},
        {"protocol_version": "0.2.0"},
        {"scene_set": "dim light"},
        {"origin": "emulated"},
        {"origin": "real", "mock": False},
        {"paused": True},
        {"limit_s": 20},
        {"verdict_source": "another benchmark"},
        {"policy": "other"},
        {"policy_config": {"model": "large"}},
        {"checkpoint": "step-2000"},
    ],
    ids=str,
)
def test_what_must_not_be_mixed_is_not(other):
    stored("one", "a", trials(20, 20), **SIM)
    stored("two", "a", trials(0, 20), **SIM | other)
    assert sorted(s.bodies[0].success_pct for s in cohort().summaries) == [0, 100]


def test_published_runs_pool_with_ours():
    stored("theirs", "a", trials(20, 20))
    ours = {"format": 1, "origin": "real", "protocol_version": "0.1.0", "limit_s": 10}
    stored("ours", "unused", trials(0, 20), embodiment="a", **ours)
    (summary,) = cohort().summaries
    assert (summary.mean_success_pct, summary.bodies[0].published_verdicts) == (50, True)


def test_a_mock_run_is_left_out_beside_measured_ones():
    three_bodies()
    stored("trial-run", "a", trials(20, 20), mock=True)
    found = cohort()
    assert (len(found.summaries), kinds(found)) == (1, [("trial-run", "unusable")])


def test_for_pick_and_place_the_body_is_the_arm_and_the_hand():
    for name, arm in (("one", "x"), ("two", "y"), ("three", "")):
        session = {"hardware": {"hand_model_serial": "h", "arm_model_serial": arm}}
        stored(name, "", trials(30, 60), task="pick-place-ab", session_metadata=session)
    found = cohort()
    assert found.summaries[0].body_ids == ["h + x", "h + y"]
    assert kinds(found) == [("three", "unusable")]


def test_a_checkpoint_for_each_body_is_an_adapted_comparison():
    for body in "abc":
        stored(body, body, trials(20, 40), checkpoint=f"tuned-on-{body}")
    (summary,) = cohort().summaries
    assert (summary.adapted, summary.coverage) == (True, 3)
    assert any("Adapted" in label for label in summary.labels)


def test_policies_are_compared_over_their_common_eligible_bodies():
    three_bodies()
    for body, total in (("a", 40), ("b", 40), ("c", 20), ("d", 40)):
        stored(f"llm-{body}", body, trials(4, total), policy="llm")
    stored("barely", "a", trials(4, 20), policy="replay")
    (comparison,) = cohort().comparisons
    assert (comparison.common_bodies, comparison.provisional) == (["a", "b"], True)
    figures = [(p.policy, p.sigma_pp, p.mean_success_pct) for p in comparison.policies]
    assert figures == [("llm", 0, 10), ("scripted", 12.5, 62.5)]


def test_throughput_charges_a_failure_the_full_limit():
    stored("human", "a", trials(20, 20, seconds=3), policy="teleop")
    stored("fast-but-flaky", "a", trials(20, 60, invalid=20, seconds=2))
    stored("no-human", "b", trials(20, 20))
    scripted, teleop = cohort().summaries
    pace = scripted.bodies[0].throughput
    assert (pace.ratio, pace.policy_time_s) == (0.5, 6)
    assert pace.interval == pytest.approx((3 / 7.24, 3 / 4.76), abs=0.03)
    assert scripted.bodies[1].throughput is teleop.bodies[0].throughput is None


def driven_by(model, table=None, **rig):
    """The fields of a rig's run, which a person drove if `model` names their device."""
    devices, tables = {"hand": {"role": "hand", "model": "LEAP"}}, {"hand": {"driver": "leap"}}
    if model:
        devices["operator"] = {"role": "operator", "model": model}
    if table:
        tables["operator"] = table
    kind = "teleop" if model else "scripted"
    body = {"devices": devices, "rig": {"devices": tables, **rig}}
    return {"format": 2, "policy": kind, "policy_type": kind, "body": body}


def test_teleop_pools_only_by_one_device_and_the_terminal_is_the_last_baseline():
    def pace():
        return cohort().summaries[0].bodies[0].throughput

    stored("policy", "a", trials(20, 20, seconds=2), **driven_by(None))
    for name in ("typed", "typed-again"):
        stored(name, "a", trials(20, 20, seconds=6), **driven_by("terminal"))
    assert (pace().ratio, pace().teleop_trials, pace().teleop_device) == (3, 40, "terminal")
    stored("other-rig", "a", trials(20, 20, seconds=4), **driven_by("page", control_hz=10))
    assert pace().teleop_device == "terminal"
    stored("pad", "a", trials(20, 20, seconds=1), **driven_by("Pad", {"driver": "gamepad"}))
    assert (pace().ratio, pace().teleop_device) == (0.5, "Pad")
    stored("page", "b", trials(20, 20, seconds=1), **driven_by("page"))
    assert {summary.title: len(summary.bodies) for summary in cohort().summaries[1:]} == {
        "teleop (operator's device terminal)": 1,
        "teleop (operator's device Pad)": 1,
        "teleop (operator's device page)": 2,
    }
    write_report(Selection.of([Path("runs")]), Path("r.html"))
    assert "0.50× (0.50 to 0.50), teleop by Pad" in Path("r.html").read_text()


def test_a_custom_task_need_not_be_installed():
    stored("a", "a", trials(6, 45), task="stack-cups", protocol_trials=7)
    assert cohort().summaries[0].bodies[0].valid_trials == 42


def test_damaged_runs_among_many_are_named(cli):
    three_bodies()
    (stored("cut", "a", []) / "results.json").write_text('{"run_id": "cut", "tri')
    stored("mistyped", "a", [{"success": "yes"}])
    stored("trimmed", "a", trials(20, 20), trial_count=21)
    stored("future", "a", trials(20, 20), format=99)
    (stored("killed", "a", []) / "results.json").rename("runs/killed/trial-001.mcap")
    Path("runs/loop").symlink_to(".")
    done = cli("cohort", "runs")
    names = ["cut", "future", "killed", "mistyped", "trimmed"]
    assert [Path(item["path"]).name for item in done.json["left_out"]] == names
    assert all(name in done.err for name in names)
    assert (done.status, done.json["summaries"][0]["coverage"]) == (0, 3)
    assert cli("cohort", "runs/cut").refused("runs/cut", "JSON")
    assert cli("cohort", "runs", "nowhere").refused("nowhere")


def test_a_run_made_again_with_its_seed_adds_nothing():
    for _ in range(2):
        xebench.run("keypress-ldr", seed=3)
    found = cohort()
    assert found.summaries[0].bodies[0].valid_trials == 20
    assert [item.kind for item in found.left_out] == ["same_seed"]


def test_goal_success_stands_beside_safe_success():
    unsafe = {"success": False, "reason": "dropped", "metrics": {"goal_success": True}}
    missed = {"success": False, "reason": "timeout", "metrics": {"goal_success": False}}
    stored("a", "a", [unsafe, missed], task="lift", protocol_trials=2)
    (body,) = cohort().summaries[0].bodies
    assert (body.success_pct, body.goal_success_pct) == (0, 50)
    other = stored("b", "a", [unsafe], task="lift", protocol_trials=2)
    assert compare(Path("runs/a"), other).b.goal_success_pct == 100


def test_a_cohort_in_which_no_run_counts_says_what_is_needed():
    stored("short", "a", trials(1, 1))
    with Tty("cohort", "runs") as tty:
        tty.expect("20 for keypress-ldr")
        tty.expect("Next: `xebench run`")
