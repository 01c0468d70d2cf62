import mujoco
import numpy as np

from xebench_adapters.sim.tabletop.camera import EYE, TO_WORLD, CameraSettings
from xebench_adapters.sim.tabletop.depth import DepthImager

SCENE = """<mujoco>
<asset><mesh name="wedge" vertex="0 0 0  .3 0 0  0 .05 0  0 0 .05"/></asset>
<worldbody>
  <geom type="box" size=".5 .3 .01"/>
  <body><freejoint/><geom type="mesh" mesh="wedge"/></body>
  <body><freejoint/><geom type="capsule" size=".01 .3"/></body>
  <body><freejoint/><body pos=".1 0 0"><geom type="box" size=".02 .03 .04"/></body></body>
</worldbody></mujoco>"""
LENS = CameraSettings()


def test_an_image_that_is_kept_up_to_date_equals_a_new_one_wherever_things_go():
    model = mujoco.MjModel.from_xml_string(SCENE)
    data, rng = mujoco.MjData(model), np.random.default_rng(0)
    kept, changes, last = DepthImager(model, data, LENS, EYE), 0, None
    for turn in range(90):
        # From behind the camera to under the table.
        places = EYE + rng.uniform((-0.3, -0.3, -0.2), (0.3, 0.3, 1), (3, 3)) @ TO_WORLD.T
        data.qpos = np.hstack([places, rng.normal(size=(3, 4))]).ravel()
        mujoco.mj_forward(model, data)
        new = DepthImager(model, data, LENS, EYE).depth()
        if turn % 3:
            assert np.array_equal(kept.depth((20, 10, 90, 70))[10:70, 20:90], new[10:70, 20:90])
        else:
            assert np.array_equal(kept.depth(), new)
        changes, last = changes + (not np.array_equal(new, last)), new
    assert changes > 80
