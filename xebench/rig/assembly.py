"""The devices of a rig file, connected and released together."""

import hashlib
import socket
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import Any

from typing_extensions import Self

from xebench.body import SECOND, Clock, Operator, Origin, WallClock
from xebench.errors import DeviceFault, InputError, SafetyStop, describe
from xebench.models import Event
from xebench.recording.clocks import DeviceClocks
from xebench.recording.codecs import COMPRESSED_IMAGE
from xebench.rig.abilities import abilities_of
from xebench.rig.building import build_devices
from xebench.rig.collector import collect_if_due, deferring_full_collections
from xebench.rig.devices import Bench, Device, Driver, Role
from xebench.rig.file import find_rig, load_driver, read_rig, records_stem
from xebench.rig.gate import Gate
from xebench.rig.hand_model import load_hand_model
from xebench.rig.poses import Poses, load_poses
from xebench.rig.staging import Staging
from xebench.rig.trajectory import TrajectoryFollower
from xebench.sensors import SENSORS
from xebench.stopping.switch import BY_SILENCE
from xebench.tasks import Task, find_task

_LEAST_REAL_FIRST: tuple[Origin, ...] = ("mock", "sim", "emulated", "real")
_OPERATORS_ROLES = ("operator", "tracker")
"""The devices that only teleoperation needs."""
_STALL_S = 0.4
"""After the loop was silent for this long, a device that seems stale is not to blame."""


class Assembly:
    """The devices of a rig file, built for one task and read, commanded and stopped together.

    Building one checks the whole file and touches no hardware; entering it connects.
    """

    def __init__(
        self,
        reference: str,
        task: Task | str,
        *,
        emulate: bool = False,
        realtime: bool = False,
        operator: Operator | None = None,
        staging: Staging | None = None,
    ) -> None:
        self.path = find_rig(reference)
        self.file = read_rig(self.path)
        task = find_task(task) if isinstance(task, str) else task
        records = records_stem(self.path, self.file, emulate)
        self.period_ns = round(SECOND / self.file.control_hz)
        staging = staging or Staging()
        drivers = {
            name: load_driver(table, f"{self.path}: devices.{name}")
            for name, table in self.file.devices.items()
        }
        # A simulator cannot pause beside a device that keeps to the wall's clock.
        for in_real_time in (realtime, True):
            self.bench = Bench(
                task.id,
                self.path.parent,
                records,
                self.period_ns,
                emulate,
                in_real_time,
                operator or Operator(),
                layout=self.file.layout_for(task),
                has_objects=bool(task.objects),
            )
            staging.ask(self.bench, self.file)
            self.devices: dict[str, Device] = {}
            for name, driver in drivers.items():
                self._build(name, self.file.devices[name], driver)
            if not self._keeps_two_clocks():
                break
        staging.confirm(self.bench, self.path.stem)
        self.hand_model = load_hand_model(self.file, self.with_role("hand"), self.path)
        self.clock: Clock = self.bench.clock or WallClock(self.period_ns // 2)
        self.followers: dict[str, TrajectoryFollower] = {}
        """By role, once connected."""
        self._watchers: list[Any] = []
        self._sources: dict[str, Device] = {}
        self.device_clocks = DeviceClocks({})
        self._fault: Exception | None = None
        self._held = ExitStack()
        self._switch = self.bench.operator.switch
        self._gates: list[Gate] = []
        self._connected: list[Device] = []

    def _keeps_two_clocks(self) -> bool:
        infos = [d.info for d in self.devices.values() if d.info.role not in _OPERATORS_ROLES]
        simulated = {info.origin in ("sim", "mock") for info in infos}
        return self.bench.clock is not None and not self.bench.realtime and len(simulated) == 2

    def choose_controller(self, driver: str | None) -> None:
        """Before connecting: use this driver, else the file's operator, else page or terminal."""
        if driver or not self.with_role("operator"):
            self._drop("operator")
            table = {"driver": driver or ("page" if self.bench.operator.has_page else "terminal")}
            self._build("operator", table, load_driver(table, "--operator"))
        if not self.with_role("operator"):
            raise InputError(f"--operator {driver} is no device to teleoperate with; try terminal")
        if not any(getattr(d, "follows_tracker", False) for d in self.with_role("operator")):
            self._drop("tracker")
        elif len(self.with_role("tracker")) != 1:
            raise InputError(f'{self.path} needs one tracker to follow, such as driver = "vive"')

    def drop_controllers(self) -> None:
        """Before connecting: a run that nobody drives does not need them plugged in."""
        self._drop(*_OPERATORS_ROLES)

    def _drop(self, *roles: Role) -> None:
        self.devices = {n: d for n, d in self.devices.items() if d.info.role not in roles}

    def _build(self, name: str, table: dict[str, Any], driver: Driver) -> None:
        built = build_devices(table, driver, name, self.bench)
        for device in built:
            self._add(name if len(built) == 1 else f"{name}.{device.info.role}", device)

    def _add(self, name: str, device: Device) -> None:
        info = device.info
        if self.bench.emulate and info.origin == "real" and info.role not in _OPERATORS_ROLES:
            raise InputError(f"{self.path}: {name} has no emulator; remove it to use --emulate")
        if info.role in ("hand", "arm") and self.with_role(info.role):
            raise InputError(f"{self.path}: {name} is a second {info.role}; a rig has one")
        self.devices[f"{name}{len(self.devices)}" if name in self.devices else name] = device

    def with_role(self, role: Role) -> list[Device]:
        return [device for device in self.devices.values() if device.info.role == role]

    @property
    def origin(self) -> Origin:
        """That of the least real device, operators' devices aside."""
        found = {
            d.info.origin for d in self.devices.values() if d.info.role not in _OPERATORS_ROLES
        }
        return next((origin for origin in _LEAST_REAL_FIRST if origin in found), "mock")

    @property
    def has_motors(self) -> bool:
        """Whether a hand or an arm goes on by itself, as a simulated one does not."""
        return any(
            device.info.origin in ("real", "emulated") and abilities_of(device).actuator
            for device in self.devices.values()
        )

    @property
    def actuators(self) -> dict[str, str]:
        """What taught poses belong to: the identities of the hand and arm, by role."""
        infos = {role: follower.gate.actuator.info for role, follower in self.followers.items()}
        return {
            role: info.identity + (f" (joint map {info.joint_map})" if info.joint_map else "")
            for role, info in infos.items()
        }

    @property
    def joint_names(self) -> dict[str, list[str]]:
        """By role, in the order of a pose's angles."""
        return {role: list(f.gate.actuator.joints.names) for role, f in self.followers.items()}

    def taught_poses(self) -> Poses:
        """Those in the rig's record. InputError if they belong to another body or other joints."""
        return load_poses(self.bench.record("poses"), self.actuators, self.joint_names)

    @property
    def hardware(self) -> dict[str, Any]:
        """Device identities, as a session file's `hardware`."""
        keys: dict[Role, str | None] = {"hand": "hand_model_serial", "arm": "arm_model_serial"}
        keys |= {sensor.role: sensor.hardware_key for sensor in SENSORS}
        found: dict[str, list[str]] = {}
        for role, key in keys.items():
            if key and (devices := self.with_role(role)):
                found.setdefault(key, []).extend(device.info.identity for device in devices)
        return {
            k: names if k.endswith("_serials") else ", ".join(names) for k, names in found.items()
        }

    def connect(self, failed: Callable[[str, Exception], None] | None = None) -> None:
        """With `failed`, a device that does not connect is handed to it, and the rest go on."""
        able = {name: abilities_of(device) for name, device in self.devices.items()}
        self._watchers = [each.watcher for each in able.values() if each.watcher]
        self._sources = {n: d for n, d in self.devices.items() if not able[n].watcher}
        try:
            for each in able.values():
                if each.actuator and each.actuator.info.origin == "real":
                    self._lock(each.actuator.info.identity)
            if self.has_motors:
                self._held.enter_context(deferring_full_collections())
                if self.with_role("camera"):
                    COMPRESSED_IMAGE.schema()  # or the recorder would load a library after t0
                lines = [each.stop_line.stop_line for each in able.values() if each.stop_line]
                self._held.enter_context(self._switch.guarding(self._cut_off, lines))
            for name, device in self.devices.items():
                try:
                    self._connect(device)
                except Exception as error:
                    if failed is None:
                        raise
                    failed(name, error)
        except BaseException:
            self.close()
            raise
        self.device_clocks = DeviceClocks({name: d.info for name, d in self.devices.items()})
        self.bench.operator.glance = self._glance

    def _glance(self) -> list[Event]:
        """What cameras and touch sensors have seen. A fault is left for the next `prepare`."""
        events = []
        for device in self._connected:
            if device.info.role in ("camera", "touch"):
                with suppress(DeviceFault):
                    events += device.read()
        return events

    def _connect(self, device: Device) -> None:
        self._connected.append(device)
        device.connect()
        if actuator := abilities_of(device).actuator:
            gate = Gate(actuator, self.file.limits, self.period_ns)
            self.followers[gate.role] = TrajectoryFollower(gate, self.period_ns)
            self._gates = sorted([*self._gates, gate], key=_stop_order)

    def _cut_off(self) -> None:
        """The stop switch's call. The loop stops them again, and reports what fails then."""
        self._each(gate.stop for gate in self._gates)

    def computed_poses(self) -> Poses:
        """The poses of simulated and emulated actuators. A real one has only what is taught."""
        poses = Poses()
        for follower in self.followers.values():
            actuator = follower.gate.actuator
            if (posed := abilities_of(actuator).posed) and actuator.info.origin != "real":
                poses = poses.updated(posed.poses())
        return poses

    def __enter__(self) -> Self:
        self.connect()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _lock(self, identity: str) -> None:
        # A name in Linux's abstract socket space is shared by all users and dies with the process.
        lock = self._held.enter_context(socket.socket(socket.AF_UNIX))
        try:
            lock.bind(b"\0xebench-" + hashlib.sha256(identity.encode()).hexdigest().encode())
        except OSError:
            raise InputError(f"another xebench is using {identity}; let it finish") from None

    def prepare(self, trial: dict[str, Any]) -> None:
        """Reopen lost devices or lay out the scene, and forget what happened in between."""
        self._switch.rest()
        if self.has_motors:
            collect_if_due()
        self._fault = None
        for device in self.devices.values():
            device.prepare(trial)

    def read(self) -> list[Event]:
        """Every device's new events. A fault stops the body at once, and is raised by the first
        call that has no earlier evidence left to hand over."""
        self.check()
        stalled = self._switch.silent_s > _STALL_S
        for gate in self._gates:
            if gate.is_open:
                self._switch.beat()
                break
        events: list[Event] = []
        try:
            for name, source in self._sources.items():
                if found := source.read():
                    events += self.device_clocks.feed(name, found)
            for watcher in self._watchers:
                watcher.watch(events)
                events += watcher.read()
        except (DeviceFault, SafetyStop) as fault:
            unheard = stalled and isinstance(fault, DeviceFault) and fault.reason.endswith("_stale")
            self._fault = SafetyStop(BY_SILENCE) if unheard else fault
            self._each(self._stops())
            for name, source in self._sources.items():
                events += self._drain(name, source)
        return events

    def advance(self) -> list[Event]:
        """Send the commands that are due, and return them as events."""
        events = []
        for follower in self.followers.values():
            if follower.moving:
                events += follower.advance(self.clock.now_ns())
        return events

    def _drain(self, name: str, source: Device) -> list[Event]:
        events = []
        try:
            with suppress(DeviceFault):
                for _ in range(2):  # a device raises its fault only once its events are read
                    events += self.device_clocks.feed(name, source.read())
        except SafetyStop as stop:
            self._fault = stop  # another device's fault must not excuse it from confirmation
        return events

    def check(self) -> None:
        """Raise the fault that stopped the body, once."""
        if fault := self._fault:
            self._fault = None
            raise fault

    def stop(self) -> None:
        """Put every actuator in its safe state, then name any that failed."""
        self._raise("stop_failed", self._each(self._stops()))

    def close(self) -> None:
        self.bench.operator.glance = None
        with self._held:
            failures = self._each(self._stops())
            self.followers = {}
            connected, self._connected = self._connected, []
            failures += self._each(device.close for device in reversed(connected))
            self._gates = []
        self._raise("close_failed", failures)

    def _stops(self) -> list[Callable[[], None]]:
        self._switch.rest()
        for follower in self.followers.values():
            follower.hold()
        return [
            self.followers[role].gate.stop for role in ("arm", "hand") if role in self.followers
        ]

    @staticmethod
    def _each(steps: Iterable[Callable[[], None]]) -> list[str]:
        failures = []
        for step in steps:
            try:
                step()
            except Exception as error:
                failures.append(describe(error))
        return failures

    @staticmethod
    def _raise(reason: str, failures: list[str]) -> None:
        if failures:
            raise DeviceFault(reason, "; ".join(failures))


def _stop_order(gate: Gate) -> tuple[bool, bool]:
    """The arm comes first, unless the monitor has already stopped it by its stop line."""
    return abilities_of(gate.actuator).stop_line is not None, gate.role != "arm"
