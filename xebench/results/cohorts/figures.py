"""The figures of a cohort, in percent or in percentage points (pp)."""

from typing import Any

import msgspec

from xebench.body import Origin
from xebench.results.marks import OperatorMarks
from xebench.results.runs import Conditions, policy_name
from xebench.results.stats import Interval


class Throughput(msgspec.Struct, kw_only=True):
    """Teleop's restricted mean time to success over the policy's. Above 1, the policy is faster."""

    ratio: float
    interval: Interval
    teleop_time_s: float
    policy_time_s: float
    teleop_trials: int
    teleop_device: str | None
    """What the operator drove with, if the run recorded that."""


class Tally(msgspec.Struct, kw_only=True):
    """One body's trial counts and success rates, in percent."""

    body: str
    successes: int
    valid_trials: int
    invalid_trials: int
    success_pct: float | None
    wilson_interval_pct: Interval | None
    success_all_attempts_pct: float
    operator_marks: OperatorMarks | None
    """Trials that the operator excused when their verdict was known."""
    goal_success_pct: float | None
    """For a task with safety rules: the valid trials that reached the goal, safely or not."""
    published_verdicts: bool
    """Whether some verdicts are the published tool's, used as they stand."""


class Body(Tally, kw_only=True):
    """One body's row in a summary: its tally, its eligibility and the runs behind it."""

    eligible: bool
    trials_needed: int
    """Trials still to go before it is eligible. Only complete rounds count."""
    throughput: Throughput | None
    checkpoint: str | None
    adapters: list[str]
    adapter_settings: list[dict[str, Any]]
    """The body's adapter, as it may be published. Only runs that a manifest joins have several."""
    runs: list[str]


class Spread(msgspec.Struct, kw_only=True):
    """The spread of success across bodies (σ), in percentage points. It needs two bodies."""

    sigma_pp: float | None = None
    mean_success_pct: float | None = None
    coverage: int
    body_ids: list[str]
    sigma_interval_pp: Interval | None = None
    chance_sigma_pp: float | None = None
    """The mean σ that identical bodies would show with these trial counts."""
    chance_sigma_95_pp: float | None = None
    alike_p_value: float | None = None


class PolicySpread(Spread, kw_only=True):
    """One policy's σ across bodies, in percentage points."""

    policy: str
    model: str | None
    checkpoint: str | None
    """Where all bodies ran the same one."""
    adapted: bool
    variant: str | None
    """What sets it apart from other set-ups of this policy."""

    @property
    def title(self) -> str:
        return policy_name(self.policy, self.model, self.checkpoint, self.variant)


class Summary(PolicySpread, kw_only=True):
    """One task and policy, over its eligible bodies."""

    task: str
    origin: Origin
    conditions: Conditions
    provisional: bool
    trials_needed: int
    """The fewest further valid trials that reach the publication floor."""
    apart_by: list[str]
    """The set-up fields that keep it from pooling with other runs of this policy."""
    with_ineligible: Spread | None
    """Below the floor: the same figures over every body that has a valid trial."""
    labels: list[str]
    bodies: list[Body]


class Comparison(msgspec.Struct, kw_only=True):
    """The policies that have an eligible body, over the bodies eligible for all of them."""

    task: str
    conditions: Conditions
    common_bodies: list[str]
    provisional: bool
    adapted: bool
    policies: list[PolicySpread]
