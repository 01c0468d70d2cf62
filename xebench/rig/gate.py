"""The one gate that every command to an actuator passes."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from xebench.body import SECOND
from xebench.rig.abilities import abilities_of
from xebench.rig.devices import Actuator, Vector
from xebench.rig.file import Limits
from xebench.rig.joint_range import require_in_range

_PATH_STEP = 0.05
"""How often, in rad, a path is checked against the workspace."""
_SLACK = 1 + 1e-9
_COMMAND_S = 0.005
"""How long a stop waits for a command that is under way."""


class Gate:
    """Keeps an actuator's targets finite, in range, slow enough and inside the workspace."""

    def __init__(self, actuator: Actuator, limits: Limits, period_ns: int) -> None:
        self.actuator = actuator
        self.role = actuator.info.role
        self.arm = abilities_of(actuator).arm
        cap = limits.arm_speed if self.role == "arm" else limits.hand_speed
        self.speed: Vector = np.minimum(actuator.joints.max_speed, cap)
        self.is_open = False
        self.sent: Vector = np.full(len(self.speed), np.nan)
        self._limits = limits
        self._period_ns = period_ns
        self._sent_ns = 0
        self._stops = 0
        # A goal is checked, timed and sent, and is then where the next motion starts.
        self._recent_palm = lru_cache(maxsize=8)(self._find_palm)
        self._commanding, self._stopping = threading.Lock(), threading.Lock()

    def open(self, now_ns: int) -> None:
        """Enable the actuator where it stands. Nothing is enabled without a valid reading, and a
        stop that comes meanwhile wins."""
        stops = self._stops
        require_in_range(self.actuator)
        with self._stopping:  # lets an earlier stop finish first
            pass
        self.actuator.enable()
        self.sent = self.actuator.position().copy()
        self._sent_ns = now_ns - self._period_ns
        self.is_open = True
        if self._stops != stops:
            self.stop()

    def admit(self, targets: Sequence[float] | Vector) -> Vector:
        """A request's targets, cut to the joint ranges. ValueError if they are unusable."""
        joints = self.actuator.joints
        goal = np.asarray(targets, dtype=np.float64)
        if goal.shape != self.speed.shape:
            raise ValueError(f"the {self.role} has {len(self.speed)} joints, not {goal.size}")
        if not all(map(math.isfinite, goal.tolist())):
            raise ValueError(f"the {self.role} targets are not all finite")
        return np.minimum(np.maximum(goal, joints.lower), joints.upper)

    def check_path(self, waypoints: Sequence[Vector]) -> None:
        """ValueError if the palm would leave the workspace, or go further out than it is."""
        if self.arm is None:
            return
        start = self.sent
        allowed = self._outside(self._palm(start)) + 1e-6
        for end in waypoints:
            way = end - start
            steps = int(_largest(way) / _PATH_STEP) + 1
            for step in range(1, steps + 1):
                position = self._palm(end if step == steps else start + way / steps * step)
                if self._outside(position) > allowed:
                    where = np.round(position, 3).tolist()
                    raise ValueError(f"the palm would leave the workspace at {where}")
            start = end

    def seconds(self, start: Vector, end: Vector) -> float:
        """The least time that the limits allow between two poses."""
        least = _largest((end - start) / self.speed)
        if self.arm is None:
            return least
        way = self._palm(end) - self._palm(start)
        return max(least, math.sqrt(way.dot(way)) / self._limits.palm_speed)

    def send(self, goal: Vector, now_ns: int) -> bool:
        """Command as much of the way to an admitted goal as the speed allows; True if all of it.

        A closed gate sends nothing.
        """
        # Time spent idle or stalled is not saved up for one jump.
        allowed = min(now_ns - self._sent_ns, 2 * self._period_ns) / SECOND
        needed = self.seconds(self.sent, goal)
        whole = needed <= allowed * _SLACK
        targets = goal if whole else self.sent + (goal - self.sent) * (allowed / needed)
        with self._commanding:
            if not self.is_open:
                return False
            self.actuator.command(targets)
        self.sent, self._sent_ns = targets, now_ns
        return whole

    def stop(self) -> None:
        """Close the gate and put the actuator in its safe state. Any thread may call it."""
        self._stops += 1
        self.is_open = False
        if self._commanding.acquire(timeout=_COMMAND_S):
            self._commanding.release()
        with self._stopping:
            self.actuator.stop()

    def _palm(self, joints: Vector) -> Vector:
        """Where an arm's palm is at these joint angles, in m."""
        return self._recent_palm(tuple(joints.tolist()))

    def _find_palm(self, joints: tuple[float, ...]) -> Vector:
        assert self.arm
        return np.array(self.arm.palm(np.array(joints))[0])

    def _outside(self, position: Vector) -> float:
        low, high = self._limits.workspace_min, self._limits.workspace_max
        point = position.tolist()
        return math.dist(point, [*map(min, map(max, point, low), high)])


def _largest(values: Vector) -> float:
    """The largest magnitude, or NaN if there is one. This takes a third of the time of `max`."""
    sizes = np.abs(values)
    largest: float = sizes.item(sizes.argmax())
    return largest
