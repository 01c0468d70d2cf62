"""The poses that play three keys, for one way of mounting a hand over them."""

from typing import NamedTuple

import mujoco
import numpy as np

from xebench.rig.devices import Vector
from xebench.tasks.task import FINGERS
from xebench_adapters.sim.keys import Keyboard
from xebench_adapters.sim.models.posing import Fingers
from xebench_adapters.sim.models.robot import HandModel, named_pose
from xebench_adapters.sim.models.surfaces import all_ways, furthest, solid_geoms

HOVER = 0.010
"""How far, in m, the protocol rests the fingertips above their keys."""
OVERSHOOT = 0.002
"""How far, in m, past the bottom of its key a finger is sent."""
IDLE_ABOVE = 0.03
"""How far, in m, the thumb and little finger are kept above the keys, where they can be."""
_WEIGHTS = np.array([0.2, 0.2, 1.0])
"""A finger that cannot move straight down keeps its height, and gives way along and across."""
_STAY = 0.002
"""The error, in m, that is worth a step over a servo's whole range."""
_MOST_GIVE = 0.1
"""The share of its range by which a servo may be sent past its pose."""
_OUTWARDS = np.array([1.0, 0.0, -1.0])


class Mounting(NamedTuple):
    """What a person who sets a hand up can choose. Lengths are in m, and angles in rad."""

    curl: float = 1.0
    """Of the playing fingers, as a share of the hand's `posture`."""
    pitch: float = 0.0
    """Positive with the wrist raised."""
    roll: float = 0.0
    yaw: float = 0.0
    ahead: float = 0.0
    """Where the fingers strike, beyond the protocol's spot."""
    aside: float = 0.0
    apart: float = 0.0
    """How far outside their keys' centres the outer fingers strike."""
    rest_apart: float = 0.0
    """How much further out they rest."""
    outer_lift: float = 0.0
    """How far above the protocol's height they rest."""
    middle_lift: float = 0.0
    middle_ahead: float = 0.0
    """How far ahead of where it strikes the middle finger rests."""
    outer_ahead: float = 0.0


class Strokes(NamedTuple):
    """A mount and its poses. The keys' frame has its origin on top of the middle finger's key."""

    position: Vector
    """m, of the hand's frame in the keys'."""
    quaternion: Vector
    rest: Vector
    pressed: Vector
    """With all three fingers down."""
    resting: Vector
    """Each resting tip's place from the top centre of its key, in m."""
    depths: Vector
    """How far below the top of its key each finger is sent, in m."""
    slides: Vector
    """How far each tip moves across its key while it pushes it down, in m."""


class StrokePlanner:
    """Works out the strokes of one hand on one keyboard."""

    def __init__(self, hand: HandModel, fingers: Fingers, keyboard: Keyboard) -> None:
        self._fingers, self._keyboard, self._model = fingers, keyboard, fingers.model
        self._data = data = mujoco.MjData(fingers.model)
        mujoco.mj_kinematics(self._model, data)
        self._tips = {}
        for finger, tip in hand.tips.items():
            body = data.body(tip.body)
            points = furthest(self._model, data, solid_geoms(self._model, body.id), all_ways(600))
            skin = (points - body.xpos) @ body.xmat.reshape(3, 3)
            self._tips[finger] = body.id, np.array(tip.centre), skin
        self.own = {finger: fingers.own_servos(finger) for finger in hand.tips}
        self._playing = np.any([self.own[finger] for finger in FINGERS], axis=0)
        self._idle = tuple(finger for finger in hand.tips if finger not in FINGERS)
        self._held = np.isin(fingers.joints.names, hand.held)
        self._straight = fingers.coupling.neutral
        given = np.isin(fingers.joints.names, list(hand.posture))
        self._posture = np.where(given, named_pose(fingers.joints, hand.posture), self._straight)
        self._keys = np.outer(_OUTWARDS, (0, keyboard.pitch, 0))

    def plan(self, mounting: Mounting) -> Strokes:
        """Fit the tips to their keys halfway down, then raise and lower each from there."""
        m, joints, travel = mounting, self._fingers.joints, self._keyboard.travel
        quaternion, turn = np.empty(4), np.empty((3, 3))
        mujoco.mju_euler2Quat(quaternion, np.array([m.roll, m.pitch, m.yaw]), "XYZ")
        mujoco.mju_quat2Mat(turn.reshape(9), quaternion)
        curled = self._straight + m.curl * (self._posture - self._straight)
        start = np.clip(np.where(self._playing, curled, self._posture), joints.lower, joints.upper)
        aims = self._keys + np.outer(_OUTWARDS, (0, m.apart, 0)) + (m.ahead, m.aside, 0)
        aims[:, 2] = -travel / 2
        struck, tips = self._reach(start, turn, FINGERS, aims, floating=True)
        position = (aims - tips).mean(axis=0)

        goals = tips + np.outer(_OUTWARDS, (0, m.rest_apart, 0))
        goals[:, 0] += (m.outer_ahead, m.middle_ahead, m.outer_ahead)
        goals[:, 2] = HOVER - position[2] + np.array([m.outer_lift, m.middle_lift, m.outer_lift])
        rest, resting = self._reach(struck, turn, FINGERS, goals)
        tips[:, 2] = -travel - OVERSHOOT - position[2]
        pressed, down = self._reach(struck, turn, FINGERS, tips)
        if self._idle:
            idle = self._measure(rest, turn, self._idle)[0]
            idle[:, 2] = np.maximum(idle[:, 2], IDLE_ABOVE - position[2])
            rest = self._reach(rest, turn, self._idle, idle)[0]
        resting += position - self._keys
        down += position - self._keys
        across, fall = (abs(resting - down)[:, 1:]).T
        slides = travel * across / np.maximum(fall, travel)
        return Strokes(position, quaternion, rest, pressed, resting, -down[:, 2], slides)

    def pushing(self, strokes: Strokes) -> Vector:
        """The targets that hold the pressed pose against the keys' springs.

        A servo gives way under load, so a soft one is sent further, as a person would teach it.
        """
        board, joints, turn = self._keyboard, self._fingers.joints, np.empty(9)
        mujoco.mju_quat2Mat(turn, strokes.quaternion)
        lifts = self._measure(strokes.pressed, turn.reshape(3, 3), FINGERS)[1][:, 2].sum(axis=0)
        load = lifts * (board.preload + board.stiffness * board.travel)
        give = load / self._model.actuator_gainprm[:, 0]
        most = _MOST_GIVE * (joints.upper - joints.lower)
        targets = strokes.pressed - np.clip(give, -most, most)
        return np.asarray(np.clip(targets, joints.lower, joints.upper))

    def _reach(
        self,
        pose: Vector,
        turn: Vector,
        fingers: tuple[str, ...],
        goals: Vector,
        floating: bool = False,
    ) -> tuple[Vector, Vector]:
        """The pose that brings these tips nearest their goals, and the tips then.

        If `floating`, only the tips' places relative to each other count.
        """
        joints = self._fingers.joints
        free = np.any([self.own[finger] for finger in fingers], axis=0)
        span = (joints.upper - joints.lower) * (free & (self._playing | ~self._held))
        damping = _STAY**2 * np.eye(len(pose))
        tips, jacobian = self._measure(pose, turn, fingers)
        for _ in range(12):
            error = goals - tips
            if floating:
                error, jacobian = error - error.mean(axis=0), jacobian - jacobian.mean(axis=0)
            rows = (jacobian * _WEIGHTS[:, None]).reshape(-1, len(pose)) * span
            wanted = (error * _WEIGHTS).ravel()
            push = wanted @ rows
            rows[:, np.where(push > 0, pose >= joints.upper, pose <= joints.lower)] = 0
            step = np.linalg.solve(rows.T @ rows + damping, wanted @ rows)
            if (size := np.abs(step).max()) < 5e-4:
                break
            pose = pose + step * span * min(1, 0.15 / size)
            pose = np.minimum(np.maximum(pose, joints.lower), joints.upper)
            tips, jacobian = self._measure(pose, turn, fingers)
        return pose, tips

    def _measure(
        self, pose: Vector, turn: Vector, fingers: tuple[str, ...]
    ) -> tuple[Vector, Vector]:
        """The tips of a turned hand, and their derivatives by servo.

        A tip's x and y are its centre's, and its z is its lowest point's.
        """
        model, data, coupling = self._model, self._data, self._fingers.coupling
        data.qpos, slopes = coupling.linearised(pose)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        tips, rows = np.empty((len(fingers), 3)), np.empty((len(fingers), 3, model.nv))
        jacobian = np.empty((3, model.nv))
        for place, finger in enumerate(fingers):
            body, centre, skin = self._tips[finger]
            origin, axes = data.xpos[body], data.xmat[body].reshape(3, 3)
            lowest = skin[(skin @ (turn[2] @ axes)).argmin()]
            for part, local in ((slice(0, 2), centre), (slice(2, 3), lowest)):
                mujoco.mj_jac(model, data, jacobian, None, point := origin + axes @ local, body)
                tips[place, part], rows[place, part] = turn[part] @ point, turn[part] @ jacobian
        return tips, rows @ slopes
