"""A MuJoCo scene as plain shapes, which a viewer can draw with no GL on this side."""

from typing import Any

import mujoco
import numpy as np

_KINDS = {
    int(mujoco.mjtGeom.mjGEOM_SPHERE): "sphere",
    int(mujoco.mjtGeom.mjGEOM_ELLIPSOID): "sphere",
    int(mujoco.mjtGeom.mjGEOM_CAPSULE): "capsule",
    int(mujoco.mjtGeom.mjGEOM_CYLINDER): "cylinder",
}


class Shapes:
    """The geoms that collide. A mesh is shown as its bounding box."""

    def __init__(self, model: mujoco.MjModel) -> None:
        solid = (model.geom_contype | model.geom_conaffinity).astype(bool)
        self._geoms = np.flatnonzero(solid & (model.geom_rbound > 0))
        self._centres = model.geom_aabb[self._geoms, :3, np.newaxis]
        self._fixed = [
            {
                "kind": _KINDS.get(int(model.geom_type[geom]), "box"),
                "size": np.round(2 * model.geom_aabb[geom, 3:], 5).tolist(),
                "rgba": np.round(model.geom_rgba[geom].astype(float), 3).tolist(),
            }
            for geom in self._geoms
        ]

    def posed(self, data: mujoco.MjData) -> list[dict[str, Any]]:
        matrices = data.geom_xmat[self._geoms]
        offsets = (matrices.reshape(-1, 3, 3) @ self._centres)[..., 0]
        positions = np.round(data.geom_xpos[self._geoms] + offsets, 5).tolist()
        quaternions = np.empty((len(matrices), 4))
        for quaternion, matrix in zip(quaternions, matrices, strict=True):
            mujoco.mju_mat2Quat(quaternion, matrix)
        poses = zip(self._fixed, positions, np.round(quaternions, 5).tolist(), strict=True)
        return [fixed | {"position": at, "quaternion": turn} for fixed, at, turn in poses]
