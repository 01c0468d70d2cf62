"""Any MJCF hand as the bench wants it: palm down, with rounded tips and a way to curl."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import msgspec
import mujoco
import numpy as np

from xebench.errors import InputError
from xebench.rig.devices import Vector
from xebench.tasks.task import FINGERS
from xebench_adapters.sim.models.fingertips import Fingertips, proposal
from xebench_adapters.sim.models.mjcf_source import (
    MjcfSource,
    cut_limb,
    identity,
    lineage,
    place,
    read_model,
    require,
)
from xebench_adapters.sim.models.posing import Fingers, tip_radii
from xebench_adapters.sim.models.robot import Fingertip, HandModel, named_pose
from xebench_adapters.sim.models.servos import STIFFNESS_LINES, lack_of_servos
from xebench_adapters.sim.models.surfaces import furthest, solid_geoms

HOVER_KNUCKLE, GRIP_KNUCKLE = 0.1, 0.35
"""The knuckle's share of a finger's curl."""
HOVER_CURL, GRIP_CURL = 1.4, 2.1
THUMB_BEHIND = 0.08
"""How far, in m, a gripping thumb's tip is from the middle finger's."""
PALM_BEHIND_KNUCKLE = 0.04
"""m"""
CLEAR = 0.005
"""m, between the links of fingers that grasp side by side."""
PAD_WITHIN = 0.75
"""The cosine of the angle from straight down within which a tip's surface may meet a key."""


class MjcfHand(MjcfSource, frozen=True, kw_only=True):
    """The rig file's table for a hand from an MJCF model."""

    limb: ClassVar[str] = "hand"
    fingertips: Fingertips | None = None
    """If left out, the hand is refused with a proposal."""


def load_hand(settings: MjcfHand, folder: Path, visual: bool = False) -> HandModel:
    """The hand of a rig file, palm down. With `visual`, it keeps its visual meshes."""
    path = settings.path(folder)
    spec, model = read_model(path, visual)
    if settings.fingertips is None:
        refusal = str(proposal(model, path.name))
        if not settings.stiffness and lack_of_servos(model):
            refusal += f" and, since it lacks position servos: {STIFFNESS_LINES['hand']}"
        raise InputError(refusal)
    named = {
        f: body
        for f, body in msgspec.structs.asdict(settings.fingertips).items()
        if body is not None
    }
    for finger, body in named.items():
        require(f"{finger} fingertip", body, spec.bodies[1:])
    chains = [lineage(model, model.body(body).id) for body in named.values()]
    if len({chain[0] for chain in chains}) > 1:
        raise InputError(f"{path}: the fingertips are under several root bodies; name one hand's")
    for (one, a), (other, b) in itertools.permutations(zip(named, chains, strict=True), 2):
        if a[-1] in b:
            raise InputError(f"{path}: {named[one]} also carries the {other} tip; name {one}'s own")
    cut_limb(spec, model, chains[0][0], settings, visual)
    place(spec, spec.worldbody.bodies[0], (0, 0, 0), (1, 0, 0, 0))
    tips = {finger: Fingertip(body, (0.0, 0.0, 0.0), 0.0) for finger, body in named.items()}
    posture = settings.posture
    hand = HandModel(name=identity(spec), spec=spec, tips=tips, posture=posture, held=(*posture,))
    anatomy = Anatomy(hand)
    if left := anatomy.turn_palm_down():
        tips = tips | {"index": tips["ring"], "ring": tips["index"]}
    return replace(hand, tips=tips, left=left, coupling=anatomy.fingers.coupling)


def hovering(hand: HandModel) -> HandModel:
    """A loaded hand with its fingers bent as over keys, and its tips measured so."""
    anatomy = Anatomy(hand)
    posture = anatomy.curled(HOVER_CURL, HOVER_KNUCKLE) | hand.posture
    anatomy.move(posture)
    return replace(hand, tips={f: anatomy.tip(f) for f in hand.tips}, posture=posture)


def gripping(hand: HandModel) -> HandModel:
    """A loaded hand with its fingers bent round a ball, and its thumb facing them."""
    tip_radii(hand, ["thumb"])
    anatomy, given = Anatomy(hand), hand.posture
    joints, grip = anatomy.fingers.joints, anatomy.curled(GRIP_CURL, GRIP_KNUCKLE)
    pose = named_pose(joints, grip)
    pose = np.where(anatomy.fingers.own_servos("thumb"), (joints.lower + joints.upper) / 2, pose)
    for _ in range(2):
        anatomy.move(dict(zip(joints.names, pose.tolist(), strict=True)))
        hand = replace(hand, tips={finger: anatomy.tip(finger) for finger in hand.tips})
        fingers = Fingers(hand)
        facing = fingers.tips(pose, ["middle"])[0] - (THUMB_BEHIND, 0, 0)
        pose = fingers.reach(pose, {"thumb": facing})
    grip = dict(zip(joints.names, pose.tolist(), strict=True)) | given
    return replace(hand, grip=grip, spacing=anatomy.spacing(hand.tips))


class Anatomy:
    """Measurements of a hand, which starts with its servos at 0."""

    def __init__(self, hand: HandModel) -> None:
        self._hand = hand
        self.fingers = Fingers(hand)
        self._model = model = self.fingers.model
        self._data = mujoco.MjData(model)
        self._bodies = {finger: model.body(tip.body).id for finger, tip in hand.tips.items()}
        chains = {finger: set(lineage(model, body)) for finger, body in self._bodies.items()}
        self._hinges = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
        self._joints = {}
        for finger, chain in chains.items():
            own = chain.difference(*(c for other, c in chains.items() if other != finger))
            self._joints[finger] = np.flatnonzero(np.isin(model.jnt_bodyid, list(own)))
            if not len(self._joints[finger]):
                raise InputError(f"{hand.name}: no joint moves the {finger} tip alone; check it")
        self.move({})

    def move(self, angles: dict[str, float]) -> None:
        joints = self.fingers.joints
        neutral = dict(zip(joints.names, self.fingers.coupling.neutral, strict=True))
        self._data.qpos = self.fingers.qpos(named_pose(joints, neutral | angles))
        mujoco.mj_kinematics(self._model, self._data)

    def turn_palm_down(self) -> bool:
        """Move the root from the origin, and say whether this is a left hand.

        The palm faces the way that the fingers bend furthest.
        """
        model, data = self._model, self._data
        knuckles = np.array([data.xanchor[self._joints[finger][0]] for finger in FINGERS])
        ends = np.array([data.geom_xpos[self._geoms(finger)].mean(axis=0) for finger in FINGERS])
        forward = _unit((ends - knuckles).mean(axis=0))
        up = _unit(np.cross(forward, knuckles[0] - knuckles[2]))
        joints = self._joints["middle"]
        swung = np.cross(data.xaxis[joints], ends[1] - data.xanchor[joints])
        sweep = np.where(self._hinges[joints, None], swung, data.xaxis[joints]) @ up
        if left := bool(sweep @ (model.jnt_range[joints].mean(axis=1) - data.qpos[joints]) > 1e-6):
            up = -up
        turn = np.array([forward, np.cross(up, forward), up])
        quaternion, spec = np.empty(4), self._hand.spec
        mujoco.mju_mat2Quat(quaternion, turn.ravel())
        position = -turn @ (knuckles[1] - PALM_BEHIND_KNUCKLE * forward)
        place(spec, spec.worldbody.bodies[0], position, quaternion)
        return left

    def curled(self, curl: float, knuckle_share: float) -> dict[str, float]:
        """The servos' angles that bend the three playing fingers down by `curl` rad."""
        coupling, servos = self.fingers.coupling, self.fingers.joints
        wanted = coupling.qpos(pose := coupling.neutral)
        for finger in FINGERS:
            joints = self._joints[finger]
            bends = joints[(abs(self._data.xaxis[joints, 1]) > 0.7) & self._hinges[joints]]
            shares = np.full(len(bends), (1 - knuckle_share) / max(len(bends) - 1, 1))
            shares[:1] = knuckle_share
            wanted[bends] += np.sign(self._data.xaxis[bends, 1]) * shares * curl
        for _ in range(4):
            qpos, slopes = coupling.linearised(pose)
            step = np.linalg.lstsq(slopes, wanted - qpos)[0]
            pose = np.clip(pose + step, servos.lower, servos.upper)
        return dict(zip(servos.names, pose.round(6).tolist(), strict=True))

    def tip(self, finger: str) -> Fingertip:
        """The sphere that best fits the part of the tip that now faces down."""
        grid = np.array(list(itertools.product(np.linspace(-1, 1, 13), repeat=2)))
        ways = np.column_stack([grid, -np.ones(len(grid))])
        ways /= np.linalg.norm(ways, axis=1, keepdims=True)
        ways = ways[-ways[:, 2] > PAD_WITHIN]
        reach = self._reach(finger, ways)
        fit = np.linalg.lstsq(np.column_stack([ways, np.ones(len(ways))]), reach)[0]
        body = self._data.body(self._bodies[finger])
        x, y, z = np.round((fit[:3] - body.xpos) @ body.xmat.reshape(3, 3), 5).tolist()
        return Fingertip(body.name, (x, y, z), round(float(fit[3]), 5))

    def spacing(self, tips: dict[str, Fingertip]) -> float:
        """How far apart the centres of neighbouring tips must be for their links to clear."""
        sides, widths = np.array([[0.0, 1, 0], [0, -1, 0]]), []
        for finger in FINGERS:
            body = self._data.body(self._bodies[finger])
            centre = body.xpos + body.xmat.reshape(3, 3) @ tips[finger].centre
            reach = self._reach(finger, sides)
            widths.append(reach - sides @ centre)
        return round(float(max(a[1] + b[0] for a, b in itertools.pairwise(widths))) + CLEAR, 4)

    def _geoms(self, finger: str) -> list[int]:
        model, tip = self._model, self._bodies[finger]
        found = solid_geoms(model, tip)
        if not found:
            name = model.body(tip).name
            raise InputError(f"{name} has no geom that collides; name the {finger}'s last link")
        return found

    def _reach(self, finger: str, ways: Vector) -> Vector:
        """How far a tip's surface lies along each of some unit vectors."""
        points = furthest(self._model, self._data, self._geoms(finger), ways)
        return np.asarray((points * ways).sum(axis=1))


def _unit(vector: Vector) -> Vector:
    return vector / max(float(np.linalg.norm(vector)), 1e-12)
