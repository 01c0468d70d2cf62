"""A run's figures, all of which follow from its trials."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import msgspec

from xebench.endings import STOPS
from xebench.errors import InputError
from xebench.files import convert, sha256
from xebench.recording.reader import Recording
from xebench.results.latency import corrected_latency, latency_by_finger
from xebench.results.record import Results, TrialResult
from xebench.results.session import parse_session, sync_metrics
from xebench.tasks import Task
from xebench.tasks.score_file import judge
from xebench.tasks.scorer import Scorer
from xebench.topics import END, INVALID


def trial_result(path: Path, task: Task) -> TrialResult:
    """A trial's entry in results.json, from its finished file alone."""
    with Recording(path) as recording:
        scorer = judge(recording, task)
        corrected = corrected_latency(recording, scorer)
        run = recording.run
        excused = _excused_verdict(recording, scorer)
    fields = {key: run.get(key) for key in ("object_id", "grasp_type", "seed")}
    score = scorer.score()
    fields |= {
        "trial_id": run.get("trial_id", path.stem),
        "mcap": path.name,
        "sha256": sha256(path),
        "success": score.success,
        "reason": score.reason,
        "metrics": score.metrics,
        "invalid": score.invalid,
        "excused_verdict": excused,
        "corrected_latency": msgspec.to_builtins(corrected),
        "end_cause": scorer.end_cause,
        "stopped": scorer.ending.get("stopped") or scorer.failure_cause in STOPS,
        "error": scorer.error,
        "note": scorer.ending.get("note"),
        "replay_shift_ms": scorer.ending.get("replay_shift_ms"),
        "timing": scorer.ending.get("timing", {}),
    }
    return convert(fields, TrialResult, f"{path}: {END}")


def _excused_verdict(recording: Recording, scorer: Scorer) -> bool | None:
    """Whether the trial had succeeded, if nothing but an operator's mark makes it invalid."""
    marks = list(recording.messages({INVALID})) if scorer.invalid else []
    if marks and all(mark.event().data.get("source") == "operator" for mark in marks):
        return scorer.outcome().state == "success" and not scorer.safety_stop
    return None


def success_rate(trials: Sequence[TrialResult]) -> float | None:
    return sum(trial.success for trial in trials) / len(trials) if trials else None


def summarised(results: Results, task: Task) -> Results:
    trials = results.trials
    valid = [trial for trial in trials if not trial.invalid]
    successes = sum(trial.success for trial in valid)
    times = [t for trial in valid if (t := trial.metrics.get("completion_time_s")) is not None]
    goals = [trial.metrics["goal_success"] for trial in valid if "goal_success" in trial.metrics]
    return msgspec.structs.replace(
        results,
        task_description=task.description,
        protocol_trials=task.round_trials,
        trials_per_object=task.round_trials // len(task.objects) if task.objects else None,
        trial_count=len(trials),
        protocol_complete=len(trials) >= task.round_trials,
        invalid_count=len(trials) - len(valid),
        success_count=successes,
        success_rate=success_rate(valid),
        success_rate_all_attempts=successes / len(trials) if trials else None,
        goal_success_rate=statistics.fmean(goals) if goals else None,
        latency_by_finger=latency_by_finger((t.metrics, t.corrected_latency) for t in valid),
        mean_completion_time_s=statistics.fmean(times) if times else None,
        sync_metrics=_sync_metrics(results),
        success_rate_by_object={
            name: success_rate([trial for trial in valid if trial.object_id == name])
            for name in task.objects
        },
        success_rate_by_grasp_type={
            name: success_rate([trial for trial in valid if trial.grasp_type == name])
            for name in task.objects.values()
        },
        **{"piano_velocity_by_finger": None} | task.summary(task, [t.metrics for t in valid]),
    )


def _sync_metrics(results: Results) -> dict[str, dict[str, float]]:
    try:
        return sync_metrics(parse_session(results.session_metadata))
    except InputError:
        if results.format:
            raise
        return results.sync_metrics  # the published tool takes a session file of any shape
