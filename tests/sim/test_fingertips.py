import sys

import numpy as np
import pytest

from sim_support import Run, Script
from xebench.models import Action
from xebench.rig.fingertips import FingertipOffsets
from xebench_adapters.sim.keys import ARROWS
from xebench_adapters.sim.models.hand import SHAPES, build_hand
from xebench_adapters.sim.mujoco_physics import MujocoPhysics
from xebench_adapters.sim.physics import Placement
from xebench_adapters.sim.scene import key_scene

WAIT = Action("wait", {"seconds": 0.25})


def offsets_of(name):
    limb = key_scene(build_hand(SHAPES[name]), ARROWS).limbs["hand"]
    tips = FingertipOffsets(limb.kinematics, limb.poses.rest, limb.poses)
    return tips, np.array(limb.poses.rest), limb.joints


@pytest.mark.parametrize("name", SHAPES)
def test_one_offset_moves_a_tip_alike_on_every_hand_and_no_other_tip(name):
    tips, rest, _ = offsets_of(name)
    offset = np.array([-0.006, 0.008, -0.01])
    reached = tips.at(tips.targets(rest, {"middle": offset}))
    assert reached.pop("middle") == pytest.approx(offset, abs=3e-4)
    assert not np.any(list(reached.values()))


def test_a_tip_goes_steadily_towards_a_goal_that_is_out_of_reach():
    tips, rest, joints = offsets_of("slim")
    poses = [tips.targets(rest, {"index": np.array([x, 0, 0])}) for x in (0.08, 0.081)]
    assert tips.at(poses[0])["index"][0] > 0.015
    assert np.abs(poses[0] - poses[1]).max() < 0.05
    assert (poses[0] >= joints.lower - 1e-9).all()


def test_fingertips_play_the_keys_within_the_speed_limit():
    steps = [
        action
        for finger in ("index", "middle", "ring")
        for z in (-0.016, 0)
        for action in (Action("fingertips", {finger: [0, 0, z]}), WAIT)
    ]
    run = Run("keypress-ldr", "sim-slim", policy=Script(*steps))
    assert run.trials[0]["success"]
    commands = run.events("/hand/command")
    assert commands[0].data["pressed_fingers"] == ["index"]
    assert np.abs(np.diff([c.data["targets"] for c in commands], axis=0)).max() <= 6 * 0.02 + 1e-9


@pytest.mark.parametrize(
    ("rig", "parameters", "cause"),
    [
        ("sim-broad", {"little": [0, 0, 0]}, "no little fingertip"),
        ("sim-slim", {"index": [0, 0, -16]}, ">= -0.3"),
        ("sim-slim", {"index": [0, float("nan"), 0]}, "index"),
        ("sim-slim", {}, "at least one finger"),
        ("mock", {"index": [0, 0, 0]}, "has no model"),
    ],
)
def test_an_unusable_offset_is_rejected_before_anything_moves(rig, parameters, cause):
    run = Run("keypress-ldr", rig, policy=Script(Action("fingertips", parameters)))
    assert cause in run.trials[0]["error"]
    assert not run.events("/hand/command")


def test_offsets_are_in_the_benchs_axes_however_the_hand_is_mounted():
    hand = build_hand(SHAPES["broad"])
    scene = key_scene(hand, ARROWS)
    limb, physics = scene.limbs["hand"], MujocoPhysics(scene)
    tips = FingertipOffsets(limb.kinematics, limb.poses.rest, limb.poses)

    def centre():
        body = physics.data.body(f"hand/{hand.tips['index'].body}")
        return body.xpos + body.xmat.reshape(3, 3) @ hand.tips["index"].centre

    physics.reset(Placement())
    physics.advance(300)
    resting, offset = centre(), np.array([-0.004, 0.008, 0.01])
    physics.command("hand", tips.targets(scene.start["hand"], {"index": offset}))
    physics.advance(300)
    assert centre() - resting == pytest.approx(offset, abs=5e-4)


def test_one_action_moves_the_palm_and_the_fingertips():
    move = {"position": [0.35, 0.02, 0.25], "fingertips": {"index": [0, 0, -0.01]}}
    run = Run("pick-place-ab", "sim-arm", policy=Script(Action("move_eef", move)))
    assert not run.trials[0].get("error")
    assert run.events("/arm/command")
    first, *_, last = (event.data["position"] for event in run.events("/hand/state"))
    assert np.abs(np.subtract(last, first)).max() > 0.05


@pytest.mark.parametrize("name", SHAPES)
def test_any_goals_give_targets_in_range_that_do_not_depend_on_earlier_goals(name):
    tips, rest, joints = offsets_of(name)
    rng = np.random.default_rng(0)
    sizes = (0, 0.002, 0.02, 0.3) * 5
    goals = [{finger: rng.uniform(-size, size, 3) for finger in tips.fingers} for size in sizes]
    poses = np.array([tips.targets(rest, each) for each in goals])
    assert ((joints.lower - 1e-9 <= poses) & (poses <= joints.upper + 1e-9)).all()
    assert np.array_equal([tips.targets(rest, each) for each in goals[::-1]], poses[::-1])


def test_fingertips_need_no_library_beyond_the_base_install(monkeypatch):
    for name in ("mink", "qpsolvers"):
        monkeypatch.setitem(sys.modules, name, None)
    tips, rest, _ = offsets_of("slim")
    assert tips.at(tips.targets(rest, {"index": np.array([0, 0, -0.01])}))["index"][2] < -0.009
