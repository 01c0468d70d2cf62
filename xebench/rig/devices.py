"""What a rig asks of a driver.

Drivers only move bytes and convert units. Motions, limits and scoring are the rig's. Every call
but `stop` comes from one thread, and only `connect`, `prepare`, `enable`, `zero` and `close` may
take longer than a control period.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast, runtime_checkable

import msgspec
import numpy as np
from numpy.typing import NDArray

from xebench.body import Clock, Operator, Origin
from xebench.models import Action, Event, Observation
from xebench.results.fit import Fit
from xebench.results.tracker_calibration import TrackerCalibration
from xebench.rig.poses import Poses
from xebench.scenes import Cameras, Range
from xebench.tasks import BUILT_IN
from xebench.tasks.layout import Layout

T = TypeVar("T")
Vector = NDArray[np.float64]
Role = str
"""What a device is: "hand", "arm", "operator", or a role in `xebench.sensors.SENSORS`."""


def required(method: T) -> T:
    """Mark a method that a subclass must write. A driver that only inherits it is refused."""
    method.is_required = True  # type: ignore[attr-defined]
    return method


class Ticks(msgspec.Struct, frozen=True):
    """A device's own counter, which its events carry untouched as the integer field `ticks`."""

    hz: float
    modulus: int | None = None


class DeviceInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What a device says of itself. It is recorded with every run."""

    role: Role
    manufacturer: str
    model: str
    serial: str = ""
    """A stable identity, never a port name. `connect` may fill it in."""
    origin: Origin = "real"
    topics: tuple[str, ...] = ()
    rate_hz: float | None = None
    """The rate that it should deliver; None if it speaks only when something happens."""
    ticks: Ticks | None = None
    emulated_with: str | msgspec.UnsetType = msgspec.UNSET
    """Which emulation ran, for a device that has several."""
    joint_map: str | msgspec.UnsetType = msgspec.UNSET
    """A digest of the rig file's keys that give its angles their meaning, such as zeros and signs.
    Poses that were taught under another are refused."""

    @property
    def identity(self) -> str:
        return f"{self.model} {self.serial}".strip()


@dataclass(frozen=True)
class Joints:
    """Joint names, ranges in rad and top speeds in rad/s."""

    names: tuple[str, ...]
    lower: Vector
    upper: Vector
    max_speed: Vector


class Device(Protocol):
    """Anything that yields events. Subclass it to inherit the steps that need do nothing."""

    info: DeviceInfo

    def connect(self) -> None:
        """Open the device without moving it. Raises DeviceFault with the cause and the fix."""
        return

    def prepare(self, trial: dict[str, Any]) -> None:
        """Before each trial: reopen the device if it was lost, or lay out the simulated scene.

        `trial` is the trial's metadata, with `seed` and, where the task has objects, `object_id`.
        """
        return

    def unready(self) -> str | None:
        """Why a trial cannot start yet, such as "LEFT is held down"."""
        return None

    def zero(self) -> None:
        """Just before t0, with the body at home: take baselines and clear counters."""
        return

    @required
    def read(self) -> list[Event]:
        """The events since the last call. Raises DeviceFault or SafetyStop once none are left."""

    def health(self) -> dict[str, Any]:
        """Figures since `zero`, such as `retries` and `round_trip_ms`, kept with each trial."""
        return {}

    def close(self) -> None:
        """Release the device. Safe to call twice, and after a failed `connect`."""
        return


@runtime_checkable
class Actuator(Device, Protocol):
    """A hand or an arm. It reports `position` in rad on `/hand/state` or `/arm/state`."""

    joints: Joints

    @required
    def position(self) -> Vector:
        """The latest valid measurement. Raises DeviceFault rather than give a stale one."""

    @required
    def enable(self) -> None:
        """Leave the safe state and hold the measured position. Called before each trial."""

    @required
    def command(self, targets: Vector) -> None:
        """Set the position targets, which have passed the gate."""

    @required
    def stop(self) -> None:
        """Enter the safe state. Tries every motor, then raises DeviceFault naming any failures.

        It may come from another thread at any moment, and wins over an `enable` under way.
        """


@runtime_checkable
class Arm(Actuator, Protocol):
    """An arm that knows its kinematics, and so can move its palm in a straight line.

    Poses are in the base frame: a position in m, and a rotation vector in rad that is zero
    with the palm down and the fingers along +x.
    """

    @required
    def palm(self, joints: Vector) -> tuple[Vector, Vector]:
        """The palm's position and rotation at these joint angles."""

    @required
    def path(self, joints: Vector, position: Vector, rotation: Vector) -> list[Vector]:
        """Waypoints that take the palm in a straight line. ValueError if it is out of reach."""


@runtime_checkable
class HasStopLine(Protocol):
    """An actuator in a driver process, which can be stopped without this process's help."""

    @property
    def stop_line(self) -> int:
        """The writing end of a pipe. Any byte on it stops the actuator until the next `enable`."""


@runtime_checkable
class BrakelessArm(Actuator, Protocol):
    """An arm with no brakes, whose driver process outlives xebench rather than let it fall.

    Its `close` may return with the arm still held, and is then called again later.
    """

    port: str
    """What only one process may drive, such as "can0". The next command finds the process by it."""

    @required
    def holding(self) -> bool:
        """Whether it would fall if this process ended."""

    @required
    def park(self) -> bool:
        """Lower it slowly to its rest, asking nobody. False if it was stopped or blocked."""


@runtime_checkable
class Mirrored(Protocol):
    """An object of `Bench.shared` whose copies in driver processes keep in step with it."""

    mirrors: list[Callable[[Any], None]]
    """It calls each of these with every change that starts in this process."""

    def apply(self, change: Any) -> None:
        """Make a change, without passing it on."""


@runtime_checkable
class Posed(Protocol):
    """A simulated or emulated actuator, whose poses are computed and need no teaching."""

    @required
    def poses(self) -> Poses:
        """The fields that belong to this actuator."""


@runtime_checkable
class Watcher(Protocol):
    """A device that works from other devices' events, as the tray scorer does."""

    @required
    def watch(self, events: Sequence[Event]) -> None:
        """See the others' new events, just before `read`."""


@runtime_checkable
class Controller(Device, Protocol):
    """What an operator drives the robot with. A text in `help` is shown before the first trial."""

    @required
    def action(self, observation: Observation) -> Action | None:
        """What the operator asks for now, or None once they have ended their turn."""


@dataclass
class Bench:
    """What the drivers of one rig share."""

    task: str
    """The task's id, for messages. What a driver needs to know of the task is in `layout`."""
    folder: Path
    """Relative paths in the rig file start here."""
    records: Path
    """The stem of this rig's calibration records; see `record`."""
    period_ns: int = 10_000_000
    """The control period."""
    emulate: bool = False
    realtime: bool = False
    operator: Operator = field(default_factory=Operator)
    clock: Clock | None = None
    """A simulator sets this while it builds its devices. Otherwise the wall clock is used."""
    scene_set: str | None = None
    """A simulator's name for its scenes. Results from different sets are never pooled."""
    fit: Fit | None = None
    """How well a simulated hand's computed mount and poses fit the fixture."""
    accepts: Callable[[Action], bool] = lambda action: True
    """Whether the rig would carry out an action now, so that an operator can be kept in reach."""
    layout: Layout | None = None
    """Where the task's things lie, shifted as the rig file says. None if the task does not say."""
    has_objects: bool = False
    """Whether the task's trials have an object to grasp."""
    ranges: dict[str, Range] = field(default_factory=dict)
    """How a simulator is to vary its scenes, by the settings of `xebench.scenes`."""
    cameras: Cameras = field(default_factory=Cameras)
    rendered: tuple[str, ...] = ()
    """A simulator renders the colour cameras whose topics start with one of these."""
    staged: bool = False
    """A simulator that heeds `ranges` and `rendered` sets this."""
    tracker_calibration: TrackerCalibration | None = None
    """The session file's, set before connecting. An emulated tracker gives its own."""
    _shared: dict[object, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.layout is None and (task := BUILT_IN.get(self.task)):
            self.layout, self.has_objects = task.layout, bool(task.objects)

    def record(self, kind: str) -> Path:
        """Where the calibration record of a kind, such as "poses", is kept."""
        return self.records.with_name(f"{self.records.name}.{kind}.json")

    def shared(self, create: Callable[[], T]) -> T:
        """The rig's one instance of a class, such as the world that its emulators act on."""
        if create not in self._shared:
            self._shared[create] = create()
        return cast(T, self._shared[create])


class Driver(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The entry point of a driver. Its fields are the keys of its table in the rig file."""

    @required
    def build(self, name: str, bench: Bench) -> Sequence[Device]:
        """Make the devices of `[devices.<name>]`, touching no hardware.

        With `bench.emulate`, they talk to emulators and have the origin "emulated".
        """
        raise NotImplementedError

    def own_process(self, bench: Bench) -> bool:
        """Whether to build and run the devices in a driver process, apart from the loop.

        Say so for motors, which are then stopped even if xebench is busy or killed, and for a
        library that runs a control loop, holds the interpreter lock or changes scheduling.
        `build` is then also called in xebench's process, for a copy that is never connected and
        gives `info`, `joints`, `palm`, `path` and `poses`.
        """
        return False
