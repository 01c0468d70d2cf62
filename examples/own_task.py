"""A task of your own, from reusable rules: press RIGHT, then LEFT twice.

From this folder:

    xebench run --task own_task:task --policy custom --policy-factory own_task:Presser
"""

from xebench import Action
from xebench.tasks import Task
from xebench.tasks.rules import InOrder, Rules


def task():
    keys = InOrder(
        "key", ["RIGHT", "LEFT", "LEFT"], topic="/keyboard/events", where={"kind": "key_down"}
    )
    return Task(
        id="keypress-rll",
        description="Press RIGHT, then LEFT twice",
        instruction="Press RIGHT with the ring finger, then LEFT twice with the index finger.",
        limit_s=10,
        round_trials=20,
        scorer=Rules(keys),
        devices=("hand", "keyboard"),
        fingers=("index", "ring"),
        protocol_version="1",
        spec_url="https://example.org/keypress-rll",
    )


class Presser:
    name = "presser"

    def __init__(self, session):
        self.fingers = []

    def reset(self, task, trial_id):
        self.fingers = ["ring", "index", "index"]

    def act(self, observation):
        return Action("press", {"finger": self.fingers.pop(0)}) if self.fingers else None
