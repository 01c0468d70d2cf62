import subprocess
import sys

import numpy as np
import pytest

from sim_support import Flailing, Run, Script, rig_file
from table_support import HOME, OBJECT_HEIGHTS, TRAY_CENTRE, ZONE_A
from xebench.models import Action
from xebench.rig.assembly import Assembly
from xebench.rig.file import Limits
from xebench.rig.gate import Gate
from xebench.topics import OBJECT, TRAY
from xebench_adapters.sim.models.arm import ArmShape, build_arm
from xebench_adapters.sim.models.hand import SHAPES, build_hand
from xebench_adapters.sim.physics import Placement, place
from xebench_adapters.sim.tabletop import scene as table_scene
from xebench_adapters.sim.tabletop.camera import EYE, TO_WORLD, CameraSettings
from xebench_adapters.sim.tabletop.physics import Tabletop

TASK = "pick-place-ab"
BALL, CUBE, MARKER = OBJECT_HEIGHTS


@pytest.fixture(scope="module")
def built():
    return Tabletop(build_hand(SHAPES["slim"]), build_arm(ArmShape()), CameraSettings())


@pytest.fixture
def table(built):
    built.reset(Placement())
    return built


def test_each_object_is_carried_into_the_tray_and_scored_from_depth(cli):
    run = Run(TASK, "sim-arm", 3)
    assert run.summary["success_rate_by_object"] == dict.fromkeys(OBJECT_HEIGHTS, 1)
    for index in range(3):
        truth = [event.data for event in run.events(OBJECT, index=index)]
        path = np.array([state["position"] for state in truth])
        assert path[0, :2] == pytest.approx(ZONE_A, abs=0.01)
        assert np.linalg.norm(np.diff(path, axis=0), axis=1).max() < 0.01
        assert all(state["touched"] for state in truth if state["position"][2] > 0.08)
        assert path[:, 2].max() > 0.1
        assert truth[-1]["inside"] and not truth[-1]["touched"]
    assert cli("score", "--mcap", run.path(2), "--from-depth").json["success"]


def test_without_friction_the_cube_stays_behind(monkeypatch):
    add = table_scene.add_object

    def slippery(body, thing):
        add(body, thing)
        body.geoms[0].friction = (0.01, 0, 0)

    monkeypatch.setattr(table_scene, "add_object", slippery)
    run = Run(TASK, "sim-arm", 2)
    assert run.trials[1]["reason"] == "not_placed"
    assert max(event.data["position"][2] for event in run.events(OBJECT, index=1)) < 0.06


def test_an_empty_hand_in_the_tray_is_no_success():
    down = Action("move_eef", {"position": [*TRAY_CENTRE, 0.075], "rotation": [0, 0, 0]})
    run = Run(TASK, "sim-arm", policy=Script(down))
    assert run.trials[0]["reason"] == "not_placed"
    assert not any(event.data["object_inside"] for event in run.events(TRAY))


def test_a_seed_gives_the_same_events_whatever_came_before():
    calm, wild = (Run(TASK, "sim-arm-soft", 2, Flailing(TASK, n)) for n in (0, 1))
    assert calm.sensed(1) == wild.sensed(1)
    assert [trial["success"] for trial in wild.trials] == [False, True]


def test_objects_are_put_near_the_middle_of_zone_a():
    placed = [place({"seed": seed, "object_id": CUBE}) for seed in range(300)]
    assert 0.009 < max(np.linalg.norm(one.offset) for one in placed) <= 0.01
    assert 14 < max(np.degrees(abs(one.yaw)) for one in placed) <= 15
    assert {(one.offset[2], one.object_id) for one in placed} == {(0, CUBE)}


def test_the_arm_holds_its_home_pose(table):
    table.advance(500)
    position, rotation = table.kinematics.palm(table.joint_state("arm")[0])
    assert [*position, *rotation] == pytest.approx([*HOME, 0, 0, 0], abs=1e-3)
    assert table.data.body("hand/palm").xpos == pytest.approx(HOME, abs=1e-3)


def test_depth_is_measured_along_the_optical_axis(table):
    table.put(CUBE, (*ZONE_A, 0.0285))
    fx, fy, cx, cy = table.lens.intrinsics
    depth = table.depth()
    for spot in [(*ZONE_A, 0.057), (0.6, 0.2, 0), (*TRAY_CENTRE, 0.002)]:
        u, v = map(round, table.lens.pixel(spot))
        seen = EYE + TO_WORLD @ ((u - cx) / fx, (v - cy) / fy, 1) * depth[v, u]
        assert seen == pytest.approx(spot, abs=0.005) and seen[2] == pytest.approx(
            spot[2], abs=1e-6
        )


@pytest.mark.parametrize(
    ("thing", "dx", "dy", "z", "inside"),
    [
        (BALL, 0.09, 0.05, 0.0355, True),
        (BALL, 0, 0, 0.15, False),
        (CUBE, 0.125, 0, 0.0605, False),
        (MARKER, 0.11, 0.02, 0.011, True),
        (MARKER, 0, 0.04, 0.025, False),
        (MARKER, 0, 0.3, 0.009, False),
    ],
)
def test_the_true_state_tells_inside_from_on_the_rim_and_above(table, thing, dx, dy, z, inside):
    assert table.truth() is None
    table.put(thing, (TRAY_CENTRE[0] + dx, TRAY_CENTRE[1] + dy, z))
    assert table.truth()["inside"] is inside


def test_a_posed_arm_is_seen_at_once_and_stays(table):
    before = table.depth()
    over = np.array([*TRAY_CENTRE, 0.12])
    table.pose("arm", table.kinematics.solve(table.scene.start["arm"], over, np.zeros(3)))
    assert np.count_nonzero(table.depth() != before) > 200
    table.advance(200)
    assert table.data.body("hand/palm").xpos == pytest.approx(over, abs=1e-3)


def test_a_finer_camera_needs_no_calibration_either():
    run = Run(TASK, rig_file("arm = {}", "camera = { width = 320, height = 180, hz = 5 }"))
    assert run.trials[0]["success"]
    assert run.events("/camera/front/depth")[0].data["width"] == 320


@pytest.mark.parametrize("missing", ["mink", "cv2"])
def test_a_missing_library_names_the_extra(missing):
    code = f"import sys; sys.modules['{missing}'] = None; from xebench.cli import main; main()"
    command = [sys.executable, "-c", code, "run", "--task", TASK, "--policy", "scripted"]
    done = subprocess.run([*command, "--rig", "sim-arm"], capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[rig]'" in done.stderr


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_sim_arm_places_each_object_in_four_of_five_trials_and_the_camera_agrees():
    run = Run(TASK, "sim-arm", 120, seed=101)
    assert min(run.summary["success_rate_by_object"].values()) >= 0.8
    for index, trial in enumerate(run.trials):
        assert run.events(OBJECT, index=index)[-1].data["inside"] == trial["success"]


def test_the_gate_refuses_a_swing_that_leaves_the_workspace_only_on_its_way():
    with Assembly("sim-arm", TASK) as assembly:
        arm = assembly.followers["arm"].gate.actuator
        gate = Gate(arm, Limits(workspace_max=(0.34, 0.4, 0.6)), assembly.period_ns)
        waist = np.eye(6)[0]
        gate.sent = arm.position() - 0.5 * waist
        goal = gate.sent + 0.1 * waist
        gate.check_path([goal])
        goal += 0.9 * waist
        assert arm.palm(goal)[0][0] < 0.34
        with pytest.raises(ValueError, match="leave the workspace"):
            gate.check_path([goal])
