"""A run as the person at the terminal sees it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xebench.cli.terminal import Terminal
from xebench.results.record import Results
from xebench.running.supervisor import Review
from xebench.tasks import find_task
from xebench.tasks.piano import MIDI

if TYPE_CHECKING:
    from xebench.running.live import LiveView

COUNTDOWN_S = 3


def tally(results: Results) -> str:
    valid = len(results.trials) - (results.invalid_count or 0)
    text = f"{results.success_count}/{valid} succeeded"
    if results.invalid_count:
        text += (
            f", {results.invalid_count} invalid "
            f"({results.success_count}/{len(results.trials)} over all attempts)"
        )
    return text


class Overseer(Terminal):
    def __init__(self) -> None:
        super().__init__(listen=False)
        self.folder: Path | None = None
        self.results: Results | None = None
        self.total = 0
        self._live: LiveView | None = None

    def serve(self, address: str) -> "LiveView":
        from xebench.running.live import LiveView

        self._live = LiveView(address)
        self.tell(f"In Foxglove, open the connection {self._live.url}")
        return self._live

    @property
    def _teleop(self) -> bool:
        return self.present and self.results is not None and self.results.policy_type == "teleop"

    def progress(self, folder: Path, results: Results, total: int) -> None:
        first = self.results is None
        self.folder, self.results, self.total = folder, results, total
        if self._live and results.policy_type == "teleop":
            self._live.hidden = (MIDI,)  # the protocol keeps velocity from the operator
        if not self.present:
            return
        if first and len(results.trials) >= total:
            self.tell(f"{folder} already has all of its {total} trials.")
        elif first:
            self._begin(folder, results)
        else:
            trial = results.trials[-1]
            why = f" ({trial.error})" if trial.error else ""
            self.tell(f"Trial {len(results.trials)}/{total}: {trial.reason}{why}; {tally(results)}")

    def _begin(self, folder: Path, results: Results) -> None:
        settings = results.settings or {}
        # Space can stop only a rig, and users' adapters and debuggers may read the terminal.
        if "rig" in results.body and not settings.get("in_process"):
            self.listen()
        stop = "Space stops the robot. Ctrl-C" if self.listening else "Ctrl-C stops the robot and"
        self.tell(f"{results.task}: {results.policy} on {results.embodiment} ({results.origin})")
        self.tell(f"Recording to {folder}. {stop} ends the run.")
        if self._teleop:
            self.tell(find_task(settings["task"]).instruction)

    def ready(self, number: int, trial: dict[str, Any]) -> None:
        if self._teleop:
            thing = f" with the {trial['object_id']}" if "object_id" in trial else ""
            self.ask(f"Trial {number}/{self.total}{thing}. Press Enter when ready.")
            if "rig" not in trial["body"]:  # a rig counts down itself, once it is home
                self.count_down(time.sleep)

    def count_down(self, pause: Callable[[float], None]) -> None:
        for left in range(COUNTDOWN_S if self._teleop else 0, 0, -1):
            self.tell(f"{left}...", end=" ")
            pause(1)

    def go(self) -> None:
        if self._teleop:
            self.tell("go")

    def review(self, reason: str) -> Review:
        if not self._teleop:
            return Review()
        answer = self.ask(f"{reason}. Enter goes on; or type a note, or `fault REASON`:")
        word, _, rest = answer.partition(" ")
        if word.lower().rstrip(":") != "fault":
            return Review(note=answer or None)
        while not rest.strip():
            rest = self.ask("What failed in the hardware?")
        return Review(fault=rest.strip())
