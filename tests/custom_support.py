"""Small environments, tasks and policies for the tests of custom tasks and sweeps."""

from typing import ClassVar

import gymnasium
import numpy as np

from xebench import Action
from xebench.tasks import Task
from xebench.tasks.rules import Held, Rules
from xebench_adapters.sim.gym import EventMap, GymAdapter


def make_task(rules, **fields):
    defaults = {"id": "slide", "description": "Slide", "instruction": "Slide to 1."}
    return Task(scorer=rules, **defaults | {"limit_s": 30, "round_trials": 4} | fields)


class Slider(gymnasium.Env):
    """An action moves a point, which should get to 1. It falls off, ending the episode, at -1."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    observation_space = gymnasium.spaces.Box(-9, 9, (1,), np.float64)
    metadata: ClassVar = {}
    dt = 0.02

    def __init__(self, spread=0.0):
        self.x = np.zeros(1)
        self.spread = spread
        self.taken = []
        self.closed = False

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x[:] = self.np_random.uniform(0, self.spread)
        self.taken, self.options = [], options
        return self.x, {}

    def step(self, action):
        self.taken.append(float(action[0]))
        self.x += action
        return self.x, 0.0, bool(self.x[0] <= -1), False, {"success": self.x[0] >= 1}

    def close(self):
        self.closed = True


def slider(env=None, idle=None, embodiment="slider", options=None, **mapping):
    mapping = {"success": "info.success", "state": {"position": "obs"}} | mapping
    return GymAdapter(
        env or Slider(), EventMap(**mapping), embodiment=embodiment, idle=idle, options=options
    )


class Script:
    """Takes the given actions. A number is one step with that action."""

    name = "script"

    def __init__(self, *actions):
        self.actions = actions
        self.topics = set()

    def reset(self, task, trial_id):
        self.left = iter(self.actions)

    def act(self, observation):
        self.topics |= {event.topic for event in observation.events}
        action = next(self.left, None)
        return Action("step", {"action": [action]}) if isinstance(action, float) else action


def slide():
    return make_task(Rules(Held(steps=2), max_steps=3))


def nudge(session):
    return Script(0.5, 0.0, 0.0)
