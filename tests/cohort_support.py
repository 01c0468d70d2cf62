"""Stored runs and the cohorts made of them."""

import json
from pathlib import Path

from results_support import stored, trials
from xebench.results.cohorts.cohort import build_cohort, cohort_of
from xebench.results.cohorts.manifest import read_manifest

SIM = {"format": 1, "origin": "sim", "mock": True}


def cohort():
    return cohort_of([Path("runs")])


def three_bodies(prefix="", **fields):
    for body, successes, total in (("a", 20, 40), ("b", 30, 40), ("c", 200, 200)):
        stored(prefix + body, body, trials(successes, total), **fields)


def manifest(**document):
    Path("m.json").write_text(json.dumps(document))
    return build_cohort(read_manifest(Path("m.json")))


def kinds(found):
    return [(Path(item.path).name, item.kind) for item in found.left_out]
