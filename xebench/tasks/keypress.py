"""keypress-ldr: three arrow keys, three fingers."""

from collections.abc import Mapping, Sequence
from typing import Any

from xebench.recording.message import Message
from xebench.sensors import KeyEvent
from xebench.tasks.layout import ARROW_KEYS
from xebench.tasks.scorer import During, Outcome, keep_in_order
from xebench.tasks.sequence import FELT_WITHIN_NS, FingerScorer, accuracy, judge_sequence
from xebench.tasks.task import Task
from xebench.topics import HAND_COMMAND, KEYBOARD, TACTILE


class KeypressScorer(FingerScorer):
    """Succeeds when a keyboard reports exactly the layout's sequence of presses."""

    topics = frozenset((KEYBOARD, HAND_COMMAND))
    default_layout = ARROW_KEYS

    def __init__(self, task: Task, t0_ns: int) -> None:
        super().__init__(task, t0_ns)
        self._felt: dict[tuple[int, str], str | None] = {}
        """By a press's stamp and its key's own finger: the finger that felt it."""

    def take(self, message: Message) -> None:
        if message.topic != KEYBOARD:
            super().take(message)
            return
        event = message.fields(KeyEvent)
        if event.is_press:
            if event.key is None:
                raise message.malformed("a key_down has no field `key`")
            keep_in_order(self.contacts, (message.timestamp_ns, event.key.upper()))

    def consult(self, during: During) -> None:
        # Touch is read only around the presses, so that scoring stays quick.
        presses = [(ns, own) for ns, key in self.contacts if (own := self.layout.finger_on(key))]
        spans = [range(ns - FELT_WITHIN_NS, ns + FELT_WITHIN_NS + 1) for ns, _ in presses]
        for press, near in zip(presses, during({TACTILE}, spans), strict=True):
            self._felt[press] = self.who_felt(near, *press)

    def touched_by(self, contact_ns: int, expected: str) -> str | None:
        return self._felt.get((contact_ns, expected))

    def outcome(self) -> Outcome:
        return judge_sequence(
            self.contacts, self.layout.sequence, "wrong_or_extra_key", "incomplete_sequence"
        )

    def metrics(self) -> dict[str, Any]:
        return {
            "key_events": [key for _, key in self.contacts],
            "per_finger_latency_s": self.latencies(),
            "wrong_finger": self.wrong_fingers("key"),
        }


def _leaderboard_figures(task: Task, metrics: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {"key_accuracy": accuracy(task, metrics, "key_events")}


TASK = Task(
    id="keypress-ldr",
    description="Press LEFT, DOWN and RIGHT on a keyboard, one finger each",
    instruction=(
        "Within 10 seconds, press LEFT with the index finger, then DOWN with the middle finger, "
        "then RIGHT with the ring finger, once each. The only action allowed is a press by one "
        "of these fingers."
    ),
    limit_s=10,
    round_trials=20,
    scorer=KeypressScorer,
    devices=("hand", "keyboard"),
    layout=ARROW_KEYS,
    leaderboard_figures=_leaderboard_figures,
    public_metrics=("key_events",),
)
