from pathlib import Path

import mujoco
import numpy as np
import pytest

import xebench
from xebench import Event, InputError
from xebench.recording import solids
from xebench.recording.drawing import Camera
from xebench.recording.message import encode
from xebench.recording.reader import Recording
from xebench.recording.scene import Scene, rotate
from xebench.topics import SCENE, SCENE_GEOMETRY, SCENE_POSES
from xebench_adapters.sim.shapes import HULL_VERTICES, Shapes

BOX = {"kind": "box", "size": [1, 1, 1], "position": [0, 0, 0], "quaternion": [1, 0, 0, 0]}


def scene_of(*events):
    scene = Scene()
    for topic, stamp, data in events:
        scene.add(encode(Event(topic, stamp, data)))
    return scene


def volume(mesh):
    vertices, faces = mesh
    return np.linalg.det(vertices[faces]).sum() / 6


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_every_paused_trial_shows_each_key_down_when_it_is_reported(encoding):
    run = xebench.run("keypress-ldr", rig="sim-slim", trials=2, encoding=encoding)
    with Recording(Path(run["output"]) / "trial-002.mcap") as recording:
        scene = Scene.read(recording)
        presses = [
            e for e in recording.events({"/keyboard/events"}) if e.data["kind"] == "key_down"
        ]
        assert len(recording.events({SCENE_GEOMETRY})) == 1
    names = [shape.name for shape in scene.shapes]
    assert len(presses) == 3
    for press in presses:
        sunk = scene.poses_at(0)[:, 2] - scene.poses_at(press.timestamp_ns + 20_000_000)[:, 2]
        assert sunk[names.index(f"key/{press.data['key']}")] > 0.001


def test_shapes_are_where_mujoco_has_them_and_a_fine_mesh_is_cut_down():
    points = np.random.default_rng(0).normal(size=(500, 3))
    points *= (0.03, 0.02, 0.01) / np.linalg.norm(points, axis=1, keepdims=True)
    model = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <asset><mesh name="m" vertex="{" ".join(map(str, (points + 0.05).ravel()))}"/></asset>
      <worldbody><geom size=".1" pos="1 0 0"/><body pos=".1 .2 .3" euler="20 50 70">
        <geom type="mesh" mesh="m"/><geom type="capsule" size=".01" fromto="0 0 0 .1 .2 0"/>
      </body></worldbody></mujoco>""")
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    shapes = Shapes(model, data)
    scene = scene_of(
        (SCENE_GEOMETRY, 1, {"shapes": shapes.geometry}),
        (SCENE_POSES, 1, {"poses": shapes.poses()}),
    )
    for pose, position, matrix in zip(
        scene.poses_at(), data.geom_xpos, data.geom_xmat, strict=True
    ):
        assert np.allclose(pose[:3], position, atol=2e-4)
        assert np.allclose(rotate(pose[3:], np.eye(3)).T.ravel(), matrix, atol=1e-3)
    assert len(scene.shapes[1].vertices) <= HULL_VERTICES
    assert 0.8 < volume(scene.shapes[1].mesh) / (4 / 3 * np.pi * 6e-6) < 1


@pytest.mark.parametrize(
    ("kind", "exact"),
    [("box", 16), ("cylinder", 4 * np.pi), ("sphere", 8 / 3 * np.pi), ("capsule", 10 / 3 * np.pi)],
)
def test_solids_are_closed_and_face_outwards(kind, exact):
    assert volume(solids.mesh(kind, (2, 2, 4))) == pytest.approx(exact, rel=0.07)


def test_older_recordings_are_read_and_poses_are_interpolated():
    old = [{"shapes": [BOX | {"rgba": [1] * 4, "position": [x, 0, 0]}]} for x in (0, 2)]
    scene = scene_of((SCENE, 10, old[0]), (SCENE, 20, old[1]))
    assert [scene.poses_at(stamp)[0, 0] for stamp in (0, 15, 99)] == [0, 1, 2]


def test_poses_that_do_not_fit_the_geometry_are_named():
    shapes = {"shapes": [BOX | {"rgba": [1] * 4, "body": 2}]}
    scene = scene_of((SCENE_GEOMETRY, 1, shapes), (SCENE_POSES, 1, {"poses": [0] * 7}))
    with pytest.raises(InputError, match="seven numbers"):
        scene.poses_at()


@pytest.mark.parametrize(("azimuth", "channel"), [(0, 0), (180, 2)])
def test_the_nearer_shape_hides_the_farther(azimuth, channel):
    red = BOX | {"rgba": [1, 0, 0, 1], "position": [2, 0, 0]}
    scene = scene_of((SCENE, 1, {"shapes": [red, BOX | {"rgba": [0, 0, 1, 1]}]}))
    image = Camera(scene, 101, 101, azimuth, 0).draw()
    solid = image.min(axis=2) == 0
    assert abs(solid.sum() - 88 * 88) < 180 and set(image[solid].argmax(axis=1)) == {channel}
