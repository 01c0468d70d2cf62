"""Asks a policy for its next action without ever making the loop wait on it."""

import threading
from collections.abc import Callable
from functools import partial
from queue import Empty, Queue, SimpleQueue

from xebench.errors import Halt, InputError, describe
from xebench.models import Adapter
from xebench.recording.message import Message
from xebench.results.record import RunFields
from xebench.running.policy_host.history import History
from xebench.running.policy_host.runner import InProcessRunner, PolicyRunner, Reply, TrialContext
from xebench.topics import PRIVILEGED_PREFIX

RESET_WITHIN_S = 30.0
LATE_REPLY_S = 1.0
"""How long a call may outlast its trial before it counts as hung."""

_Job = Callable[[], Reply]


class PolicyHost:
    """The loop's handle on a policy: it passes on events, asks for actions and polls for replies.

    With `inline`, the policy is trusted to answer at once and is called on the loop's thread.
    Only a `privileged` one is shown a simulator's true state.
    """

    def __init__(
        self, runner: PolicyRunner, inline: bool = False, privileged: bool = False
    ) -> None:
        self.info = runner.info
        self._runner = runner
        self._abilities = runner.abilities if isinstance(runner, InProcessRunner) else None
        self.await_server = self._abilities.await_server if self._abilities else None
        self._inline, self._privileged = inline, privileged
        self._unseen = History()
        self._jobs: SimpleQueue[_Job | None] | None = None
        self._replies: Queue[Reply] = Queue()
        self._waiting = False
        self._answered: Reply | None = None

    def join(self, adapter: Adapter, run: RunFields) -> None:
        """Before trial 1, let a policy in this process meet the body."""
        if (abilities := self._abilities) is None:
            return
        if abilities.bind_adapter:
            abilities.bind_adapter(adapter)
            self._inline = True
        if abilities.join:
            abilities.join(run)

    def reset(self, context: TrialContext) -> str | None:
        """Start a trial. Returns what the policy did wrong, and raises Halt if it is not ready."""
        self.finish()
        self._unseen = History()
        try:
            self._runner.revive()
        except InputError as error:
            raise Halt(f"the policy cannot be built again: {error}") from None
        if self.await_server:
            self.await_server()
        self._submit(partial(self._runner.reset, context))
        reply = self.reply(RESET_WITHIN_S)
        return reply.error if reply else f"reset took over {RESET_WITHIN_S:g} s"

    def wants(self, topic: str) -> bool:
        """Whether the policy needs a topic, and may see it."""
        wanted = self.info.topics is None or topic in self.info.topics
        return wanted and (self._privileged or not topic.startswith(PRIVILEGED_PREFIX))

    def show(self, message: Message) -> None:
        self._unseen.add(message)

    def ask(self, t0_ns: int, now_ns: int) -> None:
        self._submit(partial(self._runner.act, self._unseen.take(), t0_ns, now_ns))

    def reply(self, within_s: float) -> Reply | None:
        if reply := self._answered:
            self._answered = None
            return reply
        try:  # SimpleQueue would wait for ever after a signal near the end of the wait
            reply = self._replies.get(timeout=within_s)
        except Empty:
            return None
        self._waiting = False
        return reply

    def close(self) -> None:
        hung = self._waiting and self.finish(0) is None
        if self._jobs:
            self._jobs.put(None)
        if not hung:
            self._runner.close()

    def _submit(self, job: _Job) -> None:
        if self._inline:
            self._answered = job()
            return
        if self._jobs is None:
            self._jobs = SimpleQueue()
            threading.Thread(target=_work, args=(self._jobs, self._replies), daemon=True).start()
        self._waiting = True
        self._jobs.put(job)

    def finish(self, within_s: float = LATE_REPLY_S) -> Reply | None:
        """The reply to a call that is still out. One that does not come loses its thread."""
        if not self._waiting or not self._jobs:
            return None
        if (reply := self.reply(within_s)) is None:
            self._runner.abandon()
            self._jobs.put(None)
            self._jobs, self._replies, self._waiting = None, Queue(), False
        return reply


def _work(jobs: SimpleQueue[_Job | None], replies: Queue[Reply]) -> None:
    while job := jobs.get():
        try:
            replies.put(job())
        except BaseException as error:
            replies.put(Reply(error=describe(error)))
