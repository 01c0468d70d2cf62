"""Your own body behind the four adapter methods. This one only pretends to press keys.

xebench run --task keypress-ldr --adapter examples.own_adapter:create
"""

import time

from xebench import Action, Event

KEYS = {"index": "LEFT", "middle": "DOWN", "ring": "RIGHT"}


class PretendHand:
    name = "pretend-hand"
    simulated = True  # A real body leaves this out, and then needs a session file.

    def __init__(self) -> None:
        self._unread: list[Event] = []

    def reset(self, task: str, trial_id: str, metadata: dict) -> int:
        self._unread = []
        return time.monotonic_ns()

    def observe(self) -> tuple[int, list[Event]]:
        events, self._unread = self._unread, []
        return time.monotonic_ns(), events

    def execute(self, action: Action) -> list[Event]:
        data = action.parameters
        if action.kind == "replay_command":
            data = data["data"]
        elif action.kind != "press":
            raise ValueError(f"this hand cannot {action.kind}")  # fails the trial
        if (finger := data.get("finger")) not in KEYS:
            raise ValueError(f"this hand has no finger {finger!r}")
        command = Event("/hand/command", time.monotonic_ns(), {"finger": finger, "pressed": True})
        time.sleep(0.02)  # `execute` may block while the finger moves
        key = {"kind": "key_down", "key": KEYS[finger]}
        self._unread.append(Event("/keyboard/events", time.monotonic_ns(), key))
        return [command]

    def close(self) -> None:
        """Stop the motors here. It is called however the run ends."""


def create(session: dict) -> PretendHand:
    return PretendHand()
