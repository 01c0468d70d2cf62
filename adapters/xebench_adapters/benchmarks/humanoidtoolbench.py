"""HumanoidToolBench's run folders. As there, a run with an episode missing has no score."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from xebench.errors import InputError
from xebench.files import read_json
from xebench.results.imported import Batch, Logs, digest, files_named
from xebench.results.record import TrialResult

T = TypeVar("T")

CONTROL_HZ = 50
REPORTABLE = "HumanoidToolBench, over all episodes"
UNOFFICIAL = "HumanoidToolBench, over all episodes, not reportable"

_CONFIG, _OUTCOMES = "evaluation_config.json", "evaluation_result.json"
_VALIDATED = "benchmark_result.json"


class _Config(msgspec.Struct):
    env_id: str | None = None
    num_episodes: int | None = None
    max_episode_steps: int = 3000


class _Outcomes(msgspec.Struct):
    status: str = "completed"
    episodes: int | None = None
    stats: dict[str, bool] = {}


class _Validated(msgspec.Struct):
    protocol: str = "humanoidtoolbench_canonical_evaluation_v1"
    reportable: bool = False
    env_id: str | None = None
    episodes: int | None = None
    successes: int | None = None
    configuration: _Config | None = None
    policy_info: dict[str, Any] = {}
    source_digest: str | None = None
    assets: dict[str, Any] | None = None


class _Summary(msgspec.Struct):
    success: bool | None = None
    step: int | None = None
    outcome: str | None = None


def read(path: Path) -> Logs:
    names = (_CONFIG, _OUTCOMES, _VALIDATED)
    logs = Logs()
    for folder in sorted({file.parent for name in names for file in files_named(path, name)}):
        outcomes = _optional(folder / _OUTCOMES, _Outcomes)
        validated = _optional(folder / _VALIDATED, _Validated)
        config = validated.configuration or _optional(folder / _CONFIG, _Config)
        found = len(outcomes.stats)
        planned = {outcomes.episodes, validated.episodes, config.num_episodes, found} - {None}
        if outcomes.status != "completed" or not found or len(planned) > 1:
            logs.notes.append(f"{folder} is left out: its {_OUTCOMES} lacks episodes")
            continue
        if validated.successes not in (None, sum(outcomes.stats.values())):
            raise InputError(f"{folder}: {_OUTCOMES} and {_VALIDATED} disagree; restore them")
        logs.batches.append(_batch(folder, outcomes, validated, config))
    return logs


def _optional(path: Path, kind: type[T]) -> T:
    return read_json(path, kind) if path.exists() else kind()


def _batch(folder: Path, outcomes: _Outcomes, validated: _Validated, config: _Config) -> Batch:
    condition = validated.env_id or config.env_id or folder.resolve().parent.name
    policy = validated.policy_info or _optional(folder / "policy_info.json", dict[str, Any])
    # Only results from equal code and assets may be compared.
    versions = [validated.source_digest, (validated.assets or {}).get("manifest_sha256")]
    checkpoint = policy.get("checkpoint")
    return Batch(
        task=f"humanoidtoolbench.{condition.rpartition('/')[2]}",
        embodiment="unitree-g1",
        verdict_source=REPORTABLE if validated.reportable else UNOFFICIAL,
        protocol_version=validated.protocol,
        trials=[_trial(folder, name, success) for name, success in outcomes.stats.items()],
        policy=str(policy["policy"]) if policy.get("policy") else None,
        checkpoint=str(checkpoint) if checkpoint else None,
        scene_set=digest(versions) if any(versions) else None,
        limit_s=config.max_episode_steps / CONTROL_HZ,
        details={"run": folder.resolve().name, "source_digest": validated.source_digest},
    )


def _trial(folder: Path, name: str, success: bool) -> TrialResult:
    seed = name.removeprefix("episode_")
    if not seed.isdecimal():
        raise InputError(f"{folder / _OUTCOMES} has {name!r:.50}, not episode_<seed>; restore it")
    summary = _optional(file := folder / "summaries" / f"{name}.json", _Summary)
    if summary.success not in (None, success):
        raise InputError(f"{file} and {_OUTCOMES} disagree; restore them")
    seconds = summary.step / CONTROL_HZ if success and summary.step else None
    return TrialResult(
        trial_id=name,
        success=success,
        reason="success" if success else summary.outcome or "goal_not_reached",
        metrics={"completion_time_s": seconds, "steps": summary.step},
        seed=int(seed),
    )
