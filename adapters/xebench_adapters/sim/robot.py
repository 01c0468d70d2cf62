"""What the bench needs to know of a hand, whoever modelled it."""

from dataclasses import dataclass, field

import mujoco
import numpy as np

from xebench.rig.devices import Joints
from xebench.rig.poses import Poses
from xebench_adapters.sim.keys import Triple


@dataclass(frozen=True)
class Fingertip:
    """A rounded tip, which meets a key `radius` below its centre."""

    body: str
    centre: Triple
    """m, in the body's frame."""
    radius: float


@dataclass(frozen=True, kw_only=True)
class HandModel:
    """A right hand with a fixed base: palm down at the origin, fingers along +x.

    Its actuators are position servos, each on a joint or a fixed tendon.
    """

    name: str
    spec: mujoco.MjSpec
    tips: dict[str, Fingertip]
    """By finger. Key tasks need index, middle and ring."""
    posture: dict[str, float] = field(default_factory=dict)
    """By actuator, roughly how the hand hovers over keys. Those left out are at 0."""
    grasping: Poses | None = None
    """`open` and `grasps`, for a hand that goes on an arm."""
    max_speed: float = 8.0
    """rad/s"""
    delay_s: float = 0.0


def servo_joints(model: mujoco.MjModel, max_speed: float) -> Joints:
    """A model's servos as the rig's joints. One with no control range has its joint's range."""
    ranges = model.actuator_ctrlrange.copy()
    for servo in np.flatnonzero(~model.actuator_ctrllimited.astype(bool)):
        ranges[servo] = model.jnt_range[model.actuator_trnid[servo, 0]]
    names = tuple(model.actuator(servo).name for servo in range(model.nu))
    return Joints(names, ranges[:, 0].copy(), ranges[:, 1].copy(), np.full(model.nu, max_speed))
