"""Finds runs on disk, and says under what conditions each was measured."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from xebench.body import Origin
from xebench.errors import InputError
from xebench.results.experiment import is_blind_side, refuse_blind_side
from xebench.results.notes import Notes, read_notes
from xebench.results.record import FILE_NAME, Results, TrialResult, read_results, results_path
from xebench.results.session import body_of
from xebench.results.setup import FIELDS, UNNAMED, digest, setup_of
from xebench.tasks import BUILT_IN
from xebench.tasks.task import PROTOCOL_VERSION

Kind = Literal["damaged", "blind", "copy", "excluded", "unusable", "partial_round", "same_seed"]

TRIAL_FILE = re.compile(r"trial-\d+\.mcap")
SWEEP_FILE = "sweep.json"
NOT_REAL: dict[Origin, str] = {"sim": "Simulation", "emulated": "Emulation", "mock": "Mock"}


_IN_CONDITIONS = (
    *("task", "origin", "protocol version", "time limit"),
    *("scene set", "paused clock", "verdict source"),
)
_TASK_SETTINGS = [f for f in FIELDS if f.part == "task" and f.name not in _IN_CONDITIONS]


class Conditions(msgspec.Struct, frozen=True, kw_only=True):
    """What a trial was measured under. Only trials with equal conditions pool or compare."""

    task: str
    origin: Origin
    protocol_version: str
    limit_s: float | None
    scene_set: str | None
    paused: bool
    verdict_source: str | None
    task_settings: str | None = None
    """Any further fields of the set-up that belong to the task."""

    def __str__(self) -> str:
        parts = [
            NOT_REAL.get(self.origin, "real hardware").lower(),
            f"protocol {self.protocol_version}",
            self.limit_s and f"limit {self.limit_s:g} s",
            self.scene_set and f"scenes {self.scene_set}",
            self.paused and "clock paused while the policy thinks",
            self.verdict_source and f"verdicts: {self.verdict_source}",
            self.task_settings,
        ]
        return ", ".join(str(part) for part in parts if part)


class LeftOut(msgspec.Struct, kw_only=True):
    """A run, or some of its trials, that does not count, and the reason."""

    kind: Kind
    path: str
    reason: str
    trials: int | None = None
    """How many trials, where the rest of the run counts."""


@dataclass
class Run:
    """A stored run: its results file, what that holds, and the id of its body."""

    path: Path
    """Its results file."""
    results: Results
    body: str | None
    join: str | None = None
    """The name under which a manifest joins it with other runs."""
    notes: Notes = field(default_factory=Notes)

    @cached_property
    def trials(self) -> list[TrialResult]:
        """Every trial that was started, with its notes and hardware-fault marks applied.

        One that a killed run has not entered yet has failed.
        """
        results, trials = self.results, list(self.results.trials)
        task = BUILT_IN.get(results.task)
        for place in range(len(trials) + 1, (results.trials_started or 0) + 1):
            seed = trials[-1].seed if trials else None
            thing = task.trial_object(place) if task else {}
            cut = TrialResult(
                trial_id=f"{results.run_id}-{place:03d}",
                object_id=thing.get("object_id"),
                grasp_type=thing.get("grasp_type"),
                success=False,
                reason="interrupted",
                seed=None if seed is None else seed + 1,
            )
            trials.append(cut)
        return self.notes.applied(trials)

    @property
    def date(self) -> str | None:
        """When it began, in UTC, as in `2027-01-04T13:14:02Z`. None if it does not say."""
        try:
            began = datetime.fromisoformat(self.results.created_utc.replace("Z", "+00:00"))
            began = began.replace(tzinfo=began.tzinfo or timezone.utc).astimezone(timezone.utc)
        except (ValueError, OverflowError):
            return None
        return f"{began:%Y-%m-%dT%H:%M:%SZ}"

    @property
    def planned_trials(self) -> int:
        """How many trials it has once `--resume` has finished it."""
        settings = self.results.settings
        planned = settings and (settings.get("trials") or self.round_trials)
        return max(planned if isinstance(planned, int) else 0, len(self.trials))

    @cached_property
    def setup(self) -> dict[str, Any]:
        """Its policy and its body's adapter, which must be equal for runs to pool."""
        results = self.results
        setup = setup_of(results, ("policy", "adapter"))
        settings = results.settings or {}
        served = results.policy_map or settings.get("policy") == "remote"
        if served and not results.checkpoint and not self.join:
            above = self.folder.resolve().parent
            swept = settings.get("simulated_only") and (above / SWEEP_FILE).is_file()
            setup[UNNAMED] = str(above if swept else Path(self.name).absolute())
        return setup

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def name(self) -> str:
        """The path that stands for it."""
        return str(self.folder if self.path.name == FILE_NAME else self.path)

    @property
    def published(self) -> bool:
        """Whether the published tool wrote it."""
        return self.results.format is None

    @property
    def teleop(self) -> bool:
        return (self.results.policy_type or self.results.policy) == "teleop"

    @property
    def round_trials(self) -> int | None:
        task = BUILT_IN.get(self.results.task)
        return task.round_trials if task else self.results.protocol_trials

    @property
    def conditions(self) -> Conditions:
        results, task = self.results, BUILT_IN.get(self.results.task)
        settings = [f"{f.name} {digest(v)}" for f in _TASK_SETTINGS if (v := f.read(results))]
        return Conditions(
            task=results.task,
            origin=_origin(results),
            protocol_version=results.protocol_version or PROTOCOL_VERSION,
            limit_s=results.limit_s or (float(task.limit_s) if task else None),
            scene_set=results.scene_set or None,
            paused=results.paused,
            verdict_source=results.verdict_source,
            task_settings=", ".join(settings) or None,
        )

    def replayed_object(self, trial: TrialResult) -> str | None:
        """The object that the commands of a replayed trial were teleoperated on."""
        own = self.results.replay_sources_by_object
        return trial.object_id if own else self.results.replay_source_object

    def left_out(self, kind: Kind, reason: str, trials: int | None = None) -> LeftOut:
        return LeftOut(kind=kind, path=self.name, reason=reason, trials=trials)


def policy_name(policy: str, model: str | None, *more: str | None) -> str:
    details = ", ".join(filter(None, (model if model != policy else None, *more)))
    return f"{policy} ({details})" if details else policy


def number(value: object) -> float | None:
    """A metric as a number. Other tools, and custom tasks, may have stored anything there."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < 1e100 else None


def seconds(trial: TrialResult) -> float | None:
    """The time that a successful trial took."""
    return number(trial.metrics.get("completion_time_s")) if trial.success else None


def _origin(results: Results) -> Origin:
    if results.origin in (None, "real"):
        return "mock" if results.mock else "real"
    return results.origin


def _named_by(hardware: object, results: Results) -> str | None:
    """The body's id by its devices. The arm is part of it in a task that moves objects."""
    if not isinstance(hardware, dict):
        return None
    if task := BUILT_IN.get(results.task):
        return body_of(hardware, "arm" in task.devices)
    return body_of(hardware, bool(results.success_rate_by_object)) or body_of(hardware, False)


def tell_bodies_apart(runs: Iterable[Run]) -> None:
    """Where rigs with different hands share an id, what the devices reported is added to it."""
    by_id: defaultdict[object, list[tuple[Run, str]]] = defaultdict(list)
    for run in runs:
        if devices := _named_by(run.results.hardware, run.results):
            by_id[run.body, run.conditions].append((run, devices))
    for sharing in by_id.values():
        if len({devices for _, devices in sharing}) > 1:
            for run, devices in sharing:
                run.body = f"{run.body} ({devices})"


def _shown(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def open_run(path: Path) -> Run:
    """The run of a folder or a results file, whether or not its counts and notes add up."""
    path = results_path(path)
    if (shown := _shown(path)) != str(path):
        raise InputError(f"the path {shown} is not UTF-8; rename it")
    results = read_results(path)
    body = results.embodiment or _named_by(results.session_metadata.get("hardware"), results)
    if not body and results.mock:
        body = results.adapter
    return Run(path, results, body or None, notes=read_notes(path, results))


def read_run(path: Path) -> Run:
    refuse_blind_side(results_path(path))
    run = open_run(path)
    stated, listed = run.results.trial_count, len(run.results.trials)
    if stated not in (None, listed):
        raise InputError(f"{run.path} lists {listed} of its {stated} trials; restore the file")
    if run.notes.problem:
        raise InputError(run.notes.problem)
    return run


def results_files(paths: Iterable[Path]) -> list[Path]:
    """The results file of every run at or under the paths, once each, even if it is missing."""
    files: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist; give a run's folder, or a folder of runs")
        for found in _search(path, set()) if path.is_dir() else [path]:
            files.setdefault(os.path.realpath(found), found)
    return list(files.values())


def damaged(file: Path, error: InputError) -> LeftOut:
    """The entry of a run whose results file could not be used."""
    where = file.parent if file.name == FILE_NAME else file
    return LeftOut(kind="damaged", path=_shown(where), reason=str(error))


def find_runs(paths: Iterable[Path]) -> tuple[list[Run], list[LeftOut]]:
    """Every run at or under the paths, and the ones that cannot be read or are still blind."""
    runs, unread = [], []
    for file in results_files(paths):
        try:
            runs.append(read_run(file))
        except InputError as error:
            unread.append(damaged(file, error))
            if is_blind_side(file):
                unread[-1].kind = "blind"
    return runs, unread


def require_runs(paths: Iterable[Path]) -> tuple[list[Run], list[LeftOut]]:
    """Like `find_runs`, but there must be a readable one."""
    paths = list(paths)
    runs, unread = find_runs(paths)
    if not runs:
        nothing = f"no {FILE_NAME} under {', '.join(map(str, paths))}; `xebench run` writes one"
        raise InputError(unread[0].reason if unread else nothing)
    return runs, unread


def _search(folder: Path, visited: set[tuple[int, int]]) -> Iterator[Path]:
    """A folder that has trials but no results, or cannot be listed, is given too, to be named."""
    try:
        status = folder.stat()
        entries = list(os.scandir(folder))
    except OSError:
        yield folder / FILE_NAME
        return
    if (identity := (status.st_dev, status.st_ino)) in visited:
        return
    visited.add(identity)
    if any(entry.name == FILE_NAME or TRIAL_FILE.fullmatch(entry.name) for entry in entries):
        yield folder / FILE_NAME
    for name in sorted(entry.name for entry in entries if _may_hold_runs(entry)):
        yield from _search(folder / name, visited)


def _may_hold_runs(entry: os.DirEntry[str]) -> bool:
    """A broken link may be to runs on a disk that is not mounted."""
    if entry.name.startswith(".") or entry.name.endswith(".mcap"):
        return False
    if entry.is_symlink():
        return entry.name != FILE_NAME and not Path(entry).is_file()
    return entry.is_dir()
