"""Your own policy: it presses again whenever its key did not go down.

xebench run --task keypress-ldr --rig sim-soft --policy custom \
    --policy-factory examples.own_policy:create
"""

from xebench import Action, Observation

FINGERS = ("index", "middle", "ring")


class Persistent:
    name = "persistent"
    observed_topics = ("/keyboard/events",)  # Optional. Without it, the policy sees every topic.

    def reset(self, task: str, trial_id: str) -> None:
        pass

    def act(self, observation: Observation) -> Action | None:
        done = sum(event.data["kind"] == "key_down" for event in observation.events)
        return Action("press", {"finger": FINGERS[done]}) if done < len(FINGERS) else None


def create(session: dict) -> Persistent:
    return Persistent()
