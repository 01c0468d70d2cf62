"""What the simulated devices ask of a physics engine, and how a seed lays out the bench."""

import math
import random
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from xebench.rig.devices import Vector
from xebench.scenes import Drawn
from xebench_adapters.sim.keys import Travel, Triple

SCENE_SET = "xebench-sim-2"
"""Renamed whenever a change to the bench, the placements or a built-in body could move a result."""

KEYS_WITHIN = 0.002
OBJECT_WITHIN = 0.010
"""How far, in m, from the centre of zone A an object is put."""
OBJECT_TURN = math.radians(15)


@dataclass(frozen=True)
class Placement:
    """How the keyboard, or the trial's object, differs from its nominal pose."""

    offset: Triple = (0.0, 0.0, 0.0)
    """m"""
    yaw: float = 0.0
    """rad"""
    object_id: str | None = None
    friction: float = 1.0
    """A multiple of every surface's own."""

    def varied(self, drawn: Drawn) -> "Placement":
        """This, with a trial's draws from the ranges on top."""
        x, y, z = self.offset
        offset = (x + drawn.placement_x, y + drawn.placement_y, z + drawn.placement_z)
        return Placement(offset, self.yaw + drawn.placement_yaw, self.object_id, drawn.friction)

    def moves(self, point: Triple) -> list[float]:
        """How far it takes a point that is given from the keyboard's origin."""
        (x, y, _), (dx, dy, dz) = point, self.offset
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return [dx + cos * x - sin * y - x, dy + sin * x + cos * y - y, dz]


def place(trial: dict[str, Any]) -> Placement:
    """The same for a seed on every body, engine and release of Python. No seed, no error."""
    thing = trial.get("object_id")
    if trial.get("seed") is None:
        return Placement(object_id=thing)
    draw = random.Random(trial["seed"]).random
    while True:
        x, y, z = (2 * draw() - 1 for _ in range(3))
        if thing and math.hypot(x, y) <= 1:
            return Placement((x * OBJECT_WITHIN, y * OBJECT_WITHIN, 0.0), z * OBJECT_TURN, thing)
        if math.hypot(x, y, z) <= 1:
            return Placement((x * KEYS_WITHIN, y * KEYS_WITHIN, z * KEYS_WITHIN))


class Camera(Protocol):
    """A colour camera in a running scene."""

    intrinsics: list[float]
    """fx, fy, cx and cy, with pixel centres at integers."""

    def render(self, lighting: float = 1.0) -> NDArray[np.uint8]:
        """The scene as it is now in RGB, with the light at this multiple of its brightness."""

    def close(self) -> None: ...


class Physics(Protocol):
    """An engine with a scene in it. `role` is "hand" or "arm".

    Every reading is of one instant: that of the last row which `advance` returned.
    """

    step_ns: int
    cameras: tuple[str, ...] = ()
    """The names of its colour cameras. Only an engine that has some can vary its scenes."""

    def open(self) -> None:
        """Start the engine. Called once, before anything else."""
        return

    def reset(self, placement: Placement) -> None:
        """Forget all that has happened, and put the robot at its start, holding still."""

    def command(self, role: str, targets: Vector) -> None:
        """Set the servos' position targets."""

    def advance(self, steps: int) -> Travel:
        """Take some steps. With no keys, there need be no rows. DeviceFault if it blew up."""

    def joint_state(self, role: str) -> tuple[Vector, Vector, Vector]:
        """New arrays of each servo's position, velocity and effort."""

    def touch(self) -> list[float]:
        """The size of the net contact force on each fingertip, in N."""

    def shapes(self) -> list[dict[str, Any]]:
        """The scene as the fields of each `xebench.recording.scene.Shape`, if it can be shown.

        It never changes, and may be asked for before `open`.
        """
        return []

    def body_poses(self) -> list[int]:
        """The position and quaternion of each of those shapes' bodies, times POSE_SCALE."""
        return []

    def camera(self, name: str, width: int, height: int) -> Camera:
        """Open one of `cameras`, with the robot at its start."""
        raise KeyError(f"this engine has no {name} camera")

    def close(self) -> None:
        """Safe to call twice, and without `open`."""
        return
