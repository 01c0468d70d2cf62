"""An ordinary Isaac Lab environment, which knows nothing of xebench: push a cube over a line."""

import gymnasium
import isaaclab.sim as spawn
import torch
from isaaclab.assets import AssetBaseCfg, RigidObjectCfg
from isaaclab.envs import DirectRLEnv, DirectRLEnvCfg
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sensors import CameraCfg, ContactSensorCfg
from isaaclab.utils import configclass
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg
from isaaclab_newton.renderers import NewtonWarpRendererCfg

LINE_X = 0.06
TOP_SPEED = 0.2
MASS = 0.1


def solid(name, shape, position, **size):
    return RigidObjectCfg(
        prim_path="{ENV_REGEX_NS}/" + name,
        spawn=shape(
            rigid_props=spawn.UsdPhysicsRigidBodyCfg(),
            collision_props=spawn.UsdPhysicsCollisionCfg(),
            mass_props=spawn.MassCfg(mass=MASS),
            activate_contact_sensors=True,
            **size,
        ),
        init_state=RigidObjectCfg.InitialStateCfg(pos=position),
    )


@configclass
class PushScene(InteractiveSceneCfg):
    # A cuboid, because Isaac Lab's ground plane is a download.
    table = AssetBaseCfg(
        prim_path="{ENV_REGEX_NS}/table",
        spawn=spawn.CuboidCfg(size=(1, 1, 0.1), collision_props=spawn.UsdPhysicsCollisionCfg()),
        init_state=AssetBaseCfg.InitialStateCfg(pos=(0, 0, -0.05)),
    )
    cube = solid("cube", spawn.CuboidCfg, (0, 0, 0.0285), size=(0.057, 0.057, 0.057))
    tip = solid("tip", spawn.SphereCfg, (-0.06, 0, 0.02), radius=0.01)
    touch = ContactSensorCfg(prim_path="{ENV_REGEX_NS}/tip")
    camera = CameraCfg(
        prim_path="{ENV_REGEX_NS}/camera",
        offset=CameraCfg.OffsetCfg(pos=(0, 0, 0.4), convention="opengl"),
        spawn=spawn.PinholeCameraCfg(),
        data_types=["distance_to_image_plane"],
        renderer_cfg=NewtonWarpRendererCfg(),
        width=64,
        height=48,
    )


@configclass
class PushCfg(DirectRLEnvCfg):
    sim = spawn.SimulationCfg(
        dt=0.005,
        render_interval=4,
        device="cpu",
        physics=NewtonCfg(
            solver_cfg=MJWarpSolverCfg(integrator="implicitfast", nconmax=100),
            use_cuda_graph=False,
        ),
    )
    scene = PushScene(num_envs=1, env_spacing=1.0)
    decimation = 4
    episode_length_s = 1.5
    action_space = gymnasium.spaces.Box(-1, 1, (2,))
    observation_space = 3
    seed = 0


class PushEnv(DirectRLEnv):
    """The action is a floating fingertip's velocity over the table, as a share of TOP_SPEED."""

    def position(self, name):
        return self.scene[name].data.root_pos_w.torch.clone()

    def over_the_line(self):
        return self.position("cube")[:, 0] > LINE_X

    def _pre_physics_step(self, actions):
        self._velocity = torch.nn.functional.pad(actions.clamp(-1, 1) * TOP_SPEED, (0, 1))

    def _apply_action(self):
        tip = self.scene["tip"]
        force = 15 * (self._velocity - tip.data.root_lin_vel_w.torch)
        force[:, 2] += 9.81 * MASS
        tip.permanent_wrench_composer.set_forces_and_torques_index(force[:, None], is_global=True)

    def _get_observations(self):
        return {
            "policy": self.position("tip"),
            "force": self.scene["touch"].data.net_normal_forces_w.torch.norm(dim=-1),
            "depth": self.scene["camera"].data.output["distance_to_image_plane"].torch,
        }

    def _get_rewards(self):
        return self.over_the_line().float()

    def _get_dones(self):
        return self.over_the_line(), self.episode_length_buf >= self.max_episode_length

    def _reset_idx(self, env_ids):
        super()._reset_idx(env_ids)
        for body in (self.scene["cube"], self.scene["tip"]):
            pose = body.data.default_root_pose.torch[env_ids].clone()
            pose[:, :2] += 0.01 * torch.rand(len(env_ids), 2) - 0.005
            still = torch.zeros(len(env_ids), 6)
            body.write_root_pose_to_sim_index(root_pose=pose, env_ids=env_ids)
            body.write_root_velocity_to_sim_index(root_velocity=still, env_ids=env_ids)
