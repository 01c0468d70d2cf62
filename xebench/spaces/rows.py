"""From a policy's row of numbers to an action, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xebench.actions import Fingers, Fingertips, Grasp, JointTargets, MoveEef, parse
from xebench.models import Action
from xebench.spaces.policy_map import Body, PolicyMap
from xebench.tasks.task import FINGERS

Rows = NDArray[np.float64]

TIP_REACH_M = 0.3
"""The largest offset that `fingertips` takes."""
PALM_REACH_M = 2.0


def usable_rows(policy_map: PolicyMap, chunk: Any) -> Rows:
    """The rows of a reply that are played. One bad value rejects them all, with ValueError."""
    rows, size = np.array(chunk, dtype=np.float64), policy_map.action.size
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != size:
        raise ValueError(
            f"the actions have the shape {rows.shape}, and the map's `action.size` asks for "
            f"(n, {size})"
        )
    if not all(map(math.isfinite, rows.ravel().tolist())):
        raise ValueError("the actions are not all finite")
    return rows[: policy_map.horizon]


def to_action(
    policy_map: PolicyMap, row: Rows, grasp_type: str, at_ns: int | None = None
) -> Action:
    """What a row commands. The action never holds up the next one."""
    slots, values = policy_map.action, row.tolist()
    if slots.fingers:
        amounts = [_share(values[slot]) for slot in slots.fingers]
        return Action("fingers", dict(zip(FINGERS, amounts, strict=True)), at_ns=at_ns)
    parameters: dict[str, Any]
    if slots.fingertips:
        parameters = {f: [values[slot] for slot in at] for f, at in slots.fingertips.items()}
        return Action("fingertips", parameters, at_ns=at_ns)
    joints = {"hand": slots.hand, "arm": slots.arm}
    kind = "joints"
    parameters = {key: [values[slot] for slot in at] for key, at in joints.items() if at}
    if slots.closure is not None:
        closure = _share(values[slots.closure])
        kind, parameters = "grasp", {"grasp_type": grasp_type, "closure": closure, "wait": False}
    if slots.palm:
        pose = policy_map.frame.convert(row[slots.palm], to_server=False).tolist()
        kind = "move_eef"
        parameters |= {"position": pose[:3], "rotation": pose[3:], "wait": False}
    return Action(kind, parameters, at_ns=at_ns)


def _share(value: float) -> float:
    return min(max(value, 0.0), 1.0)


def to_row(policy_map: PolicyMap, action: Action) -> Rows | None:
    """The row that commands this action, or None if the map has no such row."""
    try:
        parameters = parse(action)
    except ValueError:
        return None
    match parameters:
        case Fingers(index, middle, ring) if None not in (index, middle, ring):
            parts: dict[str, Any] = {"fingers": [index, middle, ring]}
        case Fingertips():
            parts = {"fingertips": {f: to for f, to in action.parameters.items() if to}}
        case JointTargets(hand, arm):
            parts = {"hand": hand, "arm": arm}
        case Grasp(_, closure, False):
            parts = {"closure": closure}
        case MoveEef(wait=False) as move if move.rotation:
            parts = {"palm": [*move.position, *move.rotation], "hand": move.hand}
            parts["closure"] = move.closure if move.hand is None else None
        case _:
            return None
    try:
        return assemble(policy_map, {name: v for name, v in parts.items() if v is not None})
    except (KeyError, ValueError):
        return None


def assemble(policy_map: PolicyMap, parts: dict[str, Any], moments: tuple[int, ...] = ()) -> Rows:
    """One row, or one for each of many moments, from values by the map's field names."""
    slots = policy_map.action
    rows = np.zeros((*moments, slots.size))
    for name in ("hand", "arm", "fingers"):
        if at := getattr(slots, name):
            rows[..., list(at)] = parts[name]
    for finger, tip in (slots.fingertips or {}).items():
        rows[..., list(tip)] = parts["fingertips"][finger]
    if slots.palm:
        rows[..., slots.palm] = policy_map.frame.convert(np.asarray(parts["palm"]), to_server=True)
    if slots.closure is not None:
        rows[..., slots.closure] = parts["closure"]
    return rows


def row_bounds(policy_map: PolicyMap, body: Body) -> tuple[Rows, Rows]:
    """The lowest and highest value of each slot on a rig. A slot that commands nothing has ±1."""
    slots = policy_map.action
    low, high = -np.ones(slots.size), np.ones(slots.size)
    for role, at in (("hand", slots.hand), ("arm", slots.arm)):
        if at:
            low[at], high[at] = body["joints"][role]["lower"], body["joints"][role]["upper"]
    low[[*(slots.fingers or ()), *([] if slots.closure is None else [slots.closure])]] = 0
    for tip in (slots.fingertips or {}).values():
        low[list(tip)], high[list(tip)] = -TIP_REACH_M, TIP_REACH_M
    if slots.palm:
        middle = np.array([*policy_map.frame.base_position, 0, 0, 0])
        reach = np.repeat([PALM_REACH_M, np.pi], 3)
        low[slots.palm], high[slots.palm] = middle - reach, middle + reach
    return low, high
