"""One trial, from t0 until its file can be closed, and who is blamed for how it ends."""

import time
from array import array
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from math import isfinite
from typing import Any

from xebench.actions import IDLE, is_command_topic
from xebench.body import SECOND, Operator
from xebench.errors import DeviceFault, Halt, Interrupted, SafetyStop, describe
from xebench.models import Action
from xebench.running.handle import Handle, Rejected
from xebench.running.interrupts import Interrupts
from xebench.running.log import FAULT, TrialLog
from xebench.running.player import Player
from xebench.running.seat import Reply
from xebench.tasks.scorer import FAILURE, STOPS, TIMEOUT
from xebench.tasks.task import SETTLE_S

ACTIONS = "/dexbench/actions"
TRACE = "/dexbench/policy_trace"

_QUIET_NS = 1_000_000
"""The last stretch before a timed action, which is kept free of other work."""


class _Ended(Exception):
    def __init__(self, cause: str, error: str | None = None) -> None:
        self.cause = cause
        self.error = error


def fault_reason(error: Exception, step: str) -> str:
    return error.reason if isinstance(error, DeviceFault) else f"adapter_{step}_error"


class Trial:
    def __init__(
        self,
        body: Handle,
        player: Player,
        log: TrialLog,
        operator: Operator,
        interrupts: Interrupts,
        max_actions: int | None = None,
    ) -> None:
        self.cause = "fault"
        self.stopped = False
        """Whether a person must confirm before the body moves again."""
        self._body, self._player, self._log = body, player, log
        self._clock, self._scorer = body.clock, log.scorer
        self._operator, self._interrupts = operator, interrupts
        self._max_actions = max_actions
        self._step = "observation"
        self._now_ns = self._asked_ns = log.scorer.t0_ns
        self._advanced_at = time.monotonic()
        self._timings = {name: array("d") for name in ("policy_ms", "inference_ms", "lateness_ms")}

    def run(self, policy_error: str | None = None) -> None:
        """Play the trial out. Halt and Interrupted pass through, with the body stopped."""
        try:
            self._guard(lambda: self._play(policy_error))
            self._guard(self._settle)
            self._guard(lambda: self._log.add(self._body.end_trial()))
            if late := self._player.finish():
                with suppress(_Ended):
                    self._keep_trace(late)
        except BaseException as error:
            self._stop(for_good=True)
            if not self._scorer.failed and self._scorer.outcome().state != "success":
                self.cause = "interrupted"
                self._log.fault(self._stamp(), "interrupted", _why(error))
            raise

    def ending(self) -> dict[str, Any]:
        """The data of the end marker."""
        timing = {name: _spread(values) for name, values in self._timings.items() if values}
        return {"cause": self.cause, "stopped": self.stopped, "timing": timing}

    def _guard(self, phase: Callable[[], None]) -> None:
        try:
            phase()
        except _Ended as ended:
            self._end(ended.cause, ended.error)
        except SafetyStop as error:
            self._end("safety_stop", describe(error))
        except Halt:
            raise
        except Exception as error:
            self._stop()
            if self._step == "execution":  # a wrong key from before the fault may be waiting
                with suppress(Exception):
                    self._log.add(self._body.observe()[1])
            self._log.fault(self._stamp(), fault_reason(error, self._step), describe(error))

    def _end(self, cause: str, error: str | None) -> None:
        self.cause = cause
        self.stopped |= cause in STOPS
        if self.stopped or cause == "fault":
            self._stop()
        else:
            self._body.hold()
        if cause == "timeout":
            self._log.mark(TIMEOUT, self._stamp(), {"limit_s": self._scorer.task.limit_s})
        elif error or cause == "action_limit":
            self._log.mark(FAILURE, self._stamp(), {"type": cause, "error": error})

    def _stop(self, for_good: bool = False) -> None:
        try:
            self._body.stop(for_good)
        except Exception as error:
            self.stopped = True
            self._operator.warn(f"the body may not have stopped: {describe(error)}")
            self._log.mark(
                FAULT, self._stamp(), {"reason": "stop_failed", "error": describe(error)}
            )

    def _play(self, policy_error: str | None) -> None:
        if policy_error:
            raise _Ended("policy_error", policy_error)
        self._pump()
        for step in count():
            if step == self._max_actions:
                raise _Ended("action_limit")
            self._execute(step, self._next_action())

    def _next_action(self) -> Action:
        """Returns when the action is due."""
        while True:
            action = self._think()
            if action.at_ns is not None:
                self._wait_for(action.at_ns)
            if action.kind != IDLE:
                return action
            self._pump()

    def _think(self) -> Action:
        asked, self._asked_ns = time.perf_counter(), self._now_ns
        self._interrupts.blocking(self._player.ask, self._scorer.t0_ns, self._now_ns)
        while (reply := self._player.reply(self._clock.tick_ns / SECOND)) is None:
            self._pump()
        self._timings["policy_ms"].append((time.perf_counter() - asked) * 1e3)
        self._keep_trace(reply)
        if self._clock.now_ns() - self._now_ns > 2 * self._clock.tick_ns:
            self._pump()
        return self._accept(reply)

    def _keep_trace(self, reply: Reply) -> None:
        if reply.trace:
            self._mark_for_policy(TRACE, self._stamp(), reply.trace)
            if isinstance(latency := reply.trace.get("latency_ms"), float) and isfinite(latency):
                self._timings["inference_ms"].append(latency)

    def _accept(self, reply: Reply) -> Action:
        if reply.error:
            raise _Ended("policy_error", reply.error)
        if reply.action is None:
            raise _Ended("policy_stop")
        topic = reply.action.parameters.get("topic")
        if reply.action.kind == "replay_command" and not is_command_topic(topic):
            raise _Ended("policy_error", f"replay_command names {topic!r:.100}, no command topic")
        return reply.action

    def _wait_for(self, at_ns: int) -> None:
        last_stretch_ns = _QUIET_NS + self._clock.tick_ns
        reached = self._timer(at_ns - last_stretch_ns)
        while not reached():
            self._tick()
        if at_ns > self._scorer.limit_ns:
            while True:
                self._tick()
        self._clock.wait_until(min(at_ns, self._clock.now_ns() + last_stretch_ns))

    def _execute(self, step: int, action: Action) -> None:
        started_ns = self._stamp()
        request = {"step": step, "policy": self._player.info.name, "action": action.to_dict()}
        self._mark_for_policy(ACTIONS, started_ns, request)
        if action.at_ns is not None:
            self._timings["lateness_ms"].append(max(started_ns - action.at_ns, 0) / 1e6)
        self._step = "execution"
        try:
            self._log.add(self._body.execute(action))
        except Rejected as error:
            raise _Ended("policy_error", f"rejected action: {error}") from None
        # Recorded commands can share a stamp. Any other action must let a paused clock move.
        waited = action.at_ns is not None and action.at_ns > self._asked_ns
        if (
            self._clock.paused
            and not waited
            and not (action.at_ns and action.kind == "replay_command")
        ):
            self._tick()
        else:
            self._pump()
        while self._body.busy:
            self._tick()

    def _mark_for_policy(self, topic: str, stamp_ns: int, data: dict[str, Any]) -> None:
        try:
            self._log.mark(topic, stamp_ns, data)
        except DeviceFault as error:
            raise _Ended("policy_error", describe(error)) from None

    def _tick(self) -> None:
        self._clock.wait_until(self._clock.now_ns() + self._clock.tick_ns)
        self._pump()

    def _pump(self) -> None:
        """Take in what has happened, and end the trial if it is over."""
        self._observe()
        scorer = self._scorer
        if scorer.invalid:
            raise _Ended("fault")
        if scorer.outcome().state == "success":
            raise _Ended("success")
        if scorer.over:
            raise _Ended("task_over")
        # A clock that stands still for the length of the limit is a hung policy in a simulator.
        stalled = time.monotonic() - self._advanced_at >= scorer.task.limit_s
        if self._now_ns >= scorer.limit_ns or stalled:
            raise _Ended("timeout")

    def _observe(self) -> None:
        if self._operator.stop_requested():
            raise _Ended("operator_stop", "the operator stopped the robot")
        self._interrupts.check()
        self._log.recorder.check()
        self._step = "observation"
        now_ns, events = self._body.observe()
        if now_ns > self._now_ns:
            self._now_ns, self._advanced_at = now_ns, time.monotonic()
        self._log.add(events)
        if self._scorer.safety_stop and not self.stopped:
            raise _Ended("safety_stop")

    def _settle(self) -> None:
        """Record a little longer, so that late deliveries and a bounce are seen."""
        if self.cause == "fault":
            return
        gave_up = self.cause in ("policy_stop", "action_limit")
        seconds = self._scorer.task.settle_after_stop_s if gave_up else SETTLE_S
        reached = self._timer(self._clock.now_ns() + round(seconds * SECOND))
        while not reached():
            self._clock.wait_until(self._clock.now_ns() + self._clock.tick_ns)
            self._observe()

    def _timer(self, until_ns: int) -> Callable[[], bool]:
        """An adapter with no clock to wait on may have a time that only actions advance, so for
        such a one the wait also ends by the wall."""
        wall_ns = time.monotonic_ns() + until_ns - self._clock.now_ns()
        by_wall = not self._body.has_clock
        return lambda: (
            self._clock.now_ns() >= until_ns or (by_wall and time.monotonic_ns() >= wall_ns)
        )

    def _stamp(self) -> int:
        return max(self._clock.now_ns(), self._now_ns)


def _why(error: BaseException) -> str:
    return f"signal {error.signal}" if isinstance(error, Interrupted) else describe(error)


def _spread(values: "array[float]") -> dict[str, float]:
    ordered = sorted(values)
    at = {"p50": len(ordered) // 2, "p99": len(ordered) * 99 // 100, "worst": -1}
    return {"count": len(ordered)} | {name: ordered[place] for name, place in at.items()}
