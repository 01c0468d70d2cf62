"""How a hand's servos move its joints, through whatever tendons, gears and links it has."""

import copy

import mujoco
import numpy as np

from xebench.rig.devices import Joints, Vector

_KNOTS = 9
_SETTLE_STEPS = 500


class Coupling:
    """Every joint's position as a sum of one curve for each servo.

    A servo that is not simply on a joint of its own is swept through its range in the model, with
    no gravity or contacts, and the joints are read where they settle.
    """

    def __init__(self, model: mujoco.MjModel, servos: Joints) -> None:
        self._lower = servos.lower
        self._step = np.maximum(servos.upper - servos.lower, 1e-9) / (_KNOTS - 1)
        on_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
        direct = on_joint & (model.actuator_gear[:, 0] == 1)
        self.neutral: Vector = np.clip(
            np.where(direct, 0, model.actuator_length0), servos.lower, servos.upper
        )
        """The servos' positions with the hand as it is drawn, as far as their ranges allow."""
        joint = model.actuator_trnid[:, 0]
        plain = bool(direct.all()) and model.nu == model.nq and not model.neq
        if plain:
            self._base = np.zeros(model.nq)
            self._base[joint] = self.neutral
        else:
            model = _unloaded(model)
            self._base = _settle(model, mujoco.MjData(model), self.neutral)
        curves = np.zeros((model.nu, _KNOTS, model.nq))
        for servo in range(model.nu):
            knots = self._lower[servo] + self._step[servo] * np.arange(_KNOTS)
            if plain or (direct[servo] and not _is_coupled(model, joint[servo])):
                curves[servo, :, joint[servo]] = knots - self._base[joint[servo]]
                continue
            data, targets = mujoco.MjData(model), self.neutral.copy()
            data.qpos = self._base
            for knot, targets[servo] in enumerate(knots):
                curves[servo, knot] = _settle(model, data, targets) - self._base
        slopes = np.diff(curves, axis=1) / self._step[:, None, None]
        spans = np.ptp(curves, axis=1)
        self.moves = spans > 0.02 * spans.max(axis=1, keepdims=True)
        """Whether each servo (a row) moves each joint (a column)."""
        pieces = np.stack([curves[:, :-1], slopes]) * self.moves[:, None]
        self._pieces = pieces.reshape(2, -1, model.nq)
        """The start and the slope of each straight piece of each servo's curve in turn."""
        self._first_pieces = np.arange(model.nu) * (_KNOTS - 1)

    def qpos(self, pose: Vector) -> Vector:
        """The positions of all joints, the passive ones included."""
        return self.linearised(pose)[0]

    def linearised(self, pose: Vector) -> tuple[Vector, Vector]:
        """`qpos`, and how far each joint (a row) moves there per unit of each servo (a column)."""
        above = pose - self._lower
        knot = np.minimum(np.maximum((above / self._step).astype(int), 0), _KNOTS - 2)
        at_knots, slopes = self._pieces.take(self._first_pieces + knot, axis=1)
        return self._base + at_knots.sum(axis=0) + (above - knot * self._step) @ slopes, slopes.T


def _is_coupled(model: mujoco.MjModel, joint: int) -> bool:
    """Whether turning a joint may move another. Only fixed tendons are ruled out one by one."""
    in_fixed = model.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT)
    return bool(model.neq or not in_fixed.all() or joint in model.wrap_objid)


def _unloaded(model: mujoco.MjModel) -> mujoco.MjModel:
    model, off = copy.copy(model), mujoco.mjtDisableBit
    for flag in (off.mjDSBL_CONTACT, off.mjDSBL_GRAVITY, off.mjDSBL_FRICTIONLOSS):
        model.opt.disableflags |= int(flag)
    model.opt.timestep, model.opt.integrator = 0.001, mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return model


def _settle(model: mujoco.MjModel, data: mujoco.MjData, targets: Vector) -> Vector:
    data.ctrl = targets
    for _ in range(_SETTLE_STEPS // 25):
        mujoco.mj_step(model, data, 25)
        if np.abs(data.qvel).max() < 0.01:
            break
    return np.array(data.qpos)
