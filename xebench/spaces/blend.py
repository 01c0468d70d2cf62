"""A hand's joints as amounts of its poses, as `fingers` and `closure` give them, and back."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


class Blend:
    """Poses as directions away from a base pose, and how far along each a given pose is."""

    def __init__(self, base: list[float] | None, ends: dict[str, list[float]]) -> None:
        self.base = np.array(base or [], dtype=np.float64)
        self.steps = {name: np.array(end) - self.base for name, end in ends.items() if base}
        self._gauges = np.array([step / max(step @ step, 1e-12) for step in self.steps.values()])

    def amounts(self, pose: Vector) -> dict[str, float]:
        if not self.steps:
            return {}
        return dict(zip(self.steps, self._gauges.dot(pose - self.base).tolist(), strict=True))

    def pose(self, amounts: dict[str, float]) -> Vector:
        for name in amounts.keys() - self.steps.keys():
            raise ValueError(f"this hand has no pose for {name!r}; it has {list(self.steps)}")
        return self.base + sum(self.steps[name] * amount for name, amount in amounts.items())
