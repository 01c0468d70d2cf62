"""The pick-and-place scene running in MuJoCo, with its depth camera and its true state."""

import math
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from xebench.calibration.tray import calibrate
from xebench.errors import Halt, InputError
from xebench.models import Event
from xebench.rig.devices import Vector
from xebench.tasks.layout import REFERENCE_TABLE, TableLayout
from xebench.tray.images import depth_event
from xebench.tray.view import TrayCalibration
from xebench_adapters.sim.colour.dressing import add_zone
from xebench_adapters.sim.colour.renderer import Renderer, View
from xebench_adapters.sim.models.robot import ArmModel, HandModel
from xebench_adapters.sim.mujoco_physics import MujocoPhysics
from xebench_adapters.sim.physics import Camera, Placement
from xebench_adapters.sim.tabletop.camera import CAMERA, TO_WORLD, CameraSettings, eye_for
from xebench_adapters.sim.tabletop.depth import DepthImager, Window
from xebench_adapters.sim.tabletop.objects import object_shape
from xebench_adapters.sim.tabletop.scene import TRAY_FLOOR, table_scene

_SUNK = 0.001
"""How far, in m, an object that leans on a wall may be pressed into it."""
WRIST = "wrist"
WRIST_EYE = (0.0, -0.13, 0.08)
"""Where that camera is, in m from the centre of the power grasp. It looks under the palm."""
WRIST_FIELD_OF_VIEW = math.radians(58)


class Tabletop(MujocoPhysics):
    """The pick-and-place scene running in MuJoCo, with its depth camera and its true state."""

    cameras = (CAMERA, WRIST)

    def __init__(
        self,
        hand: HandModel,
        arm: ArmModel,
        lens: CameraSettings,
        layout: TableLayout = REFERENCE_TABLE,
    ) -> None:
        scene, self.kinematics = table_scene(hand, arm, layout)
        super().__init__(scene)
        self.lens, self.layout, self._eye = lens, layout, eye_for(layout)
        self._objects = {name: object_shape(name, h) for name, h in layout.object_heights.items()}
        self.object_id: str | None = None
        model = self.model
        self._imager = DepthImager(model, self.data, lens, self._eye)
        self._robot = model.body_rootid[model.geom_bodyid] == model.body_rootid[1]

    def lay_out(self, placement: Placement) -> None:
        self.object_id = None
        for name, thing in self._objects.items():
            self.data.body(name).xfrc_applied[:3] = -thing.mass * self.model.opt.gravity
        if thing_id := placement.object_id:
            position = np.add(
                (*self.layout.zone, self.layout.object_heights[thing_id] / 2), placement.offset
            )
            half = placement.yaw / 2
            self.put(thing_id, position, (math.cos(half), 0, 0, math.sin(half)))

    def camera(self, name: str, width: int, height: int) -> Camera:
        spec = self.scene.spec.copy()
        add_zone(spec.worldbody, self.layout)
        view = View(self._eye, self._eye + TO_WORLD[:, 2])
        if name == WRIST:
            grasp = self.scene.limbs["hand"].poses.grasps["power_grasp"]
            centre = np.add(self.layout.home, grasp.offset)
            below = centre - (0, 0, 0.06)
            view = View(centre + WRIST_EYE, below, WRIST_FIELD_OF_VIEW, on_hand=True)
        return Renderer(spec, self.data, view, width, height)

    def put(
        self,
        object_id: str,
        position: Sequence[float] | Vector,
        quaternion: Sequence[float] | Vector = (1, 0, 0, 0),
        velocity: Sequence[float] | Vector = (0, 0, 0),
    ) -> None:
        """After a reset, bring one object into the scene. Unturned, the marker lies along y."""
        self.object_id = object_id
        self.data.body(object_id).xfrc_applied = 0
        self.data.joint(object_id).qpos = [*position, *quaternion]
        self.data.joint(object_id).qvel = [*velocity, 0, 0, 0]
        mujoco.mj_forward(self.model, self.data)

    def pose(self, role: str, angles: Sequence[float] | Vector) -> None:
        """Put the hand or arm in a pose at once, and hold it there. Servos must be on joints."""
        model, data = self.model, self.data
        for name, angle in zip(self.scene.limbs[role].joints.names, angles, strict=True):
            servo = model.actuator(f"{role}/{name}")
            data.ctrl[servo.id] = data.joint(servo.trnid[0]).qpos = angle
        mujoco.mj_forward(model, data)

    def depth(self) -> Vector:
        """Distances in m along the optical axis, and -1 where a ray meets nothing."""
        return self._imager.depth()

    def image(self, stamp_ns: int, window: Window | None = None) -> Event:
        """The depth camera's event. With a `window`, only that part of it is up to date."""
        return depth_event(CAMERA, stamp_ns, self._imager.depth(window), self.lens.intrinsics)

    def truth(self) -> dict[str, Any] | None:
        """The object's state, if there is one. `inside` is down between the tray's walls."""
        if self.object_id is None:
            return None
        thing, body = self._objects[self.object_id], self.data.body(self.object_id)
        extent = np.abs(body.xmat.reshape(3, 3)) @ thing.core + thing.radius
        between = (
            np.abs(body.xpos[:2] - self.layout.tray_centre) + extent[:2]
            < np.divide(self.layout.tray_size, 2) + _SUNK
        )
        pairs = self.data.contact.geom
        own = (pairs == self.model.geom(self.object_id).id).any(axis=1)
        return {
            "object_id": self.object_id,
            "position": body.xpos.tolist(),
            "quaternion": body.xquat.tolist(),
            "speed": float(np.linalg.norm(self.data.joint(self.object_id).qvel[:3])),
            "inside": bool(
                between.all() and 0 < body.xpos[2] < self.layout.tray_wall_height + extent[2]
            ),
            "touched": bool(self._robot[pairs[own]].any()),
        }

    def tray_corners(self) -> list[tuple[float, float]]:
        """The pixels of the inside corners of the top of the tray's walls."""
        (x, y), (length, width) = self.layout.tray_centre, self.layout.tray_size
        top = TRAY_FLOOR + self.layout.tray_wall_height
        return [
            self.lens.pixel((x + i * length, y + j * width, top), self._eye)
            for i in (-0.5, 0.5)
            for j in (-0.5, 0.5)
        ]

    def calibration(self) -> TrayCalibration:
        """What `xebench calibrate tray` has a person do. The scene is left empty."""
        objects = {}
        for name, height in self.layout.object_heights.items():
            self.reset(Placement())
            self.put(name, (*self.layout.tray_centre, TRAY_FLOOR + height / 2))
            objects[name] = [self.image(0)]
        self.reset(Placement())
        try:
            return calibrate([self.image(0)], objects, self.tray_corners())
        except Halt as error:
            size = f"{self.lens.width}×{self.lens.height}"
            cause = str(error).partition(";")[0]
            raise InputError(f"at {size}, {cause}; give the camera more pixels") from None
