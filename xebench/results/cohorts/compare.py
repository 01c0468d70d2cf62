"""Whether two sets of recorded trials differ in success: on one body, or across bodies."""

import shlex
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from xebench.errors import InputError
from xebench.results import stats
from xebench.results.cohorts.cells import Cell
from xebench.results.cohorts.choosing import Chosen, choose
from xebench.results.cohorts.cohort import (
    ELIGIBLE_TRIALS,
    PUBLISHABLE_BODIES,
    percents,
    policy_spread,
    tally,
)
from xebench.results.cohorts.figures import PolicySpread, Tally
from xebench.results.experiment import is_experiment, membership_of, read_experiment
from xebench.results.finding import Finding, finding_between
from xebench.results.runs import Conditions, LeftOut, Run
from xebench.results.setup import UNNAMED, changes
from xebench.results.stats import Interval


class Side(Tally, kw_only=True):
    """One of the two runs or folders that are compared, with its tally."""

    path: str
    policy: str


class Difference(msgspec.Struct, kw_only=True):
    """The gap in success between two sides, in percentage points, with its uncertainty."""

    conditions: Conditions
    a: Side
    b: Side
    differs_in: list[str]
    """The fields of the set-up that differ. Any of them may be the cause of a gap."""
    difference_pp: float
    """A less B."""
    interval_pp: Interval
    pairs: int
    """How many trials of A have a partner in B, on the same scene or in the same experiment."""
    method: Literal["exact", "sequential"]
    p_value: float | None
    """None where an experiment on this body has decided."""
    conclusive: bool
    conclusion: str
    trials_to_tell: int | None
    """If inconclusive: the trials on each side that would show a true gap of this size."""
    labels: list[str]
    left_out: list[LeftOut]


class Gap(msgspec.Struct, kw_only=True):
    """A figure of A less that of B, in percentage points."""

    difference_pp: float
    interval_pp: Interval
    conclusive: bool
    conclusion: str


class AcrossBodies(msgspec.Struct, kw_only=True):
    """Two policies over the bodies that both have valid trials on."""

    conditions: Conditions
    a: PolicySpread
    b: PolicySpread
    provisional: bool
    """Whether there are too few bodies, or too few trials on one, to publish."""
    mean: Gap
    sigma: Gap
    bodies: list[Difference]
    left_out: list[LeftOut]


def compare(
    *paths: Path, policies: Sequence[str] = (), task: str | None = None, body: str | None = None
) -> Difference | AcrossBodies | Finding:
    """Compare what two paths hold, or two named policies under any paths. Partial rounds count.

    An experiment's folder, or its two sides wherever they are, give the decision that it stored.
    """
    if len(paths) == 1 and not policies and is_experiment(paths[0]):
        paths = tuple(paths[0] / side.run_id for side in read_experiment(paths[0]).sides)
    if len(paths) == 2 and not (policies or task or body) and (decided := finding_between(*paths)):
        return decided
    a, b, left_out = choose(paths, policies, task, body)
    matched = [(a.cells[0], b.cells[0])]
    if len(a.cells + b.cells) > 2:
        of_b = {cell.key.body: cell for cell in b.cells if cell.valid}
        matched = [(c, of_b[c.key.body]) for c in a.cells if c.valid and c.key.body in of_b]
        matched.sort(key=lambda cells: cells[0].key.body)
        if not matched:
            raise InputError("the sides hold several bodies, but none in common; give one of each")
        common = {cell.key.body for cell, _ in matched}
        apart = (run for c in a.cells + b.cells if c.key.body not in common for run in c.runs)
        left_out += [r.left_out("unusable", "a side has no valid trial on its body") for r in apart]
    if len(matched) == 1 and (decided := _finding(*matched[0])):
        return decided
    each = [_difference(Chosen(a.path, [x]), Chosen(b.path, [y])) for x, y in matched]
    found = _across_bodies(matched, each) if len(each) > 1 else each[0]
    found.left_out = left_out
    return found


def _difference(side_a: Chosen, side_b: Chosen) -> Difference:
    [a], [b] = side_a.cells, side_b.cells
    paired = _paired(a, b)
    gap, p = a.count.rate - b.count.rate, stats.exact_p(a.count, b.count, paired)
    interval = stats.difference_interval(a.count, b.count, paired)
    conclusive = p < stats.ALPHA
    better, worse = "AB" if gap > 0 else "BA"
    conclusion = "These trials cannot tell A and B apart, which does not make them equal."
    if conclusive:
        conclusion = f"{better} succeeds more often than {worse}."
    if conclusive == (interval[0] <= 0 <= interval[1]):
        conclusion += " The interval is approximate, so the exact test decides."
    needed = None if conclusive else stats.trials_to_tell(a.count.rate, b.count.rate)
    found = Difference(
        conditions=a.key.conditions,
        a=_side(side_a.path, a),
        b=_side(side_b.path, b),
        differs_in=_differs_in(a, b),
        difference_pp=100 * gap,
        interval_pp=percents(interval),
        pairs=sum(paired),
        method="exact",
        p_value=p,
        conclusive=conclusive,
        conclusion=conclusion,
        trials_to_tell=needed if needed and needed > min(a.count.trials, b.count.trials) else None,
        labels=_experiments_among(a.runs + b.runs),
        left_out=[],
    )
    finding = _finding(a, b)
    if not finding or finding.metric != "success" or finding.difference is None:
        return found
    return msgspec.structs.replace(
        found,
        difference_pp=finding.difference,
        interval_pp=finding.interval,
        pairs=finding.pairs,
        method="sequential",
        p_value=None,
        conclusive=finding.winner is not None,
        conclusion=finding.lettered(finding.conclusion),
        trials_to_tell=None,
        labels=[f"{finding.output}: {change}" for change in finding.since],
    )


def _finding(a: Cell, b: Cell) -> Finding | None:
    """The two sides of one experiment stopped by their scores, which an exact test forbids."""
    runs = a.runs + b.runs
    return finding_between(*(Path(run.name) for run in runs)) if len(runs) == 2 else None


def _experiments_among(runs: Sequence[Run]) -> list[str]:
    advice = {
        f"Compare the two sides of {found.folder.name} alone for its own decision."
        if found.taken_out
        else f"`xebench compare {shlex.quote(str(found.folder))}` gives its own decision."
        for run in runs
        if (found := membership_of(run.path))
    }
    warning = "Some trials are of an experiment that stopped by its score, which can exaggerate"
    return [f"{warning} a gap. {text}" for text in sorted(advice)]


def _by_scene(cell: Cell) -> dict[Hashable, bool]:
    """A cell has each scene once. A seed means nothing on real hardware."""
    seeded = [] if cell.key.conditions.origin == "real" else cell.valid
    return {(t.seed, t.object_id): t.success for t in seeded if t.seed is not None}


def _paired(a: Cell, b: Cell) -> stats.Paired:
    of_a, of_b = _by_scene(a), _by_scene(b)
    seen = Counter((of_a[scene], of_b[scene]) for scene in of_a.keys() & of_b.keys())
    return stats.Paired(seen[True, True], seen[True, False], seen[False, True], seen[False, False])


def _across_bodies(matched: list[tuple[Cell, Cell]], each: list[Difference]) -> AcrossBodies:
    cells_a, cells_b = map(list, zip(*matched, strict=True))
    a, b = policy_spread(cells_a, cells_a), policy_spread(cells_b, cells_b)
    assert a.sigma_pp is not None and a.sigma_interval_pp
    assert b.sigma_pp is not None and b.sigma_interval_pp
    (a_low, a_high), (b_low, b_high) = a.sigma_interval_pp, b.sigma_interval_pp
    gaps, intervals = [d.difference_pp for d in each], [d.interval_pp for d in each]
    fewest = min(cell.count.trials for cell in cells_a + cells_b)
    return AcrossBodies(
        conditions=each[0].conditions,
        a=a,
        b=b,
        provisional=len(each) < PUBLISHABLE_BODIES or fewest < ELIGIBLE_TRIALS,
        mean=_gap(
            statistics.fmean(gaps),
            stats.mean_interval(gaps, intervals, 100**2 * _covariance(matched)),
            above="A succeeds more often than B on average.",
            below="B succeeds more often than A on average.",
            unsure="These trials cannot tell which succeeds more often on average.",
        ),
        sigma=_gap(
            a.sigma_pp - b.sigma_pp,
            (a_low - b_high, a_high - b_low),  # noise inflates σ, so quadrature is too narrow
            above="B's σ is lower than A's.",
            below="A's σ is lower than B's.",
            unsure="These trials cannot tell whose σ is lower.",
        ),
        bodies=each,
        left_out=[],
    )


def _covariance(matched: list[tuple[Cell, Cell]]) -> float:
    """Between the bodies' gaps. In a sweep all meet the same scenes, so their luck is shared."""
    by_scene: defaultdict[Hashable, defaultdict[str, float]] = defaultdict(
        lambda: defaultdict(float)
    )
    for cells in matched:
        for sign, cell in zip((1, -1), cells, strict=True):
            count = cell.count
            for scene, success in _by_scene(cell).items():
                by_scene[scene][cell.key.body] += sign * (success - count.rate) / count.trials
    return sum(sum(e.values()) ** 2 - sum(x * x for x in e.values()) for e in by_scene.values())


def _gap(gap: float, interval: Interval, above: str, below: str, unsure: str) -> Gap:
    conclusion = above if interval[0] > 0 else below if interval[1] < 0 else unsure
    return Gap(
        difference_pp=gap,
        interval_pp=interval,
        conclusive=conclusion != unsure,
        conclusion=conclusion,
    )


def _differs_in(a: Cell, b: Cell) -> list[str]:
    names = ["body"] * (a.key.body != b.key.body) + list(map(str, changes(a.setup, b.setup)))
    if a.setup.get(UNNAMED) != b.setup.get(UNNAMED):
        names.append(f"perhaps the {UNNAMED}")
    calibrations = [{run.results.calib_id for run in cell.runs} for cell in (a, b)]
    return names + ["calibration"] * (calibrations[0] != calibrations[1])


def _side(path: str, cell: Cell) -> Side:
    return Side(**msgspec.structs.asdict(tally(cell)), path=path, policy=cell.policy)
