"""Sends a recorded trial's commands again, each at its own time after t0."""

import statistics
from collections.abc import Collection, Iterator
from pathlib import Path

from xebench.actions import idle, is_command_topic
from xebench.errors import InputError
from xebench.files import convert, sha256
from xebench.models import Action, Observation
from xebench.recording.reader import Recording
from xebench.results.record import RunFields, TrialResult, read_results, recording_path
from xebench.results.record import results_path as results_file
from xebench.tasks import Task
from xebench.tasks.scoring import judge


def median_trial(trials: Collection[TrialResult]) -> TrialResult | None:
    """The success closest to the median time; on a tie, the earlier one."""
    # Whole nanoseconds, because the two middle times of an even count are an exact tie.
    timed = [
        (round(convert(seconds, float, f"{trial.trial_id}: completion_time_s") * 1e9), trial)
        for trial in trials
        if trial.success and not trial.invalid
        if (seconds := trial.metrics.get("completion_time_s")) is not None
    ]
    if not timed:
        return None
    median = statistics.median(time for time, _ in timed)
    return min(timed, key=lambda pair: abs(pair[0] - median))[1]


def median_recording(path: Path) -> Path:
    path = results_file(path)
    results = read_results(path)
    if (results.policy_type or results.policy) != "teleop":
        raise InputError(f"{path} is a run of {results.policy}; --replay-results needs teleop")
    if (trial := median_trial(results.trials)) is None:
        raise InputError(f"{path} has no successful trial to replay; teleoperate again")
    recording = recording_path(path.parent, trial)
    if trial.sha256 and recording.exists() and sha256(recording) != trial.sha256:
        raise InputError(f"{recording} has changed since it was recorded; restore it")
    return recording


class ReplayPolicy:
    name = "replay"
    observed_topics = ()

    def __init__(self, source: Path, task: Task, topics: Collection[str]) -> None:
        for topic in topics:
            if not is_command_topic(topic):
                raise InputError(f"--replay-topics: {topic!r} is not a topic ending in /command")
        with Recording(source) as recording:
            scorer = judge(recording, task)
            commands = recording.events(set(topics))
            run = recording.run
        self._commands = [c for c in commands if scorer.t0_ns <= c.timestamp_ns <= scorer.limit_ns]
        if not self._commands:
            raise InputError(f"{source} has nothing on {' or '.join(topics)}; see --replay-topics")
        blank = {"run_id": "", "task": task.id, "policy": "", "mock": False}
        self._run = convert(blank | run, RunFields, str(source))
        self._source = source.resolve()
        self._trial_id = str(run.get("trial_id", source.stem))
        self._t0_ns = scorer.t0_ns
        self._lasts_ns = (scorer.outcome().deciding_ns or scorer.t0_ns) - scorer.t0_ns
        self._script: Iterator[Action] | None = None

    def join(self, run: RunFields) -> None:
        before, present = self._run.devices, run.devices
        for what, then, now in (
            ("calib_id", self._run.calib_id, run.calib_id),
            ("origin", self._run.origin or run.origin, run.origin),
            *((f"hardware.{key}", before.get(key), present.get(key)) for key in before | present),
        ):
            if then != now:
                raise InputError(
                    f"{self._source} was recorded with {what} {then!r}, and this run has {now!r}; "
                    "replay on the same bench and calibration"
                )
        run.replay_source_trial_id, run.replay_source_mcap = self._trial_id, str(self._source)

    def reset(self, task: str, trial_id: str) -> None:
        self._script = None

    def act(self, observation: Observation) -> Action | None:
        self._script = self._script or self._play(observation.t0_ns)
        return next(self._script, None)

    def _play(self, t0_ns: int) -> Iterator[Action]:
        for command in self._commands:
            at_ns = t0_ns + command.timestamp_ns - self._t0_ns
            parameters = {"topic": command.topic, "data": command.data}
            yield Action("replay_command", parameters, at_ns=at_ns)
        # A slow body reaches its key long after the last command, as it did for the operator.
        yield idle(t0_ns + self._lasts_ns)
