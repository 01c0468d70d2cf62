"""A scene running in MuJoCo."""

import math
from itertools import starmap
from typing import Any

import mujoco
import numpy as np

from xebench.body import SECOND
from xebench.errors import DeviceFault
from xebench.rig.devices import Vector
from xebench_adapters.sim.colour.dressing import add_keyboard
from xebench_adapters.sim.colour.renderer import Renderer, View
from xebench_adapters.sim.keys import Travel
from xebench_adapters.sim.physics import Camera, Physics, Placement
from xebench_adapters.sim.scene import KEYBOARD, Scene
from xebench_adapters.sim.shapes import Shapes
from xebench_adapters.sim.tabletop.camera import CAMERA

KEY_CAMERA = (0.4, 0.0, 0.4)
"""Where the protocol has the camera, in m from the middle key."""


class MujocoPhysics(Physics):
    """A scene running in MuJoCo.

    A step leaves its readings at the instant before it, so the keys are read then too.
    """

    cameras: tuple[str, ...] = (CAMERA,)

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.model = model = scene.spec.compile()
        self.data = data = mujoco.MjData(model)
        self.step_ns = round(model.opt.timestep * SECOND)
        servos = {role: _span(model.actuator, model.nu, f"{role}/") for role in scene.limbs}
        state = (data.actuator_length, data.actuator_velocity, data.actuator_force)
        self._state = {role: [array[span] for array in state] for role, span in servos.items()}
        self._targets = {role: data.ctrl[span] for role, span in servos.items()}
        self._travel = self._qpos("key/")
        first = model.sensor(f"touch/{scene.fingers[0]}").adr[0]
        self._forces = data.sensordata[first : first + 3 * len(scene.fingers)].reshape(-1, 3)
        self._friction = model.geom_friction.copy()
        self._warnings = memoryview(data.warning.number)
        self._shapes = Shapes(model, data)

    def reset(self, placement: Placement) -> None:
        mujoco.mj_resetData(self.model, self.data)
        for role, targets in self.scene.start.items():
            self._qpos(f"{role}/")[:] = self.scene.qpos[role]
            self.command(role, targets)
        self.model.geom_friction[:] = self._friction * placement.friction
        self.lay_out(placement)
        mujoco.mj_forward(self.model, self.data)

    def lay_out(self, placement: Placement) -> None:
        board, half = self.model.body(KEYBOARD).mocapid, placement.yaw / 2
        self.data.mocap_pos[board] += placement.offset
        self.data.mocap_quat[board] = (math.cos(half), 0, 0, math.sin(half))

    def camera(self, name: str, width: int, height: int) -> Camera:
        spec = self.scene.spec.copy()
        board = spec.body(KEYBOARD)
        if self.scene.keyboard:
            add_keyboard(board, self.scene.keyboard)
        keys = np.array(board.pos)
        return Renderer(spec, self.data, View(keys + KEY_CAMERA, keys), width, height)

    def command(self, role: str, targets: Vector) -> None:
        self._targets[role][:] = targets

    def advance(self, steps: int) -> Travel:
        model, data, step, read_keys = self.model, self.data, mujoco.mj_step, self._travel.tolist
        travel = []
        try:
            if self._travel.size:
                for _ in range(steps):
                    travel.append(read_keys())
                    step(model, data)
            else:
                step(model, data, steps)
        except mujoco.FatalError as error:
            raise _blown_up(str(error)) from None
        if any(self._warnings):
            kind = int(data.warning.number.argmax())
            raise _blown_up(mujoco.mju_warningText(kind, data.warning[kind].lastinfo))
        return travel

    def joint_state(self, role: str) -> tuple[Vector, Vector, Vector]:
        position, velocity, effort = self._state[role]
        return position.copy(), velocity.copy(), effort.copy()

    def touch(self) -> list[float]:
        return list(starmap(math.hypot, self._forces.tolist()))

    def shapes(self) -> list[dict[str, Any]]:
        return self._shapes.geometry

    def body_poses(self) -> list[int]:
        return self._shapes.poses()

    def _qpos(self, prefix: str) -> Vector:
        """A view of the hinges and slides whose bodies' names start with the prefix."""
        model = self.model
        span = _span(lambda joint: model.body(model.jnt_bodyid[joint]), model.njnt, prefix)
        first = model.jnt_qposadr[span.start]
        view: Vector = self.data.qpos[first : first + span.stop - span.start]
        return view


def _span(element: Any, count: int, prefix: str) -> slice:
    found = [index for index in range(count) if element(index).name.startswith(prefix)]
    return slice(found[0], found[-1] + 1) if found else slice(0, 0)


def _blown_up(why: str) -> DeviceFault:
    detail = f"the simulation broke down ({why.strip()}); check the model's gains and masses"
    return DeviceFault("simulation_unstable", detail)
