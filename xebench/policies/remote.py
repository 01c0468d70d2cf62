"""A learned policy on a server. Its chunks are played while the next one is fetched."""

import math
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import msgspec

from xebench.actions import idle
from xebench.body import SECOND
from xebench.errors import InputError, XebenchError, describe
from xebench.models import Action, Observation
from xebench.policies import require_topics
from xebench.policies.endpoint import Endpoint
from xebench.policies.layout import Inputs, Layout
from xebench.policies.servers import HttpServer, OpenPiServer, Server
from xebench.results.record import RunFields
from xebench.tasks import Task

WARM_UP_WITHIN_S = 180.0
"""A model compiles on its first query, which must not cost it a trial."""
FIRST_READINGS_NS = 2 * SECOND


@dataclass
class _Episode:
    """One trial's state. A call that outlives its trial cannot touch the next one's."""

    rows: deque[Any] = field(default_factory=deque)
    fetching: Future[tuple[Any, dict[str, Any]]] | None = None
    asked_at: float = 0.0
    played_since_asking: int = 0
    lead: int = 0
    """How many rows are left when the next chunk is asked for."""
    due_ns: int = 0
    trace: dict[str, Any] | None = None


class RemotePolicy:
    name = "remote"

    def __init__(self, task: Task, url: str, key: str | None, layout: Layout) -> None:
        self._endpoint = Endpoint(url, key, ("ws", "wss", "http", "https"), "--policy-url")
        is_openpi = self._endpoint.url.startswith("ws")
        self._server: Server = (OpenPiServer if is_openpi else HttpServer)(self._endpoint)
        self._layout = layout
        prompt_key = layout.prompt_key or ("prompt" if is_openpi else "instruction")
        self._prompt = {prompt_key: layout.prompt or task.instruction}
        self._period_ns = round(SECOND / layout.control_hz)
        self._episode = _Episode()
        self.base_url = self._endpoint.shown
        self.observed_topics = layout.topics
        try:
            self.model, self.checkpoint = self._begin()
            self._server.infer(layout.inputs(None, self._prompt), WARM_UP_WITHIN_S)
        except Exception as error:
            self.close()
            raise InputError(f"{self._failure(error)}; check --policy-url and the map") from None

    def _begin(self) -> tuple[str | None, str | None]:
        about = self._endpoint.scrub(self._server.begin())

        def first(*keys: str) -> str | None:
            return next((about[key] for key in keys if isinstance(about.get(key), str)), None)

        return first("model", "policy"), first("checkpoint_sha256", "checkpoint")

    def _failure(self, error: Exception) -> XebenchError:
        said = self._endpoint.scrub(str(error)) or type(error).__name__
        if isinstance(error, TimeoutError):
            said = "no reply in time"
        return XebenchError(f"{self.base_url}: {describe(XebenchError(said))}")

    def join(self, run: RunFields) -> None:
        require_topics(run, self._layout.streams, "the policy map")
        if "joints" in run.body:
            self._layout.check_joints(run.body["joints"])
        run.policy_map = msgspec.to_builtins(self._layout)

    @property
    def last_trace(self) -> dict[str, Any] | None:
        return self._episode.trace

    def reset(self, task: str, trial_id: str) -> None:
        self._episode = _Episode()
        try:
            served = self._begin()
        except Exception as error:
            raise self._failure(error) from None
        if served != (self.model, self.checkpoint):
            raise XebenchError(f"{self.base_url} now serves another model or checkpoint")

    def act(self, observation: Observation) -> Action | None:
        episode, now_ns = self._episode, observation.now_ns
        episode.trace = None
        if not episode.fetching and len(episode.rows) <= episode.lead:
            if silent := [t for t in self._layout.streams if not observation.latest(t)]:
                if now_ns - observation.t0_ns > FIRST_READINGS_NS:
                    raise XebenchError(f"the policy map needs {silent[0]}, which is silent")
                return idle(now_ns + self._period_ns)
            self._ask(episode, self._layout.inputs(observation, self._prompt))
        if episode.fetching and (episode.fetching.done() or not episode.rows):
            paused, waited_from = observation.metadata.get("paused", False), time.monotonic_ns()
            self._take(episode, episode.fetching, paused)
            now_ns += 0 if paused else time.monotonic_ns() - waited_from
        # After a wait the schedule starts afresh. Catching up would be a burst of motion.
        episode.due_ns = max(episode.due_ns + self._period_ns, now_ns)
        episode.played_since_asking += 1
        grasp_type = observation.metadata.get("grasp_type", "power_grasp")
        return self._layout.act(episode.rows.popleft(), grasp_type, episode.due_ns)

    def _ask(self, episode: _Episode, inputs: Inputs) -> None:
        future: Future[tuple[Any, dict[str, Any]]] = Future()
        episode.fetching, episode.played_since_asking = future, 0
        episode.asked_at = started = time.monotonic()
        request = {key: state.tolist() for key, state in inputs.state.items()} | inputs.prompt

        def fetch() -> None:
            try:
                chunk, timings = self._server.infer(inputs, self._layout.timeout_s)
                latency_ms = (time.monotonic() - started) * 1e3
                trace = {"request": request, "latency_ms": latency_ms, "server_ms": timings}
                future.set_result((chunk, trace))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()

    def _take(self, episode: _Episode, fetching: Future[Any], paused: bool) -> None:
        episode.fetching = None
        trace: dict[str, Any] = {"model": self.model, "checkpoint": self.checkpoint}
        episode.trace = trace
        try:
            left_s = episode.asked_at + self._layout.timeout_s - time.monotonic()
            chunk, details = fetching.result(left_s)
            trace |= details
            rows = self._layout.rows(chunk)
        except Exception as error:
            failure = self._failure(error)
            trace["error"] = str(failure)
            raise failure from None
        # The first rows are for moments that the previous chunk has covered meanwhile.
        skipped = min(episode.played_since_asking, len(rows) - 1)
        trace["response"] = {"rows": len(rows), "skipped": skipped}
        episode.rows = deque(rows[skipped:])
        needed = math.ceil(details["latency_ms"] * 1e6 / self._period_ns) + 1
        episode.lead = 0 if paused else min(needed, len(rows) // 2)

    def close(self) -> None:
        self._server.close()
