"""results.json. A file from the published tool has no `format` and loads all the same."""

from contextlib import suppress
from os.path import realpath
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from xebench.body import Origin
from xebench.endings import EndCause
from xebench.errors import InputError
from xebench.files import check_version, convert, read_bytes, read_json, write_json
from xebench.results import format1
from xebench.results.experiment import Experiment
from xebench.results.latency import Corrected, FingerLatency

FORMAT = 2
FILE_NAME = "results.json"
NO_CALIBRATION = "not-provided"
PRIVILEGED_POLICY = "privileged-reference"
"""The name of the one policy that is shown a simulator's true state."""

PolicyType = Literal["llm", "learned", "scripted", "teleop", "replay", "other"]


class PolicyConfig(msgspec.Struct, frozen=True):
    """The model and the server behind a policy, where it has them."""

    model: str | None = None
    endpoint: str | None = None
    reasoning_effort: str | None = None


class TrialResult(msgspec.Struct, kw_only=True, gc=False):
    """One trial's verdict and metrics, as results.json lists it."""

    trial_id: str = ""
    mcap: str | None = None
    """A file name in the run's folder."""
    object_id: str | None = None
    grasp_type: str | None = None
    success: bool
    reason: str = ""
    metrics: dict[str, Any] = {}
    invalid: bool = False
    corrected_latency: dict[str, Corrected] = {}
    sha256: str | None = None
    seed: int | None = None
    """What a simulator laid out its scene from."""
    end_cause: str | None = None
    stopped: bool = False
    """Whether it ended in a stop that a person had to clear."""
    error: str | None = None
    note: str | None = None
    excused_verdict: bool | None = None
    """If an operator's hardware-fault mark made it invalid when its verdict was already known:
    whether it had succeeded."""
    replay_shift_ms: float | None = None
    """How much later than planned a replay ended, because the host stalled."""
    timing: dict[str, dict[str, int | float]] = {}
    """`policy_ms`, `inference_ms`, `lateness_ms`: each with `count`, `p50`, `p99` and `worst`."""


class RunFields(msgspec.Struct, kw_only=True):
    """What is fixed before the first trial. Every recording carries a copy."""

    format: int | None = None
    run_id: str
    task: str
    policy: str
    adapter: str = ""
    run_type: str = "benchmark"
    calib_id: str | None = NO_CALIBRATION
    session_metadata: dict[str, Any] = {}
    mock: bool
    created_utc: str = ""
    max_actions: int | None = None
    policy_config: PolicyConfig = msgspec.field(default_factory=PolicyConfig)
    replay_source_trial_id: str | None = None
    replay_source_mcap: str | None = None
    replay_source_object: str | None = None
    """The object that the replayed trial was teleoperated on."""
    replay_sources_by_object: dict[str, str] | None = None
    """With `--replay-per-object`: the id of the trial that is replayed on each object."""
    instruction: str | None = None
    """What the policy was told to do."""
    policy_factory: str | None = None
    policy_cameras: list[str] = []
    """The image topics that the policy was shown."""
    refused_parameters: list[str] = []
    """Optional request parameters that the policy's server refused, so that they were left out."""
    protocol_version: str | None = None
    limit_s: float | None = None
    embodiment: str | None = None
    origin: Origin | None = None
    paused: bool = False
    """Whether the body's clock stood still while the policy thought."""
    scene_set: str | None = None
    policy_type: PolicyType | None = None
    checkpoint: str | None = None
    policy_version: str | None = None
    verdict_source: str | None = None
    """Who judged the trials, where it was not xebench."""
    body: dict[str, Any] = {}
    body_fingerprint: str = ""
    hardware: dict[str, Any] = {}
    """What a rig's devices say they are, under the session file's `hardware` keys."""
    driver_defaults: dict[str, dict[str, Any]] = {}
    """By driver: the settings that apply where the rig file gives none."""
    policy_map: dict[str, Any] | None = None
    xebench_version: str | None = None

    @property
    def devices(self) -> dict[str, Any]:
        """The hardware by the session file and by the rig itself."""
        named = self.session_metadata.get("hardware") or {}
        return (named if isinstance(named, dict) else {"hardware": named}) | self.hardware


class Results(RunFields, kw_only=True):
    """The whole of results.json: a run's set-up, its trials and its figures. Rates are 0 to 1."""

    task_description: str = ""
    protocol_trials: Annotated[int, msgspec.Meta(ge=1)] | None = None
    trials_per_object: int | None = None
    trial_count: int | None = None
    protocol_complete: bool | None = None
    invalid_count: int | None = None
    success_count: int | None = None
    success_rate: float | None = None
    """Over valid trials."""
    success_rate_all_attempts: float | None = None
    goal_success_rate: float | None = None
    """For a task with safety rules: valid trials that reached the goal, safely or not."""
    mean_completion_time_s: float | None = None
    sync_metrics: dict[str, dict[str, int | float]] = {}
    latency_by_finger: dict[str, FingerLatency] = {}
    success_rate_by_object: dict[str, float | None] = {}
    success_rate_by_grasp_type: dict[str, float | None] = {}
    piano_velocity_by_finger: dict[str, Any] | None = None
    unconfirmed_stop: str | None = None
    """A stop between trials that no person has cleared yet."""
    trials_started: Annotated[int, msgspec.Meta(ge=0, le=100_000)] | None = None
    """How many trials have had their t0. More than `trial_count` if the run was killed in one."""
    changed_on_resume: list[str] = []
    """What a later xebench did differently when it resumed this run, and could not undo."""
    notes_sha256: str | None = None
    """The digest of the notes beside this file. The figures and trials here leave those out."""
    settings: dict[str, Any] | None = None
    """What `--resume` goes on with."""
    experiment: Experiment | None = None
    """For a side of an experiment: a copy of its ab.json, so that it stays a side if moved."""
    trials: list[TrialResult]


def results_path(path: Path) -> Path:
    """The results file that a run folder, or the file itself, means."""
    return path / FILE_NAME if path.is_dir() else path


def read_results(path: Path) -> Results:
    path = results_path(path)
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        results = msgspec.json.decode(read_bytes(path), type=Results)
        check_version(path, results.format or 0, FORMAT)
        return _migrated(results)
    # Four times slower, but it reads a BOM and NaN, and puts a newer format before its symptoms.
    document = read_json(path, dict[str, Any])
    check_version(path, convert(document.get("format") or 0, int, f"{path}: format"), FORMAT)
    return _migrated(convert(document, Results, str(path)))


def _migrated(results: Results) -> Results:
    """Fill in what follows from a format 1 file, so that it is resumed as it began."""
    if results.format != 1:
        return results
    settings = results.settings or {}
    listens = settings.get("policy") in ("llm", "remote", "custom")
    if listens and not results.instruction and not (results.policy_map or {}).get("prompt"):
        results.instruction = settings["instruction"] = format1.INSTRUCTIONS.get(results.task)
    for trial in results.trials if results.policy_type == "teleop" else ():
        # Only an operator's mark made a trial invalid after it had ended in another way.
        ended = trial.end_cause not in (None, EndCause.FAULT, EndCause.INTERRUPTED)
        if trial.invalid and ended and not trial.error and trial.excused_verdict is None:
            trial.excused_verdict = trial.end_cause == "success"
    return results


def write_results(folder: Path, results: Results) -> None:
    write_json(folder / FILE_NAME, results)


def trial_path(folder: Path, number: int) -> Path:
    """Where the recording of a run's trial is written. Numbers count from 1."""
    return folder / f"trial-{number:03d}.mcap"


def recording_path(folder: Path, trial: TrialResult) -> Path:
    """A trial's recording, which is never outside its run's folder."""
    name = trial.mcap or ""
    if not name or "\0" in name:
        raise InputError(f"{trial.trial_id} in {folder} names no recording")
    if not Path(realpath(folder / name)).is_relative_to(realpath(folder)):
        raise InputError(f"{trial.trial_id} names {name!r}, outside {folder}; move it in")
    return folder / name
