"""An Isaac Lab `DirectRLEnv` as a task. From this folder, in Isaac Lab's environment:

xebench run --task isaac_push:task --adapter isaac_push:adapter \
    --policy custom --policy-factory isaac_push:policy --trials 3
"""

from xebench.models import Action
from xebench.tasks import Task
from xebench.tasks.rules import Held, Rules
from xebench_adapters.sim.gym import EventMap, GymAdapter


def task():
    return Task(
        id="isaac-push",
        description="Push a cube 6 cm, over a line",
        instruction="Push the cube forward until it is over the line.",
        limit_s=2,
        round_trials=20,
        scorer=Rules(Held("success", steps=1)),
    )


def adapter(session):
    # Imported here, so that `xebench score` and the policy's process do without Isaac Lab.
    from isaac_push_env import PushCfg, PushEnv

    mapping = EventMap(
        success=lambda step: step.env.over_the_line(),
        state={"position": "obs.policy"},
        touch={"index": "obs.force"},
        cameras={"top": "obs.depth"},
        privileged={"cube": lambda step: step.env.position("cube")},
    )
    return GymAdapter(PushEnv(PushCfg()), mapping, embodiment="isaac-fingertip")


class Push:
    """Goes forward, steering back to the middle of the table."""

    name = "push"

    def reset(self, task, trial_id):
        pass

    def act(self, observation):
        _, y, _ = observation.latest("/hand/state").data["position"]
        return Action("step", {"action": [1.0, -20 * y]})


def policy(session):
    return Push()
