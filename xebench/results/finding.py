"""A finished experiment as `ab`, `compare` and the report give it: its stored outcome, beside
what has happened to its runs since.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from xebench.errors import InputError
from xebench.results import wording
from xebench.results.experiment import (
    Experiment,
    Metric,
    Outcome,
    membership_of,
    read_experiment,
    refuse_blind_side,
)
from xebench.results.listing import listed
from xebench.results.record import TrialResult
from xebench.results.runs import Run, read_run
from xebench.results.sequential import leads


class Finding(Outcome, frozen=True, kw_only=True):
    """An experiment's outcome with its two sides. Each list of two holds A and then B."""

    output: str
    finished: bool = True
    method: Literal["sequential"] = "sequential"
    metric: Metric
    policies: list[str]
    """As `xebench ab` was given them."""
    titles: list[str]
    """As other commands name them, with model, checkpoint and version."""
    folders: list[str]
    since: list[str]
    """What has happened to the runs since the unblinding. None of it changes the outcome."""
    partial_rounds: list[str]
    """The folders whose last round `xebench run --resume` would complete."""

    @property
    def gap(self) -> str:
        """The difference and its interval as a sentence. It is empty if no pair was valid."""
        if self.difference is None:
            return ""
        low, high = self.interval
        gap = f"{self.difference:+.2f} s (95%: {low:.2f} to {high:.2f})"
        if self.metric == "success":
            gap = f"{self.difference:+.1f} points (95%: {wording.span(self.interval)})"
        return f"A less B in {self.metric}: {gap}, from {self.pairs} pairs."

    def swapped(self) -> "Finding":
        """The same finding, with B as A."""
        return msgspec.structs.replace(
            self,
            difference=self.difference and -self.difference,
            interval=(-self.interval[1], -self.interval[0]),
            policies=self.policies[::-1],
            titles=self.titles[::-1],
            folders=self.folders[::-1],
        )

    def lettered(self, text: str) -> str:
        """A text with A and B in place of the policies' names, which may hold an address."""
        letters = dict(zip(self.policies, "AB", strict=True))
        names = "|".join(map(re.escape, sorted(letters, key=len, reverse=True)))
        return re.sub(names, lambda name: letters[name[0]], text)


def read_finding(folder: Path) -> Finding:
    """The finding of the experiment in a folder. One that is still blind is refused."""
    experiment = read_experiment(folder)
    return _finding(experiment, folder, [folder / side.run_id for side in experiment.sides])


def _finding(experiment: Experiment, folder: Path, folders: Sequence[Path]) -> Finding:
    """`folders` holds the runs of A and B, wherever they are now."""
    for side_folder in folders:
        refuse_blind_side(side_folder)
    assert experiment.outcome
    titles, runs, since = [], [], []
    for side, side_folder in zip(experiment.sides, folders, strict=True):
        try:
            runs.append(run := read_run(side_folder))
        except InputError as error:
            titles.append("unknown")
            since.append(f"The run of {side.name} cannot be read: {error}.")
        else:
            titles.append(listed(run).policy)
            since += missing_recordings(run.folder, run.results.trials)
    if len(runs) == 2:
        since += _later_changes(experiment.outcome, *runs)
    return Finding(
        **msgspec.structs.asdict(experiment.outcome),
        output=str(folder),
        metric=experiment.metric,
        policies=[side.name for side in experiment.sides],
        titles=titles,
        folders=list(map(str, folders)),
        since=since,
        partial_rounds=[run.name for run in runs if len(run.trials) < run.planned_trials],
    )


def finding_between(a: Path, b: Path) -> Finding | None:
    """The finding, with the run `a` as A, if two runs are the sides of one experiment."""
    first, second = membership_of(a), membership_of(b)
    if not (first and second) or first.side == second.side:
        return None
    if first.experiment.sides != second.experiment.sides:
        return None
    folder = a.parent if a.parent.resolve() == first.folder else first.folder
    found = _finding(first.experiment, folder, (b, a) if first.side else (a, b))
    return found.swapped() if first.side else found


def missing_recordings(folder: Path, trials: Sequence[TrialResult]) -> list[str]:
    """A warning if any finished trial of a run has lost its file, or else nothing."""
    lost = [trial.mcap for trial in trials if trial.mcap and not (folder / trial.mcap).exists()]
    if not lost:
        return []
    which = lost[0] + f" and {len(lost) - 1} more" * (len(lost) > 1)
    return [
        f"The run {folder.name} has lost {which}. Stored verdicts still count, but "
        "`xebench verify` fails until every recording is back."
    ]


def _later_changes(outcome: Outcome, a: Run, b: Run) -> list[str]:
    played, changes = outcome.pairs + outcome.void_pairs, []
    standing = len(leads(a.trials[:played], b.trials[:played], "success", 0))
    if (voided := outcome.pairs - standing) > 0:
        changes.append(
            f"After the unblinding, hardware faults were marked in {voided} of the "
            f"{outcome.pairs} pairs. Cohorts heed those marks, but they do not change this outcome."
        )
    if (added := len(a.trials) + len(b.trials) - 2 * played - outcome.half_pair) > 0:
        changes.append(
            f"Trials added after the unblinding: {added}. They count in cohorts, but were not "
            "blind, and do not change this outcome."
        )
    return changes
