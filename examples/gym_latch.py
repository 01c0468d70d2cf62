"""A MuJoCo task from Gymnasium-Robotics: the Adroit hand unlatches a door.

It needs `pip install gymnasium-robotics`. From this folder:

    xebench run --task gym_latch:task --adapter gym_latch:adapter \\
        --policy custom --policy-factory gym_latch:Unlatcher
"""

import numpy as np

from xebench import Action
from xebench.tasks import Task
from xebench.tasks.rules import Held, Rules
from xebench_adapters.sim.gym import EventMap, GymAdapter


def task():
    unlatched = Held(lambda step: step["latch_rad"] > 0.8, steps=20)
    return Task(
        id="adroit-unlatch",
        description="Turn a door's handle and hold it",
        instruction="Push the handle down, and hold it there.",
        limit_s=10,
        round_trials=20,
        scorer=Rules(unlatched, max_steps=100),
        protocol_version="1",
    )


def adapter(session):
    import gymnasium
    import gymnasium_robotics

    gymnasium.register_envs(gymnasium_robotics)
    mapping = EventMap(
        success="info.success",  # the door is open, which is more than this task asks
        state={"position": lambda step: step.obs[:27], "handle": lambda step: step.obs[32:35]},
        privileged={"latch_rad": "obs.27"},
    )
    return GymAdapter(gymnasium.make("AdroitHandDoor-v1"), mapping, embodiment="adroit")


class Unlatcher:
    """Reaches over the handle, then brings the hand down on it. It often misses."""

    name = "unlatcher"

    def __init__(self, session):
        pass

    def reset(self, task, trial_id):
        pass

    def act(self, observation):
        reaching = observation.now_ns - observation.t0_ns < 350_000_000
        action = np.zeros(28)
        action[:4] = [1.0, -1.0, 0.0, 0.0] if reaching else [1.0, 0.5, 0.6, 0.0]
        handle_y = observation.latest("/hand/state").data["handle"][1]
        action[0] += 8 * (handle_y - 0.2)
        return Action("step", {"action": action.clip(-1, 1)})
