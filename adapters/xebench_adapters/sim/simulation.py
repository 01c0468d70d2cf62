"""A simulation's clock: it steps the physics, delivers commands and has the sensors sampled."""

import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xebench.body import MAX_TICK_NS, SECOND
from xebench.errors import DeviceFault
from xebench.rig.devices import Bench, Vector
from xebench.scenes import Drawn, draw
from xebench_adapters.layouts import table_layout
from xebench_adapters.sim.keys import Travel
from xebench_adapters.sim.physics import Camera, Physics, Placement, place

MAX_CATCH_UP_NS = 100_000_000
"""A real-time simulation that is further behind the wall than this lets the rest go."""
_NEVER = 2**63


@dataclass(slots=True)
class _Sampler:
    period_ns: int
    sample: Callable[[int], None]
    topics: tuple[str, ...]
    due_ns: int = 0


class Simulation:
    """A running simulation and its clock, in ns. Waiting on it steps the physics."""

    def __init__(self, physics: Physics, bench: Bench) -> None:
        self.physics = physics
        self.paused = not bench.realtime
        self.tick_ns = bench.period_ns if self.paused else min(bench.period_ns // 2, MAX_TICK_NS)
        self.fault: DeviceFault | None = None
        self.placement = Placement()
        self.bench = bench
        self.drawn = Drawn()
        """This trial's values from the bench's ranges."""
        self.seed: int | None = None
        self.cameras_wait = False
        """Whether the cameras open at the first reset, and not when they connect."""
        self.behind_ns = 0
        """How much of the wall's time has been let go since the last reset."""
        self.on_travel: Callable[[Travel, int, int], None] | None = None
        """Called with the keys' travel, the stamp of its first row, and the step."""
        self._objects = table_layout(bench.layout).object_heights
        self._now_ns = SECOND
        self._samplers: list[_Sampler] = []
        self._sample_due_ns = _NEVER
        self._commands: dict[str, deque[tuple[int, Vector]]] = {"hand": deque(), "arm": deque()}
        self._running = False
        self._camera: Camera | None = None
        self._heeded: set[str] | None = None
        self._glanced_at: list[_Sampler] = []

    def every(
        self, hz: float, sample: Callable[[int], None], topics: tuple[str, ...] = ()
    ) -> float:
        """Have `sample` called with the time, every whole number of steps. Returns the rate.

        If it names its `topics`, no other device needs it, and samples that nobody would read
        may be left out.
        """
        step_ns = self.physics.step_ns
        period_ns = max(round(SECOND / hz / step_ns), 1) * step_ns
        self._samplers.append(_Sampler(period_ns, sample, topics))
        return SECOND / period_ns

    def sample_only(self, every: Collection[str], latest: Collection[str]) -> None:
        """Until the next reset, take only the samples that are read: all on the topics of
        `every`, and on those of `latest` the last before each `look_at`."""
        self._heeded = heeded = {*every, *latest}
        # Leaving out a sample would shift the noise of the later ones, or lose a delayed one.
        exact = not (self.drawn.joint_noise or self.drawn.touch_noise or self.drawn.sensor_delay)
        for sampler in self._samplers:
            if sampler.topics and heeded.isdisjoint(sampler.topics):
                sampler.due_ns = _NEVER
            elif exact and sampler.topics and set(every).isdisjoint(sampler.topics):
                self._glanced_at.append(sampler)

    def look_at(self, look_ns: int) -> None:
        """Say that nobody reads the latest samples before this time."""
        for sampler in self._glanced_at:
            sampler.due_ns = max(
                sampler.due_ns, look_ns - (look_ns - sampler.due_ns) % sampler.period_ns
            )
        self._sample_due_ns = min([sampler.due_ns for sampler in self._samplers])

    def heeds(self, topic: str) -> bool:
        """Whether anything reads a topic. In a recorded trial, the file reads them all."""
        return self._heeded is None or topic in self._heeded

    def picture(self) -> NDArray[np.uint8]:
        """The scene as it is now in RGB, from the first camera."""
        if self._camera is None:
            lens = self.bench.cameras
            self._camera = self.physics.camera(self.physics.cameras[0], lens.width, lens.height)
        return np.ascontiguousarray(self._camera.render(self.drawn.lighting))

    def open(self) -> None:
        self.physics.open()
        self.reset({})

    def reset(self, trial: dict[str, Any]) -> None:
        """Lay out the scene. Nothing but the time of day carries over from earlier trials."""
        if trial.get("object_id") not in self._objects:
            trial = trial | {"object_id": None}
        self.seed, self._heeded, self._glanced_at = trial.get("seed"), None, []
        self.drawn = draw(self.bench.ranges, self.seed)
        self.fault, self.placement, self.behind_ns = None, place(trial).varied(self.drawn), 0
        self.physics.reset(self.placement)
        if not self.paused:
            self._now_ns = max(self._now_ns, time.monotonic_ns())
        for queue in self._commands.values():
            queue.clear()
        self._sample_due_ns = self._now_ns + self.physics.step_ns
        for sampler in self._samplers:
            sampler.due_ns = self._sample_due_ns
        self._running = True

    def close(self) -> None:
        self._running = False
        camera, self._camera = self._camera, None
        if camera:
            camera.close()
        self.physics.close()

    def send(self, role: str, targets: Vector, delay_ns: int) -> None:
        delay_ns += round(self.drawn.servo_delay * SECOND)
        self._commands[role].append((self._now_ns + delay_ns, targets))

    def hold(self, role: str) -> None:
        """Drop the commands that are on their way, and stay at the measured position."""
        self._commands[role].clear()
        if self._running:
            self.physics.command(role, self.physics.joint_state(role)[0])

    @property
    def stepped_ns(self) -> int:
        """The time that the physics has reached."""
        return self._now_ns

    def now_ns(self) -> int:
        if not self.paused:
            wall_ns = time.monotonic_ns() - self.behind_ns
            if self._running and (late_ns := wall_ns - self._now_ns - MAX_CATCH_UP_NS) > 0:
                self.behind_ns += late_ns
                wall_ns -= late_ns
            self._run(wall_ns - self.physics.step_ns + 1)
        return self._now_ns

    def wait_until(self, deadline_ns: int) -> None:
        if not self.paused:
            time.sleep(max(deadline_ns + self.behind_ns - time.monotonic_ns(), 0) / SECOND)
        self._run(deadline_ns)

    def _run(self, until_ns: int) -> None:
        """Step to the first instant at or after `until_ns`, in as few batches as can be."""
        step_ns, first_ns = self.physics.step_ns, self._now_ns
        travel: Travel = []
        while (now_ns := self._now_ns) < until_ns:
            if not self._running:
                self._now_ns = until_ns
                break
            stop_ns = self._deliver(min(until_ns, self._sample_due_ns))
            steps = -((now_ns - stop_ns) // step_ns)
            self._now_ns = end_ns = now_ns + steps * step_ns
            try:
                travel += self.physics.advance(steps)
            except DeviceFault as fault:
                self.fault, self._running = fault, False
                continue
            if end_ns >= self._sample_due_ns:
                self._sample(end_ns)
        if travel and self.on_travel:
            self.on_travel(travel, first_ns + step_ns, step_ns)

    def _sample(self, now_ns: int) -> None:
        next_ns = _NEVER
        for sampler in self._samplers:
            if sampler.due_ns <= now_ns:
                sampler.due_ns += sampler.period_ns
                sampler.sample(now_ns)
            if sampler.due_ns < next_ns:
                next_ns = sampler.due_ns
        self._sample_due_ns = next_ns

    def _deliver(self, next_ns: int) -> int:
        """Give the servos the commands that have arrived. Returns when the next one will."""
        for role, queue in self._commands.items():
            while queue and queue[0][0] <= self._now_ns:
                self.physics.command(role, queue.popleft()[1])
            if queue and queue[0][0] < next_ns:
                next_ns = queue[0][0]
        return next_ns
