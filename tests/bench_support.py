"""Drivers that make the mock body pass for real, lag, fail or be tapped by a person."""

from pathlib import Path

from msgspec.structs import replace

from xebench.body import WallClock
from xebench.errors import DeviceFault
from xebench.models import Event
from xebench.rig.devices import Device, DeviceInfo, Driver, Ticks
from xebench_adapters.mock import MockDriver


def rig_file(**tables):
    text = "".join(f"[devices.{name}]\n{keys}\n" for name, keys in tables.items())
    Path("bench.toml").write_text(f"{text}[limits]\nhand_speed = 20\n")
    return "bench.toml"


def calls():
    """What was asked of the hand, without repeats."""
    path = Path("calls.log")
    return path.read_text().split() if path.exists() else []


class Watched(MockDriver, frozen=True):
    """Logs the calls on its hand. Its waits take no time, unless it keeps to the wall."""

    origin: str = "real"
    by_the_wall: bool = False
    fault_after_commands: int | None = None

    def build(self, name, bench):
        bench.realtime = self.by_the_wall
        devices = super().build(name, bench)
        for device in devices:
            device.info = replace(device.info, origin=self.origin, serial=str(Path.cwd()))
        made = []

        def logged(method, call):
            def wrapper(*arguments):
                if made[-1:] != [method]:
                    with Path("calls.log").open("a") as log:
                        log.write(f"{method}\n")
                made.append(method)
                if method == "command" and made.count(method) == self.fault_after_commands:
                    raise DeviceFault("hand_lost", "the hand was unplugged")
                return call(*arguments)

            return wrapper

        hand = devices[0]
        hand.prepare = lambda trial: None
        for method in ("enable", "command", "stop", "close"):
            setattr(hand, method, logged(method, getattr(hand, method)))
        return devices


class Sensor(Driver, frozen=True):
    """Sampled exactly on the rig's clock. A person taps it every 0.25 s."""

    role: str = "touch"
    rate_hz: float = 200
    delivers_hz: float = 200
    tick_hz: float = 1e6
    tapped: bool = False
    health: dict = {}  # noqa: RUF012
    fails_at: str | None = None

    def build(self, name, bench):
        return [_Sensor(self, name, bench)]


class _Sensor(Device):
    def __init__(self, settings, name, bench):
        touch = settings.role == "touch"
        self.info = DeviceInfo(
            role=settings.role,
            manufacturer="test",
            model=name,
            origin="sim",
            topics=("/hand/tactile" if touch else "/keyboard/events",),
            rate_hz=settings.rate_hz if touch else None,
            ticks=Ticks(settings.tick_hz, 2**32) if touch else None,
        )
        self._settings, self._bench = settings, bench

    def _now_ns(self):
        return (self._bench.clock or WallClock()).now_ns()

    def _fail_if(self, step):
        if self._settings.fails_at == step:
            raise DeviceFault("touch_lost", f"broken at {step}")

    def connect(self):
        self._fail_if("connect")
        self._step_ns = round(1e9 / self._settings.delivers_hz)
        self._next_ns = self._now_ns() // self._step_ns * self._step_ns

    def read(self):
        self._fail_if("read")
        stamps = range(self._next_ns, self._now_ns(), self._step_ns)
        self._next_ns += len(stamps) * self._step_ns
        topic, events = self.info.topics[0], []
        for stamp in stamps:
            phase_ms = stamp // 10**6 % 250
            if self.info.role == "touch":
                force = float(self._settings.tapped and phase_ms < 80)
                events.append(
                    Event(topic, stamp, {"force_n": force, "ticks": stamp // 1000 % 2**32})
                )
            elif phase_ms == 20:
                events.append(Event(topic, stamp, {"kind": "key_down", "key": "LEFT"}))
        return events

    def health(self):
        return self._settings.health
