"""A manifest fixes a cohort's runs, names and exclusions."""

import shutil
from pathlib import Path

import pytest

from cohort_support import manifest, three_bodies
from results_support import stored, trials
from xebench import InputError


def test_a_written_manifest_gives_the_same_cohort_from_anywhere(cli):
    three_bodies()
    shutil.copytree("runs/a", "runs/z")
    Path("runs/results.json").write_text("{}")
    Path("paper").mkdir()
    first = cli("cohort", "runs", "--write-manifest", "paper/m.json").json
    stored("later", "a", trials(0, 40))
    again = cli("cohort", "--manifest", "m.json", cwd="paper").json
    assert again["summaries"][0]["sigma_pp"] == first["summaries"][0]["sigma_pp"]
    assert [item["reason"] for item in again["left_out"]][1:] == ["a copy of runs/a"]
    assert cli("cohort", "runs", "--write-manifest", "paper/m.json").refused("exists")


def test_a_manifest_names_bodies_and_checkpoints_and_excludes_with_reasons():
    three_bodies()
    stored("d", "d", trials(0, 40))
    runs = [{"path": f"runs/{name}", "checkpoint": "v1"} for name in "abcd"]
    runs[1]["body"] = "a"
    exclusions = [{"path": "runs/c", "reason": "loose stand"}, {"body": "d", "reason": "prototype"}]
    found = manifest(runs=runs, exclusions=exclusions)
    (summary,) = found.summaries
    assert (summary.body_ids, summary.mean_success_pct, summary.checkpoint) == (["a"], 62.5, "v1")
    assert [item.reason for item in found.left_out] == ["loose stand", "prototype"]


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"runs": [{"path": "runs", "checkpoint": "v2"}]}, "recorded 'v1'"),
        ({"runs": [{"path": "runs/gone"}]}, "no run"),
        ({"runs": [{"path": "runs"}, {"path": "runs/a"}]}, "twice"),
        ({"runs": [{"path": "runs", "boddy": "a"}]}, "boddy"),
        ({"exclusions": [{"path": "runs/a", "reason": " "}]}, "reason"),
        ({"exclusions": [{"path": "runs/typo", "reason": "x"}]}, "runs/typo"),
        ({"exclusions": [{"body": "typo", "reason": "x"}]}, "typo"),
        ({"exclusions": [{"reason": "x"}]}, "either"),
        ({"format": 2, "new": 1}, "upgrade"),
    ],
)
def test_a_wrong_manifest_is_refused(document, words):
    three_bodies(checkpoint="v1")
    with pytest.raises(InputError, match=words):
        manifest(**{"runs": [{"path": "runs"}]} | document)
