"""The state of an experiment. Until the unblinding, all of it follows from its two runs."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from xebench.errors import InputError
from xebench.results.cohorts.cells import in_rounds
from xebench.results.experiment import Experiment, Outcome, mark_sides, write_experiment
from xebench.results.marks import operator_marks
from xebench.results.notes import read_notes
from xebench.results.record import FILE_NAME, TrialResult
from xebench.results.runs import NOT_REAL
from xebench.results.sequential import Rule, leads
from xebench.running.run_store import RunStore


@dataclass
class Pairs:
    """An experiment with the runs of its sides. Trial n of each run makes pair n."""

    folder: Path
    experiment: Experiment
    stores: list[RunStore]

    @property
    def turn(self) -> int:
        """How many trials have been played."""
        return sum(len(store.results.trials) for store in self.stores)

    @property
    def over(self) -> bool:
        pairs, halfway = divmod(self.turn, 2)
        if halfway:
            return False
        return pairs >= self.experiment.max_pairs or self._rule.winner(self._leads) is not None

    @property
    def _rule(self) -> Rule:
        return Rule.for_design(self.experiment.metric, self.experiment.max_pairs)

    @property
    def _leads(self) -> list[float]:
        a, b = map(_marked_trials, self.stores)
        return leads(a, b, self.experiment.metric, self.stores[0].task.limit_s)

    def catch_up(self) -> None:
        """Enter the trial that a kill left behind, and refuse runs that are out of step."""
        for store in self.stores:
            store.catch_up()
        turns_of_b = sum(map(self.experiment.side_at, range(self.turn)))
        if turns_of_b != len(self.stores[1].results.trials):
            raise InputError(
                f"the two runs in {self.folder} are out of step, so one has lost or gained "
                "trials; restore both, or start a new experiment"
            )

    def unblind(self) -> None:
        """Store the outcome. `xebench run --resume` can then complete each side's last round."""
        self.experiment.outcome = self._outcome()
        for store in self.stores:
            assert store.results.settings is not None
            played = max(len(store.results.trials), 1)
            store.results.settings["trials"] = in_rounds(played, store.task.round_trials)
            store.results.experiment = self.experiment
            store.save()
        write_experiment(self.folder, self.experiment)
        mark_sides(self.folder, self.experiment)

    def _outcome(self) -> Outcome:
        found, names = self._leads, [side.name for side in self.experiment.sides]
        timed = self.experiment.metric == "time"
        scale = -self.stores[0].task.limit_s if timed else 100
        low, high = sorted(scale * end for end in self._rule.interval(found))
        conclusion = "These pairs cannot tell the policies apart, which does not make them equal."
        if (winner := self._rule.winner(found)) is not None:
            better = "takes less time to succeed" if timed else "succeeds more often"
            conclusion = f"{names[winner]} {better} than {names[1 - winner]}."
        return Outcome(
            winner=None if winner is None else names[winner],
            pairs=len(found),
            void_pairs=self.turn // 2 - len(found),
            half_pair=bool(self.turn % 2),
            unit="s" if timed else "points",
            difference=scale * statistics.fmean(found) + 0.0 if found else None,
            interval=(low, high),
            conclusion=conclusion,
            labels=self._labels(),
        )

    def _labels(self) -> list[str]:
        results, labels = self.stores[0].results, []
        if results.origin in NOT_REAL:
            labels.append(f"{NOT_REAL[results.origin]}: not measured on real hardware.")
        if results.paused and self.experiment.metric == "time":
            labels.append("The clock paused while a policy thought; --realtime counts that time.")
        if self.turn % 2:
            labels.append(f"Pair {self.turn // 2 + 1} had only its first trial, and is left out.")
        if not self.over:
            labels.append("It was ended by hand, before the rule had stopped it.")
        for side, store in zip(self.experiment.sides, self.stores, strict=True):
            trials = _marked_trials(store)
            if invalid := sum(trial.invalid for trial in trials):
                labels.append(f"Pairs voided by an invalid trial of {side.name}: {invalid}.")
            if marks := operator_marks(trials):
                labels.append(f"For {side.name}, {marks}.")
        return labels


def _marked_trials(store: RunStore) -> list[TrialResult]:
    """A side's trials, with the hardware-fault marks that have been made so far."""
    notes = read_notes(store.folder / FILE_NAME, store.results)
    if notes.problem:
        raise InputError(notes.problem)
    return notes.applied(store.results.trials)
