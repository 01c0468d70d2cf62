"""Checks a run's results against its recordings."""

import math
from collections.abc import Iterator
from typing import Any

import msgspec

from xebench.errors import InputError, describe
from xebench.files import json_bytes
from xebench.recording.reader import Recording
from xebench.results import published
from xebench.results.record import Results, RunFields, TrialResult, recording_path
from xebench.results.runs import TRIAL_FILE, Run, number
from xebench.results.summary import summarised, trial_result
from xebench.tasks import Task
from xebench.tasks.scoring import recorded_task

_CLAIMS = (
    *("format", "run_id", "mock", "origin", "embodiment", "paused", "scene_set"),
    *("policy", "policy_type", "checkpoint", "protocol_version", "limit_s"),
    *("run_type", "policy_version", "policy_config.model", "session_metadata.hardware"),
)
"""The run's fields that decide where its trials count. Every recording has a copy."""
_FIGURES = [
    name
    for name in Results.__struct_fields__
    if name not in (*RunFields.__struct_fields__, "task_description", "settings", "trials")
]
_ALWAYS_STORED = ("trial_count", "success_rate")
_COUNTED = ("completion_time_s", "key_events", "notes", "velocities", "goal_success")
"""The metrics that go into a cohort or a submission."""


class Finding(msgspec.Struct, kw_only=True, omit_defaults=True):
    trial_id: str | None
    """None for the run as a whole."""
    detail: str
    rule: str | None = None
    """The difference from the published tool that explains it."""

    def __str__(self) -> str:
        return f"{self.trial_id}: {self.detail}" if self.trial_id else self.detail


class Verification(msgspec.Struct, kw_only=True):
    run: str
    ok: bool
    trials: int
    published_format: bool
    mismatches: list[Finding]
    explained: list[Finding]

    def __str__(self) -> str:
        names = list(dict.fromkeys(m.trial_id for m in self.mismatches if m.trial_id))
        more = f" and {len(names) - 5} more" if names[5:] else ""
        others = f"; also in {', '.join(names[1:5])}{more}" if names[1:] else ""
        return f"{self.run} does not match its recordings: {self.mismatches[0]}{others}"


def task_of(run: Run, given: str | None) -> Task:
    """The task by which a run's recordings are judged."""
    if source := run.results.verdict_source:
        raise InputError(f"{run.name} has no recordings; its verdicts came from {source}")
    return recorded_task(run.path, run.results.task, given)


def verify(run: Run, task: Task) -> Verification:
    findings = []
    for place, trial in enumerate(run.results.trials, 1):
        name = trial.trial_id or trial.mcap or f"trial {place}"
        try:
            details = list(_check_trial(run, trial, task))
        except InputError as error:
            details = [(str(error), None)]
        findings += [Finding(trial_id=name, detail=text, rule=rule) for text, rule in details]
    findings += _check_count(run)
    findings += [Finding(trial_id=None, detail=text) for text in _check_summary(run, task)]
    mismatches = [finding for finding in findings if not finding.rule]
    return Verification(
        run=run.name,
        ok=not mismatches,
        trials=len(run.results.trials),
        published_format=run.published,
        mismatches=mismatches,
        explained=[finding for finding in findings if finding.rule],
    )


def _check_trial(run: Run, trial: TrialResult, task: Task) -> Iterator[tuple[str, str | None]]:
    """Each difference, with the rule that explains it, if one does."""
    path = recording_path(run.folder, trial)
    stored, again = _flat(trial), _flat(trial_result(path, task))
    with Recording(path) as recording:
        recorded = recording.run
    claimed = _claims(msgspec.to_builtins(msgspec.structs.replace(run.results, trials=[])))
    for name, value in _claims(recorded).items():
        if not same(claimed.get(name), value):
            yield _differs(f"the run's {name}", claimed.get(name), value), None
    # A metric that a later release adds is no mismatch in a run that was stored without it.
    again |= {name: None for name in _COUNTED if name not in again}
    names = [name for name in again if name in stored or name in _COUNTED]
    if run.published:
        always = {"success", "invalid", "completion_time_s", *trial.metrics}
        names = [name for name in names if name in always or stored.get(name)]
    differing = [name for name in names if not same(stored.get(name), again[name])]
    theirs = published.divergence(path, task) if run.published and differing else None
    for name in differing:
        rule = published.explanation(name, trial, theirs) if run.published else None
        if theirs and name in theirs.values and same(stored.get(name), theirs.values[name]):
            rule = theirs.rule
        yield _differs(name, stored.get(name), again[name]), rule


def _claims(fields: dict[str, Any]) -> dict[str, Any]:
    nested = {
        f"{name}.{key}": item
        for name, value in fields.items()
        if isinstance(value, dict)
        for key, item in value.items()
    }
    return {name: value for name, value in (fields | nested).items() if name in _CLAIMS}


def _flat(trial: TrialResult) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.json.decode(json_bytes(trial))
    metrics = fields.pop("metrics")
    verdict = {name: fields[name] for name in ("success", "invalid", "reason")}
    return {**verdict, **metrics, **fields}


def _check_count(run: Run) -> Iterator[Finding]:
    """No trial is ever deleted, moved or entered twice."""
    listed = set()
    for place, trial in enumerate(run.results.trials, 1):
        if trial.mcap and trial.mcap in listed:
            yield Finding(trial_id=trial.trial_id, detail=f"{trial.mcap} is listed twice")
        elif _misplaced(run, trial, place):
            yield Finding(trial_id=trial.trial_id, detail=f"it is listed as trial {place}")
        listed.add(trial.mcap)
    for path in sorted(run.folder.glob("trial-*.mcap")):
        if TRIAL_FILE.fullmatch(path.name) and path.name not in listed:
            detail = f"{path.name} is not in the results; if the run was killed, resume it"
            yield Finding(trial_id=f"{run.results.run_id}{path.stem[5:]}", detail=detail)


def _misplaced(run: Run, trial: TrialResult, place: int) -> bool:
    if not run.published:
        return not trial.trial_id.endswith(f"-{place:03d}")
    # Files that people assemble have ids of any form, so only a gap counts there.
    own = trial.trial_id.removeprefix(f"{run.results.run_id}-")
    return len(own) == 3 and own.isdecimal() and int(own) > place


def _check_summary(run: Run, task: Task) -> Iterator[str]:
    try:
        again = summarised(run.results, task)
    except Exception as error:  # An edited file can hold anything as a metric.
        yield f"the summary cannot be worked out from the stored trials: {describe(error)}"
        return
    for name in _FIGURES:
        stored, due = (msgspec.to_builtins(getattr(r, name)) for r in (run.results, again))
        absent = stored in (None, {}) and (run.published or name not in _ALWAYS_STORED)
        if not absent and not same(stored, due):
            yield _differs(name, stored, due, "its trials give")


def _differs(name: str, stored: Any, found: Any, source: str = "the recording gives") -> str:
    stored, found = (msgspec.json.encode(value).decode()[:120] for value in (stored, found))
    return f"{name} is stored as {stored}, but {source} {found}"


def same(a: Any, b: Any) -> bool:
    """Equal as JSON, but for the rounding of floats."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if float in (type(a), type(b)) and number(a) is not None and number(b) is not None:
        return math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)
    return bool(a == b)
