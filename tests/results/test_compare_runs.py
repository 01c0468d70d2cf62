"""`xebench compare` on the stored runs of one body."""

import shutil
from pathlib import Path

import pytest

from cohort_support import SIM, kinds
from results_support import stored, trials
from xebench import InputError
from xebench.results.cohorts.compare import compare


def test_compare_pools_only_benchmark_runs_and_says_whose_verdicts_they_are():
    stored("a", "h", trials(16, 20))
    stored("warm-up", "h", trials(0, 20), run_type="practice")
    found = compare(Path("runs"), stored("b", "h", trials(2, 20), under="other", format=1))
    assert (found.a.valid_trials, kinds(found)) == (20, [("warm-up", "unusable")])
    assert (found.a.published_verdicts, found.b.published_verdicts) == (True, False)


def test_compare_gives_the_difference_and_says_when_it_cannot_tell(cli):
    a, b = stored("a", "h", trials(16, 20)), stored("b", "h", trials(12, 20), policy="llm")
    close = cli("compare", a, b).json
    assert close["difference_pp"] == pytest.approx(20)
    assert close["interval_pp"][0] < 0 < close["interval_pp"][1]
    assert close["p_value"] == pytest.approx(0.3008, abs=1e-4)
    assert "cannot tell" in close["conclusion"]
    clear = compare(stored("c", "h", trials(2, 20)), a)
    assert (clear.conclusive, clear.conclusion) == (True, "B succeeds more often than A.")


def test_compare_says_which_decides_when_its_interval_and_its_test_disagree():
    found = compare(stored("a", "h", trials(1, 3)), stored("b", "h", trials(17, 19)))
    assert (found.interval_pp[1] < 0, found.conclusive) == (True, False)
    assert "the exact test decides" in found.conclusion


def test_compare_refuses_what_cannot_be_compared():
    a = stored("a", "h", trials(16, 20))
    for other, words in (
        (stored("piano", "h", trials(1, 20), task="piano-seq"), "task"),
        (stored("sim", "h", trials(1, 20), **SIM), "origin"),
        (stored("dead", "h", trials(0, 20, invalid=20)), "no valid trial"),
        (Path(shutil.copytree(a, "copy")), "both sides"),
        (Path("runs"), "several"),
    ):
        with pytest.raises(InputError, match=words):
            compare(a, other)
