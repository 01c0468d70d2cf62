"""The one gate that every command to an actuator passes."""

from collections.abc import Sequence

import numpy as np

from xebench.body import SECOND
from xebench.errors import DeviceFault
from xebench.rig.devices import Actuator, Arm, Vector
from xebench.rig.file import Limits

_PATH_STEP = 0.05
"""How often, in rad, a path is checked against the workspace."""
_SLACK = 1 + 1e-9


class Gate:
    """Keeps an actuator's targets finite, in range, slow enough and inside the workspace."""

    def __init__(self, actuator: Actuator, limits: Limits, period_ns: int) -> None:
        self.actuator = actuator
        self.role = actuator.info.role
        self.arm = actuator if isinstance(actuator, Arm) else None
        cap = limits.arm_speed if self.role == "arm" else limits.hand_speed
        self.speed: Vector = np.minimum(actuator.joints.max_speed, cap)
        self.is_open = False
        self.sent: Vector = np.full(len(self.speed), np.nan)
        self._limits = limits
        self._period_ns = period_ns
        self._sent_ns = 0

    def open(self, now_ns: int) -> None:
        """Enable the actuator where it stands. Nothing is enabled without a valid reading."""
        self.actuator.position()
        self.actuator.enable()
        self.sent = self.actuator.position().copy()
        self._sent_ns = now_ns - self._period_ns
        self.is_open = True

    def admit(self, targets: Sequence[float] | Vector) -> Vector:
        """A request's targets, cut to the joint ranges. ValueError if they are unusable."""
        joints = self.actuator.joints
        goal = np.asarray(targets, dtype=np.float64)
        if goal.shape != self.speed.shape:
            raise ValueError(f"the {self.role} has {len(self.speed)} joints, not {goal.size}")
        if not np.isfinite(goal).all():
            raise ValueError(f"the {self.role} targets are not all finite")
        return np.minimum(np.maximum(goal, joints.lower), joints.upper)

    def check_path(self, waypoints: Sequence[Vector]) -> None:
        """ValueError if the palm would leave the workspace, or go further out than it is."""
        if self.arm is None:
            return
        start = self.sent
        allowed = self._outside(self.arm.palm(start)[0]) + 1e-6
        for end in waypoints:
            steps = int(np.abs(end - start).max() / _PATH_STEP) + 1
            for joints in np.linspace(start, end, steps + 1)[1:]:
                if self._outside(position := self.arm.palm(joints)[0]) > allowed:
                    where = np.round(position, 3).tolist()
                    raise ValueError(f"the palm would leave the workspace at {where}")
            start = end

    def seconds(self, start: Vector, end: Vector) -> float:
        """The least time that the limits allow between two poses."""
        least = float((np.abs(end - start) / self.speed).max())
        if self.arm is None:
            return least
        distance = np.linalg.norm(self.arm.palm(end)[0] - self.arm.palm(start)[0])
        return max(least, float(distance) / self._limits.palm_speed)

    def send(self, goal: Vector, now_ns: int) -> bool:
        """Command as much of the way to an admitted goal as the speed allows; True if all of it."""
        if not self.is_open:
            raise DeviceFault(f"{self.role}_stopped", f"the {self.role} is stopped")
        # Time spent idle or stalled is not saved up for one jump.
        allowed = min(now_ns - self._sent_ns, 2 * self._period_ns) / SECOND
        needed = self.seconds(self.sent, goal)
        whole = needed <= allowed * _SLACK
        targets = goal if whole else self.sent + (goal - self.sent) * (allowed / needed)
        self.actuator.command(targets)
        self.sent, self._sent_ns = targets, now_ns
        return whole

    def stop(self) -> None:
        self.is_open = False
        self.actuator.stop()

    def _outside(self, position: Vector) -> float:
        inside = np.clip(position, self._limits.workspace_min, self._limits.workspace_max)
        return float(np.linalg.norm(position - inside))
