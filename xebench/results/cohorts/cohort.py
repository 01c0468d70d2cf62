"""σ across bodies, with its uncertainty. Figures are in percent, or in percentage points (pp)."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec

from xebench.body import Origin
from xebench.results import stats
from xebench.results.cohorts.cells import Cell, in_rounds, pool
from xebench.results.cohorts.figures import (
    Body,
    Comparison,
    PolicySpread,
    Spread,
    Summary,
    Tally,
    Throughput,
)
from xebench.results.cohorts.manifest import Selection
from xebench.results.cohorts.variants import differing_fields
from xebench.results.marks import flagged_successes, operator_marks
from xebench.results.record import PRIVILEGED_POLICY
from xebench.results.runs import NOT_REAL, Conditions, LeftOut, Run
from xebench.results.setup import (
    OPERATORS_DEVICE,
    UNNAMED,
    adapter_disclosure,
    canonical,
    changes,
    setup_of,
)
from xebench.results.stats import Count, Interval

FORMAT = 1
ELIGIBLE_TRIALS = 40
PUBLISHABLE_BODIES = 3
ADAPTED = "Adapted-policy comparison: the checkpoint differs between bodies."
PRIVILEGED = "Privileged: this policy is told the true placement, so it is a reference only."
PUBLISHED = "Verdicts written by the published tool are used as they stand."


class Cohort(msgspec.Struct, kw_only=True):
    """The summaries and comparisons of a set of runs, and what was left out of them."""

    format: int = FORMAT
    summaries: list[Summary]
    comparisons: list[Comparison]
    left_out: list[LeftOut]


def cohort_of(paths: Iterable[Path]) -> Cohort:
    """The cohort of all runs at or under the paths."""
    return build_cohort(Selection.of(paths))


def without_needless_mocks(runs: Sequence[Run]) -> tuple[list[Run], list[LeftOut]]:
    """A mock run gives way to runs of its task and policy that measured a body, if those count."""
    mocked = {(r.results.task, r.results.policy) for r in runs if r.conditions.origin == "mock"}
    cells = pool([run for run in runs if run.conditions.origin != "mock"])[0] if mocked else []
    measured = {(cell.key.conditions.task, cell.key.policy) for cell in cells}
    used, mocks = [], []
    for run in runs:
        if (run.results.task, run.results.policy) in measured and run.conditions.origin == "mock":
            mocks.append(run.left_out("unusable", "a mock run, beside runs that measured a body"))
        else:
            used.append(run)
    return used, mocks


def build_cohort(selection: Selection) -> Cohort:
    used, mocks = without_needless_mocks(selection.runs)
    cells, unpooled = pool(used)
    by_conditions: defaultdict[Conditions, list[Cell]] = defaultdict(list)
    for cell in cells:
        by_conditions[cell.key.conditions].append(cell)
    cohort = Cohort(summaries=[], comparisons=[], left_out=[*selection.left_out, *mocks, *unpooled])
    for conditions in sorted(by_conditions, key=conditions_order):
        alike = by_conditions[conditions]
        humans = [cell for cell in alike if cell.teleop and cell.costs()]
        columns = _columns(alike)
        cohort.summaries += [_summary(column, humans) for column in columns]
        if len(entered := [c for c in columns if any(map(_eligible, c))]) > 1:
            cohort.comparisons.append(_comparison(entered))
    return cohort


def conditions_order(conditions: Conditions) -> tuple[int, str, str, str]:
    place = get_args(Origin).index(conditions.origin)
    return place, conditions.task, conditions.scene_set or "", str(conditions)


def _columns(cells: list[Cell]) -> list[list[Cell]]:
    """The cells of each variant of each policy, one per body."""
    columns: defaultdict[tuple[str, str, bytes], list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.key.body):
        columns[cell.key.policy, cell.key.model or "", cell.variant.key].append(cell)
    return [columns[key] for key in sorted(columns)]


def _eligible(cell: Cell) -> bool:
    return cell.count.trials >= ELIGIBLE_TRIALS


def percents(interval: Interval) -> Interval:
    return 100 * interval[0], 100 * interval[1]


def _spread(cells: Sequence[Cell]) -> Spread:
    counts = [cell.count for cell in cells]
    spread = Spread(coverage=len(cells), body_ids=[cell.key.body for cell in cells])
    if counts:
        spread.mean_success_pct = statistics.fmean(map(_percent, counts))
    if len(counts) > 1:
        spread.sigma_pp = statistics.pstdev(map(_percent, counts))
        spread.sigma_interval_pp = percents(stats.sigma_interval(counts))
        spread.chance_sigma_pp, spread.chance_sigma_95_pp = percents(stats.chance_sigma(counts))
        spread.alike_p_value = stats.alike_p(counts)
    return spread


def _percent(count: Count) -> float:
    return 100 * count.successes / count.trials


def policy_spread(column: list[Cell], counted: list[Cell]) -> PolicySpread:
    """The σ of one policy's cells, over those of them that are `counted`."""
    checkpoints = {cell.key.checkpoint for cell in (counted if len(counted) > 1 else column)}
    return PolicySpread(
        **msgspec.structs.asdict(_spread(counted)),
        policy=column[0].key.policy,
        model=column[0].key.model,
        checkpoint=next(iter(checkpoints)) if len(checkpoints) == 1 else None,
        adapted=len(checkpoints) > 1,
        variant=column[0].variant.text or None,
    )


def _summary(column: list[Cell], humans: list[Cell]) -> Summary:
    conditions = column[0].key.conditions
    bodies = [_body(cell, humans) for cell in column]
    hands = _distinct_hands(column)
    shortfalls = sorted(min(c.trials_to_reach(ELIGIBLE_TRIALS) for c in same) for same in hands)
    new_body = in_rounds(ELIGIBLE_TRIALS, column[0].runs[0].round_trials or 1)
    needed = sum((shortfalls + [new_body] * PUBLISHABLE_BODIES)[:PUBLISHABLE_BODIES])
    spread = policy_spread(column, list(filter(_eligible, column)))
    tried = [cell for cell in column if cell.valid]
    labels = []
    if conditions.origin in NOT_REAL:
        labels.append(f"{NOT_REAL[conditions.origin]}: not measured on real hardware.")
    if needed:
        labels.append(
            f"Provisional: publication needs {PUBLISHABLE_BODIES} bodies with {ELIGIBLE_TRIALS} "
            f"valid trials each, which takes {needed} more."
        )
    if spread.policy == PRIVILEGED_POLICY:
        labels.append(PRIVILEGED)
    if spread.adapted:
        labels.append(ADAPTED)
    labels += _setup_labels(column)
    labels += [f"On {body.body}, {body.operator_marks}." for body in bodies if body.operator_marks]
    for cell in column:
        if flagged := flagged_successes(cell.valid):
            labels.append(f"On {cell.key.body}, {flagged}.")
    labels += [
        f"{' and '.join(cell.key.body for cell in same)} are the same hand model on the same "
        "mount, so their spread is no difference between hands, and they count as one body "
        "towards publication."
        for same in hands
        if len(same) > 1
    ]
    labels += _lookalikes(body.body for body in bodies)
    if any(body.published_verdicts for body in bodies):
        labels.append(PUBLISHED)
    return Summary(
        **msgspec.structs.asdict(spread),
        task=conditions.task,
        origin=conditions.origin,
        conditions=conditions,
        provisional=needed > 0,
        trials_needed=needed,
        apart_by=column[0].variant.apart_by,
        with_ineligible=_spread(tried) if needed and len(tried) > spread.coverage else None,
        labels=labels,
        bodies=bodies,
    )


def _setup_labels(column: list[Cell]) -> list[str]:
    """What was kept apart from these cells, and what was pooled in them though it differs."""
    labels = []
    if apart_by := column[0].variant.apart_by:
        labels.append(
            f"Not pooled with other runs of this policy, which differ in: {'; '.join(apart_by)}. "
            "A manifest can exclude runs, name a checkpoint or join settings."
        )
    elif any(UNNAMED in cell.setup for cell in column):
        labels.append("The server names no checkpoint, so it may not be the same on every body.")
    runs = [run for cell in column for run in cell.runs]
    if any(run.join for run in runs):
        joined = differing_fields([setup_of(run.results, ["policy"]) for run in runs])
        for cell in column:
            joined += differing_fields([setup_of(run.results, ["adapter"]) for run in cell.runs])
        if names := [name for name in dict.fromkeys(joined) if name != "checkpoint"]:
            labels.append(f"The manifest joins runs that differ in: {'; '.join(names)}.")
    for run in runs:
        if changed := "; ".join(run.results.changed_on_resume):
            labels.append(
                f"{run.results.run_id} was resumed by a later xebench with new {changed}."
            )
    return labels


def _distinct_hands(column: list[Cell]) -> list[list[Cell]]:
    """The cells by body. Simulated rigs with the same models and poses are one, however named."""
    alike: defaultdict[bytes | str, list[Cell]] = defaultdict(list)
    for cell in column:
        setup = setup_of(cell.runs[0].results)
        mounted = [setup.get("body model"), setup.get("taught poses")]
        simulated = cell.key.conditions.origin == "sim" and all(mounted)
        alike[canonical(mounted) if simulated else cell.key.body].append(cell)
    return list(alike.values())


def _lookalikes(ids: Iterable[str]) -> list[str]:
    """Session files are typed, so one hand can come under two spellings."""
    spellings = defaultdict(list)
    for body in ids:
        spellings["".join(filter(str.isalnum, body.casefold()))].append(repr(body))
    return [
        f"{' and '.join(alike)} count as different bodies; if they are one, a manifest joins them."
        for alike in spellings.values()
        if len(alike) > 1
    ]


def tally(cell: Cell) -> Tally:
    count = cell.count
    goals = [bool(t.metrics["goal_success"]) for t in cell.valid if "goal_success" in t.metrics]
    return Tally(
        body=cell.key.body,
        successes=count.successes,
        valid_trials=count.trials,
        invalid_trials=len(cell.trials) - count.trials,
        success_pct=_percent(count) if count.trials else None,
        wilson_interval_pct=percents(stats.wilson(count)) if count.trials else None,
        success_all_attempts_pct=100 * count.successes / len(cell.trials),
        operator_marks=operator_marks(cell.trials),
        goal_success_pct=100 * statistics.fmean(goals) if goals else None,
        published_verdicts=any(run.published for run in cell.runs),
    )


def _body(cell: Cell, humans: list[Cell]) -> Body:
    return Body(
        **msgspec.structs.asdict(tally(cell)),
        eligible=_eligible(cell),
        trials_needed=cell.trials_to_reach(ELIGIBLE_TRIALS),
        throughput=throughput(cell, _baseline(cell, humans)),
        checkpoint=cell.key.checkpoint,
        adapters=sorted({run.results.adapter for run in cell.runs}),
        adapter_settings=adapters_of(cell),
        runs=[run.name for run in cell.runs],
    )


def adapters_of(cell: Cell) -> list[dict[str, Any]]:
    """The disclosure of each distinct adapter among a cell's runs."""
    runs = cell.runs if any(run.join for run in cell.runs) else cell.runs[:1]
    shown = (adapter_disclosure(run.results) for run in runs)
    return list({adapter["id"]: adapter for adapter in shown}.values())


def _baseline(cell: Cell, humans: Iterable[Cell]) -> Cell | None:
    """Of the body's teleop cells, the one whose adapter is nearest to the policy's.

    Among equals the terminal comes last, because it slows a person down.
    """

    def distance(human: Cell) -> tuple[int, bool, int]:
        # The driver of the operator's own device is no difference in the body.
        drivers = human.setup.get("driver settings", {})
        shared = {name: drivers.get(name) for name in cell.setup.get("driver settings", ())}
        apart = changes(human.setup | {"driver settings": shared or None}, cell.setup)
        typed = human.setup.get(OPERATORS_DEVICE) == "terminal"
        return sum(change.part == "adapter" for change in apart), typed, -human.count.trials

    return min((h for h in humans if h.key.body == cell.key.body), key=distance, default=None)


def throughput(cell: Cell, baseline: Cell | None) -> Throughput | None:
    if cell.teleop or not baseline or not (human := baseline.costs()) or not (own := cell.costs()):
        return None
    teleop_s, policy_s = statistics.fmean(human), statistics.fmean(own)
    return Throughput(
        ratio=teleop_s / policy_s,
        interval=stats.ratio_interval(human, own),
        teleop_time_s=teleop_s,
        policy_time_s=policy_s,
        teleop_trials=len(human),
        teleop_device=baseline.setup.get(OPERATORS_DEVICE),
    )


def _comparison(columns: list[list[Cell]]) -> Comparison:
    common = set.intersection(*({c.key.body for c in column if _eligible(c)} for column in columns))
    policies = [
        policy_spread(column, [cell for cell in column if cell.key.body in common])
        for column in columns
    ]
    conditions = columns[0][0].key.conditions
    return Comparison(
        task=conditions.task,
        conditions=conditions,
        common_bodies=sorted(common),
        provisional=len(common) < PUBLISHABLE_BODIES,
        adapted=any(policy.adapted for policy in policies),
        policies=policies,
    )
