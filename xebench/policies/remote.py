"""A learned policy on a server. Its chunks are played while the next one is fetched."""

import math
import threading
import time
import zlib
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from xebench.actions import idle
from xebench.body import SECOND
from xebench.errors import Halt, InputError, XebenchError
from xebench.models import Action, Observation
from xebench.policies import require_topics, topics_of
from xebench.policies.endpoint import Endpoint
from xebench.policies.failures import (
    READY_WITHIN_S,
    WARM_UP_WITHIN_S,
    ServerError,
    retrying,
    seconds_until,
)
from xebench.policies.server_fit import check_server_fits
from xebench.policies.servers import client_for, server_error
from xebench.results.credentials import HIDDEN
from xebench.results.record import RunFields
from xebench.spaces.observations import Inputs, blank_inputs, observe
from xebench.spaces.policy_map import PolicyMap
from xebench.spaces.rows import to_action, usable_rows
from xebench.topics import CAMERA_PREFIX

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


def _seed(observation: Observation) -> int:
    """The trial's seed. A real trial has none, and gets one from its id."""
    metadata = observation.metadata
    return int(metadata.get("seed", zlib.crc32(str(metadata.get("trial_id")).encode())))


def _refuse_hidden_cameras(run: RunFields, policy_map: PolicyMap) -> None:
    """An exported map may be shared, so its cameras' topics have lost their serial numbers."""
    present = topics_of(run)
    for key, image in policy_map.images.items():
        if image.topic and HIDDEN in image.topic and image.topic not in present:
            cameras = ", ".join(topic for topic in present if topic.startswith(CAMERA_PREFIX))
            raise InputError(
                f"the policy map gives `{key}` the topic {image.topic}, in which the export hid "
                "a serial number; copy the map out of the dataset, write the camera's own topic "
                f"in it{cameras and f' (this rig has {cameras})'}, and give that as --policy-map"
            )


class RemotePolicy:
    """The policy at a URL, with the map of its inputs and outputs."""

    name = "remote"

    def __init__(self, url: str, key: str | None, policy_map: PolicyMap) -> None:
        self._endpoint = Endpoint(url, key, ("ws", "wss", "http", "https"), "--policy-url")
        self._server = client_for(self._endpoint, policy_map)
        self._map = policy_map
        self._prompt_key = policy_map.prompt_key or self._server.prompt_key
        self._instruction = ""
        self._period_ns = policy_map.period_ns
        self._episode = _Episode()
        self.base_url = self._endpoint.shown
        self.observed_topics, self.cameras = policy_map.topics, policy_map.cameras
        try:
            self.model, self.checkpoint = self._begin(time.monotonic() + READY_WITHIN_S)
        except InputError as error:
            self.close()
            raise InputError(f"{self.base_url}: {error}") from None
        except Exception as error:
            self.close()
            raise InputError(f"{server_error(error, self._endpoint)}; check --policy-url") from None

    def _begin(self, deadline: float) -> tuple[str | None, str | None]:
        """Start an episode, and return the model and checkpoint that the server names."""
        about = self._endpoint.scrub(self._server.begin(seconds_until(deadline)))
        check_server_fits(about, self._map)

        def first(*keys: str) -> str | None:
            return next((about[key] for key in keys if isinstance(about.get(key), str)), None)

        return first("model", "policy"), first("checkpoint_sha256", "checkpoint")

    def _inputs(self, observation: Observation | None) -> Inputs:
        instruction = observation.instruction if observation else self._instruction
        prompt = {self._prompt_key: self._map.prompt or instruction}
        if observation is None:
            return blank_inputs(self._map, prompt)
        return observe(self._map, observation, prompt)

    def join(self, run: RunFields) -> None:
        _refuse_hidden_cameras(run, self._map)
        require_topics(run, self._map.streams, "the policy map")
        self._map.check_body(run.body)
        run.policy_map = self._map.stored()
        run.instruction = self._instruction = self._map.prompt or run.instruction or ""
        try:
            self._rehearse(first=True)
        except ServerError as error:
            raise InputError(f"{error}; check the server and the policy map") from None

    def await_server(self) -> None:
        try:
            self._rehearse(first=False)
        except ServerError as error:
            raise Halt(f"{error}; check the server") from None

    def _rehearse(self, first: bool) -> None:
        """Get a usable chunk for an input of zeros, and leave a fresh episode begun.

        A handshake proves too little: a server may greet while its model is busy or broken.
        """
        inputs, started = self._inputs(None), time.monotonic()
        deadline = started + (WARM_UP_WITHIN_S if first else READY_WITHIN_S)

        def attempt() -> tuple[str | None, str | None]:
            try:
                self._begin(deadline)
                usable_rows(self._map, self._server.infer(inputs, seconds_until(deadline), 0)[0])
                return self._begin(deadline)
            except Exception as error:
                raise server_error(error, self._endpoint) from None

        served = retrying(attempt, started + READY_WITHIN_S, reconnect=not first)
        if served != (known := (self.model, self.checkpoint)):
            now, before = (" ".join(filter(None, names)) or "unnamed" for names in (served, known))
            raise ServerError(f"{self.base_url} now serves another checkpoint: {now}, not {before}")

    @property
    def last_trace(self) -> dict[str, Any] | None:
        return self._episode.trace

    def reset(self, task: str, trial_id: str) -> None:
        self._episode = _Episode()

    def act(self, observation: Observation) -> Action | None:
        episode, now_ns = self._episode, observation.now_ns
        episode.trace = None
        paused, next_ns = (
            observation.metadata.get("paused", False),
            episode.due_ns + self._period_ns,
        )
        if paused and episode.due_ns:
            step = round((episode.due_ns - observation.t0_ns) / self._period_ns)
            next_ns = observation.t0_ns + int(self._map.moment_ns(step + 1))
        if paused and not episode.rows and episode.due_ns and now_ns < next_ns:
            # Demonstrations pair an action with the state of the same moment.
            return idle(next_ns)
        if not episode.fetching and len(episode.rows) <= episode.lead:
            if silent := [t for t in self._map.streams if not observation.latest(t)]:
                if now_ns - observation.t0_ns > FIRST_READINGS_NS:
                    raise XebenchError(f"the policy map needs {silent[0]}, which is silent")
                return idle(now_ns + self._period_ns)
            self._ask(episode, self._inputs(observation), _seed(observation))
        if episode.fetching and (episode.fetching.done() or not episode.rows):
            waited_from = time.monotonic_ns()
            self._take(episode, episode.fetching, paused)
            now_ns += 0 if paused else time.monotonic_ns() - waited_from
        # After a wait the schedule starts afresh. Catching up would be a burst of motion.
        episode.due_ns = max(next_ns, now_ns)
        episode.played_since_asking += 1
        grasp_type = observation.metadata.get("grasp_type", "power_grasp")
        return to_action(self._map, episode.rows.popleft(), grasp_type, episode.due_ns)

    def _ask(self, episode: _Episode, inputs: Inputs, seed: int) -> None:
        future: Future[tuple[Any, dict[str, Any]]] = Future()
        episode.fetching, episode.played_since_asking = future, 0
        episode.asked_at = started = time.monotonic()
        request = {key: state.tolist() for key, state in inputs.state.items()} | inputs.prompt

        def fetch() -> None:
            try:
                chunk, timings = self._server.infer(inputs, self._map.timeout_s, seed)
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
            left_s = episode.asked_at + self._map.timeout_s - time.monotonic()
            chunk, details = fetching.result(left_s)
            trace |= details
            rows = usable_rows(self._map, chunk)
        except Exception as error:
            failure = server_error(error, self._endpoint)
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
