"""Loop cost per step in a 2 kHz trial (target: 100x at second 60, within 1.2x of second 1)

A step takes in ten events, records and scores them, asks the policy and executes its action.
"""

import time

import numpy as np

import xebench
from benchmarks.common import T0, Playback, Still, best, compare, lasting
from xebench import Action, Event

STEPS_A_SECOND = 200


class Looking(Still):
    observed_topics = ("/hand/state",)

    def __init__(self):
        self.asked = []

    def act(self, observation):
        self.asked.append(time.perf_counter())
        observation.latest("/hand/state")
        return Action("fingers", {"index": 0.1})


def main():
    state = {"position": np.zeros(20), "open": False}
    events = [Event("/hand/state", T0 + n * 500_000, state) for n in range(120_000)]
    batches = [events[n : n + 10] for n in range(0, len(events), 10)]
    steps = []
    for _ in range(3):
        policy = Looking()
        xebench.run(lasting(60, "pick-place-ab"), policy, Playback(lambda: batches), trials=1)
        steps.append(np.diff(policy.asked) * 1e3)
    # Sensors deliver in batches, so the published tool's history is out of order within each step.
    history = [event for batch in batches for event in batch[::2] + batch[1::2]]
    peer = best({"sort": lambda: sorted(history, key=lambda event: event.timestamp_ns)})["sort"]
    figures = {
        "xebench, second 60": min(np.median(run[-STEPS_A_SECOND:]) for run in steps),
        "xebench, second 1": min(np.median(run[:STEPS_A_SECOND]) for run in steps),
        "re-sorting the history, second 60": peer * 1e3,
    }
    compare(figures, "ms")
