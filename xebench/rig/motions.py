"""Actions as joint motions, worked out from a body's poses."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from xebench import actions
from xebench.body import SECOND
from xebench.models import Action
from xebench.rig.abilities import abilities_of
from xebench.rig.devices import Vector
from xebench.rig.fingertips import FingertipOffsets, HandKinematics
from xebench.rig.poses import Poses
from xebench.rig.trajectory import Segment, TrajectoryFollower
from xebench.spaces.blend import Blend

SOFTEST_STROKE_S = 0.30
HARDEST_STROKE_S = 0.06
PRESS = "waits for the finger"
"""The kind of `press`, which a run records. Runs with different kinds never pool."""
ARRIVAL_S = 0.6
"""The longest that a press waits for the measured finger, after its stroke has been sent."""
ARRIVED_FROM = 0.9
"""A finger that is measured this far from rest towards its pressed pose has got there."""
STILL_S, STILL_WITHIN = 0.05, 0.01
"""So has one that is past halfway and gains less than this share of its stroke in this time."""
DWELL_S = 0.10
RELEASE_S = 0.12
GRASP_S = 0.8
"""From open to closed."""
PRESSING_FROM = 0.2
"""A finger that is sent this far from rest towards its key counts as pressing."""
OPEN_UP_TO = 0.25
"""A hand that is measured no further than this into any grasp counts as open."""


class Motion(msgspec.Struct):
    """What one action makes the body do: each actuator's segments, or a pause in s."""

    segments: dict[str, list[Segment]] = {}
    """By role: "hand", "arm"."""
    blocks: bool = False
    """Whether the next action waits for the segments to end."""
    pause_s: float = 0.0


class _Recorded(msgspec.Struct):
    targets: list[float] | None = None
    finger: str | None = None
    pressed: bool | None = None
    pressed_fingers: list[str] | None = None


class _Arrival:
    """Whether a measured finger has got to its pressed pose, or has been stopped by its key.

    It looks at the hand's joints only, so a press is the same whether or not a key registers.
    """

    def __init__(self, fingers: Blend, finger: str) -> None:
        self._fingers, self._finger = fingers, finger
        self._furthest, self._gained_ns = 0.0, 0

    def __call__(self, measured: Vector, now_ns: int) -> bool:
        amount = self._fingers.amounts(measured)[self._finger]
        if amount > self._furthest + STILL_WITHIN:
            self._furthest, self._gained_ns = amount, now_ns
        still = now_ns - self._gained_ns >= STILL_S * SECOND
        return amount >= ARRIVED_FROM or (amount > 0.5 and still)


class Motions:
    """Plans motions. Anything wrong with an action is a ValueError, before anything moves."""

    def __init__(
        self,
        poses: Poses,
        followers: dict[str, TrajectoryFollower],
        hand_model: HandKinematics | None = None,
    ) -> None:
        self._followers = followers
        self._fingers = Blend(poses.rest, poses.pressed)
        self._grasps = Blend(poses.open, {name: g.closed for name, g in poses.grasps.items()})
        self._held: dict[str, float] = {}
        hand = followers.get("hand")
        kinematics = (hand_model or abilities_of(hand.gate.actuator).kinematics) if hand else None
        rest = poses.open if "arm" in followers and poses.open else poses.rest
        self.fingertips = FingertipOffsets(kinematics, rest, poses) if kinematics and rest else None

    def is_open(self, measured: Vector) -> bool:
        return max(self._grasps.amounts(measured).values()) <= OPEN_UP_TO

    def reset(self) -> None:
        self._held = {}

    def plan(self, action: Action) -> Motion:
        match actions.parse(action):
            case actions.Press(finger, strength):
                return Motion({"hand": self._press(finger, strength)}, blocks=True)
            case actions.Fingers() as fingers:
                given = msgspec.structs.asdict(fingers).items()
                return self._place_fingers({name: to for name, to in given if to is not None})
            case actions.Fingertips() as tips:
                return self._place_tips(tips)
            case actions.Grasp(grasp_type, closure, wait):
                return Motion({"hand": [self._grasp(grasp_type, closure, wait)]}, blocks=wait)
            case actions.MoveEef() as move:
                return self._move(move)
            case actions.JointTargets(hand, arm):
                wanted = {"hand": hand, "arm": arm}.items()
                segments = {
                    role: [self._segment(role, to)] for role, to in wanted if to is not None
                }
                if not segments:
                    raise ValueError("joints: give `hand` or `arm` targets")
                return Motion(segments)
            case actions.ReplayCommand(topic, data):
                return self._replay(topic.split("/")[1], data)
            case actions.Wait(seconds):
                return Motion(pause_s=seconds)
        raise AssertionError(action.kind)

    def _follower(self, role: str) -> TrajectoryFollower:
        if role not in self._followers:
            raise ValueError(f"this rig has no {role}")
        return self._followers[role]

    def _segment(self, role: str, targets: Any, seconds: float = 0.0, **labels: Any) -> Segment:
        goal = self._follower(role).gate.admit(targets)
        if role == "hand" and self._fingers.steps and "pressed_fingers" not in labels:
            amounts = self._fingers.amounts(goal).items()
            labels["pressed_fingers"] = [name for name, to in amounts if to >= PRESSING_FROM]
        return Segment(goal, seconds, labels)

    def _press(self, finger: str, strength: float) -> list[Segment]:
        stroke_s = SOFTEST_STROKE_S + (HARDEST_STROKE_S - SOFTEST_STROKE_S) * strength
        down, up = self._fingers.pose({finger: 1.0}), self._fingers.base
        self._held = {}
        stroke = self._segment("hand", down, stroke_s, finger=finger, pressed=True)
        return [
            stroke,
            replace(stroke, seconds=ARRIVAL_S, until=_Arrival(self._fingers, finger)),
            replace(stroke, seconds=DWELL_S),
            self._segment("hand", up, RELEASE_S, finger=finger, pressed=False),
        ]

    def _place_fingers(self, amounts: dict[str, float]) -> Motion:
        segment = self._segment("hand", self._fingers.pose(self._held | amounts))
        self._held |= amounts
        return Motion({"hand": [segment]})

    def _place_tips(self, tips: actions.Fingertips) -> Motion:
        if self.fingertips is None:
            raise ValueError(
                "this hand has no model, so it takes no `fingertips`; "
                "add [hand_model] to the rig file, or use `fingers`"
            )
        given = msgspec.structs.asdict(tips).items()
        if not (offsets := {finger: np.array(to) for finger, to in given if to is not None}):
            raise ValueError("fingertips: give an offset for at least one finger")
        goal = self.fingertips.targets(self._follower("hand").goal, offsets)
        pressing = self.fingertips.lowered(goal, PRESSING_FROM)
        return Motion({"hand": [self._segment("hand", goal, pressed_fingers=pressing)]})

    def _grasp(self, grasp_type: str, closure: float, paced: bool) -> Segment:
        goal = self._grasps.pose({grasp_type: closure})
        now = self._grasps.amounts(self._follower("hand").gate.sent)[grasp_type]
        return self._segment("hand", goal, GRASP_S * min(abs(closure - now), 1) if paced else 0.0)

    def _move(self, move: actions.MoveEef) -> Motion:
        gate = self._follower("arm").gate
        if gate.arm is None:
            raise ValueError("this arm has no model, so it takes only `joints`")
        position = np.array(move.position)
        rotation = gate.arm.palm(gate.sent)[1] if move.rotation is None else np.array(move.rotation)
        if not np.isfinite([position, rotation]).all():
            raise ValueError("move_eef: the pose is not finite")
        waypoints = gate.arm.path(gate.sent, position, rotation)
        segments = {"arm": [self._segment("arm", waypoint) for waypoint in waypoints]}
        if move.hand is not None:
            segments["hand"] = [self._segment("hand", move.hand)]
        elif move.fingertips is not None:
            segments |= self._place_tips(move.fingertips).segments
        elif move.closure is not None:
            segments["hand"] = [self._grasp(move.grasp_type, move.closure, move.wait)]
        return Motion(segments, blocks=move.wait)

    def _replay(self, role: str, data: dict[str, Any]) -> Motion:
        try:
            command = msgspec.convert(data, _Recorded)
        except msgspec.ValidationError as error:
            raise ValueError(f"replay_command: {error}") from None
        if command.targets is not None:
            given = msgspec.structs.asdict(command).items()
            labels = {key: value for key, value in given if value is not None and key != "targets"}
            return Motion({role: [self._segment(role, command.targets, **labels)]})
        if role == "hand" and command.finger is not None and command.pressed is not None:
            return self._place_fingers({command.finger: float(command.pressed)})
        raise ValueError(
            "replay_command: the data has neither `targets` nor `finger` and `pressed`"
        )
