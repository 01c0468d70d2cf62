"""The `mujoco` driver: the built-in hands, on a stand over keys or on an arm."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from xebench.errors import InputError
from xebench.rig.devices import Bench, Device, Driver
from xebench.tasks import pick_place
from xebench_adapters.sim.devices import SAMPLE_HZ, key_devices, start_world
from xebench_adapters.sim.hand import SHAPES, HandShape, build_hand
from xebench_adapters.sim.keys import keyboard_for
from xebench_adapters.sim.mujoco_physics import MujocoPhysics
from xebench_adapters.sim.robot import HandModel
from xebench_adapters.sim.scene import key_scene

SampleRate = Annotated[float, Meta(ge=10, le=1000)]


class MujocoDriver(Driver, frozen=True):
    hand: Literal["slim", "broad", "soft"] | HandShape = "slim"
    sample_hz: SampleRate = SAMPLE_HZ
    """The rate of joint states and touch."""

    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        if bench.task == pick_place.TASK.id:
            raise InputError(f"{bench.task} needs an arm; use --rig sim-arm")
        shape = SHAPES[self.hand] if isinstance(self.hand, str) else self.hand
        return on_stand(bench, build_hand(shape), self.sample_hz)


def on_stand(bench: Bench, hand: HandModel, sample_hz: float = SAMPLE_HZ) -> list[Device]:
    """Any hand over the task's keyboard, in MuJoCo."""
    keyboard = keyboard_for(bench.task)
    scene = key_scene(hand, keyboard)
    world = start_world(bench, MujocoPhysics(scene))
    return key_devices(world, scene.limbs["hand"], scene.fingers, keyboard, sample_hz)
