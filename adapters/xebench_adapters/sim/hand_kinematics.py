"""Fingertip kinematics from a hand's model, for a simulated hand or a real one."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from xebench.rig.devices import Vector
from xebench_adapters.sim.finger_chains import finger_chains
from xebench_adapters.sim.models.posing import Fingers
from xebench_adapters.sim.models.robot import HandModel

MAX_STEPS = 25
MAX_STEP = 0.25
"""How far, in rad, a servo turns in one step of the solver."""
SETTLED = 1e-3
"""rad"""
STAY = 0.002
"""The error, in m, that is worth a radian's departure from the resting pose."""

Indices = NDArray[np.intp]


class ModelKinematics:
    """A `HandKinematics` whose joints are the model's servos.

    `mount` is the quaternion (w first) by which the model is turned on the bench. Each solution
    starts from the resting pose, so the same goals give the same targets.
    """

    def __init__(self, hand: HandModel, mount: Vector | None = None) -> None:
        self._hand = hand
        self._mount = np.eye(3)
        if mount is not None:
            mujoco.mju_quat2Mat(self._mount.reshape(9), mount / np.linalg.norm(mount))

    @cached_property
    def _solver(self) -> "_Solver":
        return _Solver(self._hand)

    def tips(self, joints: Vector) -> dict[str, Vector]:
        centres = self._solver.tips(joints).dot(self._mount.T)
        return dict(zip(self._hand.tips, centres, strict=True))

    def chains(self, rest: Vector) -> dict[str, Any]:
        return finger_chains(self._hand, self._solver.fingers, rest, self._mount)

    def reach(self, joints: Vector, rest: Vector, goals: Mapping[str, Vector]) -> Vector:
        in_model = np.dot(list(goals.values()), self._mount)
        return self._solver.solve(joints, rest, tuple(goals), in_model)


class _Solver:
    """Gauss-Newton steps of the fingers' own servos, within their ranges, in the model's axes."""

    def __init__(self, hand: HandModel) -> None:
        spec = hand.spec.copy()
        for finger, tip in hand.tips.items():
            spec.body(tip.body).add_site(name=f"xebench/{finger}", pos=tip.centre)
        self.fingers = Fingers(replace(hand, spec=spec))
        self._model = model = self.fingers.model
        self._data = mujoco.MjData(model)
        self._sites = {finger: model.site(f"xebench/{finger}").id for finger in hand.tips}
        turning = self.fingers.joints.lower < self.fingers.joints.upper  # or the QP is refused
        self._own = {finger: self.fingers.own_servos(finger) & turning for finger in hand.tips}
        self._parts = cache(self._find_parts)

    def _find_parts(self, names: tuple[str, ...]) -> tuple[Indices, list[int], Indices]:
        """These fingertips' sites and bodies, and the servos that move one of them alone."""
        sites = np.array([self._sites[finger] for finger in names])
        free = np.flatnonzero(np.any([self._own[finger] for finger in names], axis=0))
        return sites, self._model.site_bodyid[sites].tolist(), free

    def tips(self, joints: Vector) -> Vector:
        """The centres of all the fingertips, a row each."""
        sites, *_ = self._parts(tuple(self._sites))
        return self._place(self.fingers.qpos(joints), sites)

    def _place(self, qpos: Vector, sites: Indices) -> Vector:
        self._data.qpos = qpos
        mujoco.mj_kinematics(self._model, self._data)
        centres: Vector = self._data.site_xpos.take(sites, axis=0)
        return centres

    def solve(self, joints: Vector, rest: Vector, names: tuple[str, ...], goals: Vector) -> Vector:
        """`joints`, with these fingers' tips near `goals`, which has a row for each."""
        model, data = self._model, self._data
        sites, bodies, free = self._parts(names)
        lower, upper = self.fingers.joints.lower[free], self.fingers.joints.upper[free]
        pose: Vector = joints.copy()
        resting, count = rest[free], len(free)
        pose[free] = angles = np.minimum(np.maximum(resting, lower), upper)
        jacobian = np.empty((len(sites), 3, model.nv))
        identity, scratch = np.eye(count), np.empty((count, count + 7))
        most, last = MAX_STEP, np.zeros(count)
        for _ in range(MAX_STEPS if count else 0):
            qpos, slopes = self.fingers.coupling.linearised(pose)
            errors = self._place(qpos, sites) - goals
            mujoco.mj_comPos(model, data)
            # Taken halfway to the goal, the Jacobian allows for the arc that the tip will follow.
            for rows, halfway, body in zip(jacobian, goals + errors / 2, bodies, strict=True):
                mujoco.mj_jac(model, data, rows, None, halfway, body)
            moves = jacobian.reshape(-1, model.nv).dot(slopes.take(free, axis=1)) / STAY
            hessian = moves.T.dot(moves) + identity
            gradient = errors.ravel().dot(moves) / STAY + angles - resting
            bounds = np.maximum(lower - angles, -most), np.minimum(upper - angles, most)
            step = np.zeros(count)
            if mujoco.mju_boxQP(step, scratch, None, hessian, gradient, *bounds) < 0:
                raise ValueError("fingertips: the solver found no pose")
            pose[free] = angles = angles + step
            if max(map(abs, step.tolist())) < SETTLED:
                break
            # A straight finger that strains for a goal out of reach would swing to and fro.
            most, last = most / 2 if step.dot(last) < 0 else most, step
        return pose
