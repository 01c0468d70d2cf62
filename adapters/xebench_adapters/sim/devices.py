"""A rig's devices on top of any physics engine."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from xebench.body import SECOND
from xebench.errors import DeviceFault
from xebench.models import Event
from xebench.rig.devices import Actuator, Bench, Device, DeviceInfo, Joints, Role, Vector
from xebench.rig.fingertips import HandKinematics
from xebench.rig.poses import Poses
from xebench.topics import KEY_PLACEMENT, SCENE_GEOMETRY, SCENE_POSES, TACTILE, state_topic
from xebench.tray.images import colour_event, colour_topic
from xebench_adapters.sim.keys import Keyboard, KeyDetector, Travel
from xebench_adapters.sim.physics import SCENE_SET, Camera, Physics
from xebench_adapters.sim.simulation import Simulation

SCENE_PERIOD_NS = 40_000_000
"""The scene is sampled along with the joints, so that it adds no stop to the stepping."""
SAMPLE_HZ = 200.0


@dataclass(frozen=True, kw_only=True)
class Limb:
    """A hand or an arm, as the rig sees it."""

    model: str
    joints: Joints
    poses: Poses
    delay_s: float = 0.0
    """From a command until the servos have it."""
    kinematics: HandKinematics | None = None
    """A hand's, for the `fingertips` action."""


class Sensor(Device):
    """The base of a simulated device, which keeps its events until they are read."""

    unlisted_topics: tuple[str, ...] = ()
    """What it also samples, besides the topics of its `info`."""

    def __init__(
        self,
        world: Simulation,
        role: Role,
        model: str,
        topics: tuple[str, ...],
        hz: float | None = None,
    ) -> None:
        self.world = world
        self.events: list[Event] = []
        self._delayed: deque[Event] = deque()
        self._noise: np.random.Generator | None = None
        # The tray is scored from a camera's samples, so none of those can be left out.
        own = () if role == "camera" else topics + self.unlisted_topics
        self.info = DeviceInfo(
            role=role,
            manufacturer="xebench",
            model=model,
            origin="sim",
            topics=topics,
            rate_hz=world.every(hz, self.sample, own) if hz else None,
        )

    def sample(self, now_ns: int) -> None:
        raise NotImplementedError

    def prepare(self, trial: dict[str, Any]) -> None:
        self.events = []
        self._delayed.clear()
        self._noise = None

    def report(self, topic: str, now_ns: int, data: dict[str, Any]) -> None:
        """Keep a sample. Like a real sensor's, it is stamped when it arrives, after any delay."""
        if delay_s := self.world.drawn.sensor_delay:
            self._delayed.append(Event(topic, now_ns + round(delay_s * SECOND), data))
        else:
            self.events.append(Event(topic, now_ns, data))

    def noise(self, deviation: float, count: int) -> Vector:
        """Gaussian noise, from a stream that belongs to this device and the trial's seed."""
        if self._noise is None:
            self._noise = np.random.default_rng([self.world.seed or 0, *self.info.role.encode()])
        return self._noise.normal(0, deviation, count)

    def read(self) -> list[Event]:
        while self._delayed and self._delayed[0].timestamp_ns <= self.world.stepped_ns:
            self.events.append(self._delayed.popleft())
        events, self.events = self.events, []
        if self.world.fault and not events:
            raise self.world.fault
        return events


class Servos(Sensor, Actuator):
    """A simulated hand's or arm's position servos, in rad."""

    def __init__(self, world: Simulation, role: Role, limb: Limb, hz: float) -> None:
        super().__init__(world, role, limb.model, (state_topic(role),), hz)
        self.joints = limb.joints
        self._poses = limb.poses
        self._delay_ns = round(limb.delay_s * SECOND)

    def poses(self) -> Poses:
        return self._poses

    def sample(self, now_ns: int) -> None:
        position, velocity, effort = self.world.physics.joint_state(self.info.role)
        if deviation := self.world.drawn.joint_noise:
            position += self.noise(deviation, len(position))
        data = {"position": position, "velocity": velocity, "effort": effort}
        self.report(self.info.topics[0], now_ns, data)

    def position(self) -> Vector:
        if fault := self.world.fault:
            raise DeviceFault(fault.reason, str(fault))
        return self.world.physics.joint_state(self.info.role)[0]

    def enable(self) -> None:
        self.world.hold(self.info.role)

    def command(self, targets: Vector) -> None:
        self.world.send(self.info.role, targets, self._delay_ns)

    def stop(self) -> None:
        self.world.hold(self.info.role)


class Hand(Servos):
    """The simulated hand.

    Every simulated rig has one, so it is the device that opens, resets and shows the world.
    """

    unlisted_topics = (SCENE_GEOMETRY, SCENE_POSES)

    def __init__(self, world: Simulation, limb: Limb, hz: float) -> None:
        super().__init__(world, "hand", limb, hz)
        self.kinematics = limb.kinematics
        self._scene_due_ns = 0
        """0 while the geometry is due too."""

    def connect(self) -> None:
        self.world.physics.shapes()  # Hulls take a while, which a running clock must not see.
        self.world.open()

    def prepare(self, trial: dict[str, Any]) -> None:
        super().prepare(trial)
        self.world.reset(trial)
        self._scene_due_ns = 0

    def zero(self) -> None:
        self._scene_due_ns = 0  # A trial's recording starts here.

    def sample(self, now_ns: int) -> None:
        super().sample(now_ns)
        if now_ns >= self._scene_due_ns and self.world.heeds(SCENE_POSES):
            self._show(now_ns)

    def health(self) -> dict[str, Any]:
        world = self.world
        figures: dict[str, Any] = {
            "placement_m": world.placement.offset,
            "placement_yaw": world.placement.yaw,
        }
        if world.bench.ranges:
            figures["drawn"] = msgspec.to_builtins(world.drawn)
        return figures if world.paused else figures | {"behind_wall_s": world.behind_ns / SECOND}

    def close(self) -> None:
        self.world.close()

    def _show(self, now_ns: int) -> None:
        physics = self.world.physics
        if poses := physics.body_poses():
            if not self._scene_due_ns:
                self.events.append(Event(SCENE_GEOMETRY, now_ns, {"shapes": physics.shapes()}))
            self.events.append(Event(SCENE_POSES, now_ns, {"poses": poses}))
        self._scene_due_ns = now_ns + SCENE_PERIOD_NS


class Touch(Sensor):
    """Simulated touch sensors, which report each fingertip's contact force in N."""

    def __init__(self, world: Simulation, fingers: Sequence[str], hz: float) -> None:
        super().__init__(world, "touch", "simulated fingertips", (TACTILE,), hz)
        self.fingers = fingers

    def sample(self, now_ns: int) -> None:
        forces = self.world.physics.touch()
        if deviation := self.world.drawn.touch_noise:
            forces = np.maximum(forces + self.noise(deviation, len(forces)), 0).tolist()
        for finger, force in zip(self.fingers, forces, strict=True):
            self.report(TACTILE, now_ns, {"finger": finger, "force_n": force})


class ColourCamera(Sensor):
    """A simulated colour camera, which sends raw RGB."""

    def __init__(self, world: Simulation, name: str) -> None:
        self._name, self._lens = name, world.bench.cameras
        model = f"simulated {name} camera {self._lens.width}x{self._lens.height}"
        super().__init__(world, "camera", model, (colour_topic(name),), self._lens.hz)
        self._camera: Camera | None = None

    def connect(self) -> None:
        if not self.world.cameras_wait:
            self._open()

    def prepare(self, trial: dict[str, Any]) -> None:
        super().prepare(trial)
        if self._camera is None:
            self._open()

    def _open(self) -> None:
        self._camera = self.world.physics.camera(self._name, self._lens.width, self._lens.height)

    def sample(self, now_ns: int) -> None:
        if camera := self._camera:
            image = colour_event(self._name, now_ns, camera.render(self.world.drawn.lighting))
            self.report(image.topic, now_ns, image.data | {"intrinsics": camera.intrinsics})

    def close(self) -> None:
        camera, self._camera = self._camera, None
        if camera:
            camera.close()


class Keys(Sensor):
    """A simulated keyboard or piano, whose events are stamped on the simulation's clock."""

    def __init__(self, world: Simulation, keyboard: Keyboard) -> None:
        model = "simulated piano" if keyboard.role == "midi" else "simulated keyboard"
        super().__init__(world, keyboard.role, model, (keyboard.topic,))
        self._keyboard = keyboard
        self._detector = KeyDetector(keyboard)
        world.on_travel = self._detect

    def prepare(self, trial: dict[str, Any]) -> None:
        super().prepare(trial)
        self._detector = KeyDetector(self._keyboard)

    def zero(self) -> None:
        """Record how far each key truly is from its nominal place, in m."""
        placement = self.world.placement
        moved = {str(key.name): placement.moves(key.top) for key in self._keyboard.keys}
        self.events.append(Event(KEY_PLACEMENT, self.world.stepped_ns, {"moved": moved}))

    def unready(self) -> str | None:
        return next((f"{key} is held down" for key in self._detector.held), None)

    def _detect(self, travel: Travel, first_ns: int, step_ns: int) -> None:
        self.events += self._detector.feed(travel, first_ns, step_ns)


def start_simulation(bench: Bench, physics: Physics, scene_set: str = SCENE_SET) -> Simulation:
    """Give the bench a simulation's clock."""
    world = bench.clock = Simulation(physics, bench)
    bench.scene_set, bench.staged = scene_set, bool(physics.cameras)
    return world


def colour_cameras(world: Simulation) -> list[Device]:
    """Those that the run asks for, and no others, since rendering costs more than the physics."""
    names, wanted = world.physics.cameras, world.bench.rendered
    return [ColourCamera(world, name) for name in names if colour_topic(name).startswith(wanted)]


def key_devices(
    world: Simulation, hand: Limb, fingers: Sequence[str], keyboard: Keyboard, hz: float = SAMPLE_HZ
) -> list[Device]:
    """The devices of a hand on a stand over a keyboard."""
    return [
        Hand(world, hand, hz),
        Keys(world, keyboard),
        Touch(world, fingers, hz),
        *colour_cameras(world),
    ]
