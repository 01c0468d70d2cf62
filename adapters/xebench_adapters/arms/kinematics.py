"""Forward and inverse kinematics, solved once for every arm, real or simulated."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from xebench.errors import InputError
from xebench.loading import extra
from xebench.rig.devices import Vector

STEP_M, STEP_RAD = 0.015, 0.08
"""How far the palm travels and turns between two waypoints."""
WITHIN_M, WITHIN_RAD = 1e-4, 1e-3
MAX_JUMP_RAD = 0.5
"""A joint that must turn more than this between two waypoints is at a singularity."""
MAX_TRAVEL_M = 5.0

_PALM = "palm"


class Kinematics:
    """The `palm` and `path` of an arm, from any MuJoCo model that contains it.

    `joints` names the arm's hinges in the order of its joint vectors. The axes of `site` must
    match the base's when the palm is down and the fingers point along +x. Poses are in the frame
    of the body `base`. Any other joint between the two stays at zero.
    """

    def __init__(
        self, model: Any, joints: Sequence[str], site: str = _PALM, base: str = "world"
    ) -> None:
        with extra("rig"):
            import mink

        self._mink = mink
        self._model = chain = _chain(model, joints, site, base)
        self._order = np.array([chain.joint(name).id for name in joints])
        limited = chain.jnt_limited[self._order].astype(bool)
        self.lower: Vector = np.where(limited, chain.jnt_range[self._order, 0], -2 * np.pi)
        self.upper: Vector = np.where(limited, chain.jnt_range[self._order, 1], 2 * np.pi)
        chain.jnt_limited[:] = True
        chain.jnt_range[self._order] = np.column_stack([self.lower, self.upper])
        self._data = mujoco.MjData(chain)
        self._configuration = mink.Configuration(chain)
        self._task = mink.FrameTask(_PALM, "site", 1.0, 0.3, lm_damping=1.0)
        self._limits = [mink.ConfigurationLimit(chain)]

    def palm(self, joints: Vector) -> tuple[Vector, Vector]:
        """The palm's position in m and rotation vector in rad."""
        data, rotation = self._data, np.empty(3)
        data.qpos[self._order] = joints
        mujoco.mj_kinematics(self._model, data)
        mujoco.mju_quat2Vel(rotation, data.xquat[-1], 1.0)
        return data.xpos[-1].copy(), rotation

    def path(self, joints: Vector, position: Vector, rotation: Vector) -> list[Vector]:
        """Waypoints that take the palm in a straight line. ValueError if it is out of reach."""
        exp = self._mink.SO3.exp
        start, turned = self.palm(joints)
        if np.abs(position - start).max() > MAX_TRAVEL_M:
            raise _out_of_reach(position)
        facing = exp(turned)
        turn = (facing.inverse() @ exp(np.asarray(rotation, dtype=np.float64))).log()
        needed = max(np.linalg.norm(position - start) / STEP_M, np.linalg.norm(turn) / STEP_RAD)
        waypoints = []
        for share in np.linspace(0, 1, int(needed) + 2)[1:]:
            point = start + (position - start) * share
            found = self._converge(joints, point, facing @ exp(turn * share), 25)
            if np.abs(found - joints).max() > MAX_JUMP_RAD:
                raise ValueError(f"the arm would pass a singularity at {point.round(3).tolist()}")
            waypoints.append(joints := found)
        return waypoints

    def solve(self, seed: Vector, position: Vector, rotation: Vector) -> Vector:
        """Joints near `seed` that give a pose, by any route. ValueError if none are found."""
        facing = self._mink.SO3.exp(np.asarray(rotation, dtype=np.float64))
        return self._converge(seed, np.asarray(position, dtype=np.float64), facing, 500)

    def _converge(self, seed: Vector, position: Vector, facing: Any, tries: int) -> Vector:
        mink, configuration, task = self._mink, self._configuration, self._task
        start = np.empty(len(self._order))
        start[self._order] = np.clip(seed, self.lower, self.upper)
        configuration.update(start)
        task.set_target(mink.SE3.from_rotation_and_translation(facing, position))
        for attempt in range(tries):
            error = task.compute_error(configuration)
            near = error[:3] @ error[:3] < WITHIN_M**2 and error[3:] @ error[3:] < WITHIN_RAD**2
            # Always one step, or many very small moves would add up to none.
            if near and attempt:
                found: Vector = configuration.q[self._order]
                return found.clip(self.lower, self.upper)
            try:
                step = mink.solve_ik(configuration, [task], 1.0, "daqp", 1e-7, limits=self._limits)
            except mink.NoSolutionFound:
                break
            configuration.integrate_inplace(step, 1.0)
        raise _out_of_reach(position)


def _out_of_reach(position: Vector) -> ValueError:
    return ValueError(f"the palm cannot reach {np.round(position, 3).tolist()} at that rotation")


def _chain(model: Any, joints: Sequence[str], site: str, base: str) -> Any:
    """Only the bodies from the base to the palm, which makes a call cost the same in any scene."""
    try:
        palm, root = model.site(site), model.body(base).id
        wanted = {model.joint(name).id: name for name in joints}
    except KeyError as error:
        raise InputError(f"the arm's model lacks a name: {error.args[0][:300]}") from None
    lineage, at = [], int(palm.bodyid[0])
    while at != root:
        if at == 0:
            raise InputError(f"the site {site} is not below the body {base}; correct the model")
        lineage.append(at)
        at = int(model.body_parentid[at])
    spec = mujoco.MjSpec()
    spec.compiler.degree = False
    spec.compiler.boundmass = spec.compiler.boundinertia = 1.0
    body = spec.worldbody
    for at in reversed(lineage):
        body = body.add_body(pos=model.body_pos[at], quat=model.body_quat[at])
        for key in np.flatnonzero(model.jnt_bodyid == at).tolist():
            if key in wanted and int(model.jnt_type[key]) == int(mujoco.mjtJoint.mjJNT_HINGE):
                body.add_joint(
                    name=wanted.pop(key),
                    pos=model.jnt_pos[key],
                    axis=model.jnt_axis[key],
                    ref=model.qpos0[model.jnt_qposadr[key]],
                    range=model.jnt_range[key] * model.jnt_limited[key],
                )
    if wanted:
        names = ", ".join(wanted.values())
        raise InputError(f"{names} must be hinges between {base} and {site}; correct the model")
    body.add_body(pos=palm.pos, quat=palm.quat).add_site(name=_PALM)
    return spec.compile()
