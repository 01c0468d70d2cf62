"""A finished experiment, as every command gives it once its runs have changed."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from ab_support import resume, side_folders, start
from results_support import stored, trials
from xebench.errors import InputError
from xebench.results.cohorts.cohort import cohort_of
from xebench.results.cohorts.compare import compare
from xebench.results.cohorts.manifest import Selection
from xebench.results.experiment import (
    Experiment,
    Outcome,
    Side,
    read_experiment,
    refuse_blind_trial,
    write_experiment,
)
from xebench.results.finding import read_finding
from xebench.results.notes import add_note
from xebench.results.reporting.report import write_report

SIM = {"format": 2, "origin": "sim", "mock": True}
URL = "ws://gpu-7:8000"


def finished(name="x", body="h", metric="success", played=12):
    """A won its 12 pairs. Each side has `played` trials by now."""
    folder = Path("runs", name)
    for side, policy, wins in (("a", "newpol", 12), ("b", "oldpol", 0)):
        more = {"policy": policy, "checkpoint": f"step-{wins}", "settings": {"trials": 20}}
        stored(f"{name}-{side}", body, trials(wins, played), folder, **SIM, **more)
    outcome = Outcome(
        winner="pol:new",
        pairs=12,
        void_pairs=0,
        unit="s" if metric == "time" else "points",
        difference=7.0,
        interval=(1.0, 9.0),
        conclusion=f"pol:new is better than {URL}.",
        labels=[],
    )
    sides = Side("pol:new", f"{name}-a"), Side(URL, f"{name}-b")
    write_experiment(
        folder, Experiment(metric=metric, max_pairs=100, seed=1, sides=sides, outcome=outcome)
    )
    return folder, folder / f"{name}-a", folder / f"{name}-b"


@pytest.mark.parametrize("metric", ["success", "time"])
def test_compare_gives_the_stored_decision_whatever_was_marked_or_added_later(metric):
    folder, a, b = finished(metric=metric, played=20)
    for number in (*range(1, 12), 15):
        add_note(a, number, "second thoughts", fault=True)
    found = compare(folder)
    assert (found.winner, found.pairs, found.interval, found.metric) == (
        "pol:new",
        12,
        (1, 9),
        metric,
    )
    assert "in 11 of the 12 pairs" in found.since[0] and "unblinding: 16." in found.since[1]
    assert found.titles == ["newpol (step-12)", "oldpol (step-0)"]
    assert found == compare(a, b) == compare(Path("runs"), policies=["newpol", "oldpol"])
    turned = compare(b, a)
    assert (turned.winner, turned.difference, turned.interval) == ("pol:new", -7, (-9, -1))
    assert turned.policies == [URL, "pol:new"]


def test_an_outcome_outlasts_the_loss_of_a_side():
    folder, _, b = finished()
    assert read_finding(folder).since == []
    shutil.rmtree(b)
    assert compare(folder).winner == "pol:new" and "cannot be read" in compare(folder).since[0]


def test_among_other_runs_an_experiment_keeps_its_decision_or_is_pointed_out():
    finished("x", "h"), finished("y", "g")
    across = compare(Path("runs"), policies=["newpol", "oldpol"])
    assert [(d.method, d.interval_pp) for d in across.bodies] == [("sequential", (1, 9))] * 2
    finished("z", "g")
    pooled = compare(Path("runs"), policies=["newpol", "oldpol"], body="g")
    assert pooled.method == "exact" and "runs/z` gives its own decision" in pooled.labels[1]


def test_sides_that_are_taken_out_stay_blind_and_then_keep_their_decision(cli):
    start(cli, faults={4: "kill"})
    a, b = side_folders()
    shutil.copy(a / "results.json", "early.json")
    shutil.copytree(b, "early", ignore=shutil.ignore_patterns("*.txt"))
    decided = resume(cli, "--unblind").json
    a, b = a.rename("one"), b.rename("other")
    shutil.rmtree("runs")

    for blind in ("early.json", "early"):
        with pytest.raises(InputError, match="still blind"):
            cohort_of([Path(blind)])
    with pytest.raises(InputError, match="still blind"):
        refuse_blind_trial(Path("early/trial-001.mcap"))

    found = compare(a, b)
    assert (found.method, list(found.interval)) == ("sequential", decided["interval"])
    assert found.folders == ["one", "other"] and compare(b, a) == found.swapped()
    assert compare(a, b, task="keypress-ldr").interval == found.interval
    assert compare(a / "results.json", b / "results.json").interval == found.interval
    (reported,) = write_report(Selection.of([b, a]), Path("r.html")).findings
    assert reported == found


def test_a_side_with_no_copy_of_its_experiment_finds_it_where_it_was_run(root):
    folder = Path(shutil.copytree(root / "tests/core/formats/2/experiment", "experiment"))
    experiment = read_experiment(folder)
    a, b = ((folder / side.run_id).rename(side.name) for side in experiment.sides)
    assert "experiment" not in json.loads((a / "results.json").read_text())
    assert compare(a, b).interval == experiment.outcome.interval
    experiment.outcome = None
    write_experiment(folder, experiment)
    with pytest.raises(InputError, match="still blind"):
        compare(a, b)


def test_the_commands_that_name_an_experiment_can_be_pasted():
    def command(text):
        return shlex.split(text.split("`")[1])

    finished("x"), (folder := finished("it's new")[0].resolve())
    labels = compare(Path("runs"), policies=["newpol", "oldpol"]).labels
    assert command(labels[0]) == ["xebench", "compare", str(folder)]
    experiment = read_experiment(folder)
    experiment.outcome = None
    write_experiment(folder, experiment)
    with pytest.raises(InputError) as refusal:
        compare(folder)
    assert command(str(refusal.value)) == ["xebench", "ab", "--resume", str(folder)]


def test_the_report_shows_the_outcome_without_an_address_and_says_what_it_draws():
    folder, a, b = finished()
    report = write_report(Selection.of([folder]), Path("r.html"))
    page = Path("r.html").read_text()
    assert "A is better than B." in page and "newpol (step-12), given as pol:new" in page
    assert "gpu-7" not in page and "Left out" not in page
    assert [item.path for item in report.only_drawn] == [str(a), str(b)]
    assert read_finding(folder).partial_rounds == [str(a), str(b)]


def test_a_mock_run_gives_way_only_to_runs_that_count_and_is_then_not_drawn():
    stored("mock", "m", trials(9, 20), mock=True)
    stored("short", "h", trials(3, 5), **SIM)
    assert [summary.origin for summary in cohort_of([Path("runs")]).summaries] == ["mock"]
    stored("whole", "h", trials(9, 20), **SIM)
    report = write_report(Selection.of([Path("runs")]), Path("r.html"), svg_folder=Path("charts"))
    assert [item.path for item in report.left_out] == ["runs/mock"]
    assert [item.path for item in report.only_drawn] == ["runs/short"]
    assert report.svg_files and all("-sim-" in file.name for file in report.svg_files)
    assert "do not count in σ: 5" in report.svg_files[0].read_text()
