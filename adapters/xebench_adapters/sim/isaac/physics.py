"""The key bench running in Isaac Lab, on its Newton backend."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mujoco
import numpy as np

from xebench.body import SECOND
from xebench.errors import DeviceFault
from xebench.rig.devices import Vector
from xebench_adapters.sim.isaac.export import usd_name
from xebench_adapters.sim.keys import Travel
from xebench_adapters.sim.models.robot import servo_moment
from xebench_adapters.sim.physics import Physics, Placement
from xebench_adapters.sim.scene import Scene


class IsaacPhysics(Physics):
    """A key scene running in Isaac Lab.

    The MuJoCo model gives names, gains and tendon ratios. It is never stepped.
    """

    def __init__(self, scene: Scene) -> None:
        self._bench = scene
        self._model = model = scene.spec.compile()
        self.step_ns = round(model.opt.timestep * SECOND)
        self._count = len(scene.qpos["hand"])
        self._moment = servo_moment(model)[:, : self._count]
        self._on_joints = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
        self._targets = scene.start["hand"]
        self._resources = ExitStack()

    def open(self) -> None:
        from xebench_adapters.sim.isaac import scene as isaac_scene  # isort: skip
        import torch
        from isaaclab.app import launch_simulation
        from isaaclab.scene import InteractiveScene
        from isaaclab.sim import SimulationContext

        model, self._torch = self._model, torch
        folder = Path(self._resources.enter_context(TemporaryDirectory(prefix="xebench-isaac-")))
        config = isaac_scene.simulation_config(model)
        self._resources.enter_context(launch_simulation(config))
        self._sim = SimulationContext(config)
        self._resources.callback(self._sim.clear_instance)
        self._resources.callback(self._sim.stop)
        self._scene = InteractiveScene(isaac_scene.scene_config(self._bench, model, folder))
        self._sim.reset()
        self._hand, self._keys = hand, keys = self._scene["hand"], self._scene["keys"]
        names = [usd_name(model.joint(joint).name) for joint in range(model.njnt)]
        self._joints = [hand.joint_names.index(name) for name in names[: self._count]]
        self._key_joints = [keys.joint_names.index(name) for name in names[self._count :]]
        targets = model.actuator_trnid[:, 0]
        self._driven = [self._joints[joint] for joint in targets[self._on_joints]]
        tendons = [usd_name(model.tendon(tendon).name) for tendon in targets[~self._on_joints]]
        self._tendons = [hand.fixed_tendon_names.index(name) for name in tendons]

    def _row(self, values: Any) -> Any:
        return self._torch.tensor(np.array([values]), dtype=self._torch.float32)

    def reset(self, placement: Placement) -> None:
        self._scene.reset()
        for part in (self._hand, self._keys):
            angles = part.data.default_joint_pos.torch.clone()
            part.write_joint_state_to_sim_index(position=angles, velocity=0 * angles)
        pose = self._keys.data.default_root_pose.torch + self._row([*placement.offset, 0, 0, 0, 0])
        self._keys.write_root_pose_to_sim_index(root_pose=pose)
        self.command("hand", self._bench.start["hand"])
        self._sim.forward()

    def command(self, role: str, targets: Vector) -> None:
        self._targets = targets
        targets = targets - self._model.actuator_length0
        self._hand.actuators.target_command.set_position_index(
            value=self._row(targets[self._on_joints]), joint_ids=self._driven
        )
        if self._tendons:
            self._hand.set_fixed_tendon_position_target_index(
                target=self._row(targets[~self._on_joints]), fixed_tendon_ids=self._tendons
            )

    def advance(self, steps: int) -> Travel:
        travel = []
        for _ in range(steps):
            self._scene.write_data_to_sim()
            self._sim.step(render=False)
            self._scene.update(self.step_ns / SECOND)
            travel.append(_values(self._keys.data.joint_pos)[self._key_joints].tolist())
        if not np.isfinite([*travel[-1], *_values(self._hand.data.joint_pos)]).all():
            detail = "the simulation broke down; check the model's gains and masses"
            raise DeviceFault("simulation_unstable", detail)
        return travel

    def joint_state(self, role: str) -> tuple[Vector, Vector, Vector]:
        """Isaac Lab does not report what an implicit drive exerts, so effort is the servo's law."""
        model, data = self._model, self._hand.data
        position = self._moment @ _values(data.joint_pos)[self._joints] + model.actuator_length0
        velocity = self._moment @ _values(data.joint_vel)[self._joints]
        effort = model.actuator_gainprm[:, 0] * (self._targets - position)
        effort += model.actuator_biasprm[:, 2] * velocity
        limited = np.clip(effort, *model.actuator_forcerange.T)
        return position, velocity, np.where(model.actuator_forcelimited, limited, effort)

    def touch(self) -> list[float]:
        forces = (self._scene[finger].data.net_normal_forces_w for finger in self._bench.fingers)
        return [float(np.linalg.norm(_values(force))) for force in forces]

    def close(self) -> None:
        self._resources.close()


def _values(array: Any) -> Vector:
    """The one environment's part of Isaac Lab's data."""
    return np.array(array.torch[0].numpy(), dtype=np.float64)
