"""The human baseline: whatever the operator asks for, through the adapter's own input."""

from xebench.body import Teleoperated
from xebench.errors import InputError
from xebench.models import Action, Adapter, Observation


class TeleopPolicy:
    name = "teleop"

    def __init__(self, adapter: Adapter) -> None:
        if not isinstance(adapter, Teleoperated):
            raise InputError("--policy teleop needs the adapter to have `teleop_action`; add it")
        self._adapter = adapter

    def reset(self, task: str, trial_id: str) -> None:
        pass

    def act(self, observation: Observation) -> Action | None:
        return self._adapter.teleop_action(observation)
