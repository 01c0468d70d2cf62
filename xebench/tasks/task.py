"""What every task states about itself."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from xebench.tasks.scorer import Scorer

PROTOCOL_VERSION = "0.1.0"
FINGERS = ("index", "middle", "ring")
SETTLE_S = 0.25
"""How long recording goes on after a trial ends, for late deliveries and a bounce."""


@dataclass(frozen=True, kw_only=True)
class Task:
    id: str
    description: str
    instruction: str
    limit_s: float
    round_trials: int
    scorer: Callable[["Task", int], "Scorer"]
    """Called with the task and a trial's t0."""
    protocol_version: str = PROTOCOL_VERSION
    devices: tuple[str, ...] = ()
    """The roles that a rig must have."""
    fingers: tuple[str, ...] = ()
    """The fingers that must have a key to press."""
    objects: dict[str, str] = field(default_factory=dict)
    """The objects that trials cycle through, each with its grasp type."""
    settle_after_stop_s: float = SETTLE_S
    """How long recording goes on when it is the policy that stops."""
    spec_url: str | None = None
    """Where a custom task is published; the leaderboard asks for it."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9._-]{0,79}", self.id):
            raise ValueError(f"the task id {self.id!r} is not up to 80 letters, digits and ._-")
        if not 0 < self.limit_s < math.inf or operator.index(self.round_trials) < 1:
            raise ValueError("`limit_s` must be above 0, and `round_trials` at least 1")
        if not callable(self.scorer):
            raise ValueError("`scorer` must be callable with a task and t0")

    def trial_object(self, number: int) -> dict[str, str]:
        """`object_id` and `grasp_type` for a trial, counted from 1."""
        if not self.objects:
            return {}
        object_id = list(self.objects)[(number - 1) % len(self.objects)]
        return {"object_id": object_id, "grasp_type": self.objects[object_id]}
