"""A language model behind Chat Completions, choosing one bounded action a turn."""

import time
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import msgspec

from xebench.errors import InputError, XebenchError, describe
from xebench.loading import extra, setting
from xebench.models import Action, Observation
from xebench.policies import require_topics
from xebench.policies.endpoint import Endpoint
from xebench.policies.llm_prompt import Prompt
from xebench.results.record import RunFields
from xebench.tasks import Task, pick_place

with extra("llm"):
    import openai

DEFAULT_URL = "https://api.openai.com/v1"
MAX_REPLY_BYTES = 1 << 20
CHECK_WITHIN_S = 15.0
FIRST_RETRY_S = 0.25


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    id: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None


@dataclass
class _Turns:
    """One trial's state. A call that outlives its trial cannot touch the next one's."""

    done: list[Action] = field(default_factory=list)
    trace: dict[str, Any] | None = None


class LlmPolicy:
    name = "llm"

    def __init__(self, task: Task, key: str | None, image_topic: str | None = None) -> None:
        if not task.fingers and task is not pick_place.TASK:
            raise InputError(f"the LLM policy has no actions for {task.id}; use --policy custom")
        url = setting("LLM_BASE_URL") or DEFAULT_URL
        if not key and url == DEFAULT_URL:
            raise InputError("--policy llm has no key; set XEBENCH_LLM_API_KEY or OPENAI_API_KEY")
        self._endpoint = endpoint = Endpoint(url, key, ("https", "http"), "XEBENCH_LLM_BASE_URL")
        self.base_url = endpoint.shown
        self.model = setting("LLM_MODEL") or "gpt-6-astra"
        effort = setting("LLM_REASONING_EFFORT") or "low"
        self.reasoning_effort = None if effort == "omit" else effort
        self._client = openai.OpenAI(
            api_key=endpoint.key or "none",
            base_url=endpoint.url,
            default_query=endpoint.query,
            default_headers={"Authorization": f"Basic {endpoint.basic}"} if endpoint.basic else {},
            max_retries=0,
            timeout=CHECK_WITHIN_S,
        )
        self._task, self._image_topic = task, image_topic
        self._prompt = Prompt(task, image_topic)
        self.observed_topics = self._prompt.topics
        self._turns = _Turns()
        self._check()

    def _check(self) -> None:
        """Find a wrong key, URL or model without paying for a completion."""
        try:
            if self.model not in self._models():
                # Any server that knows the key, route and model rejects this as malformed.
                self._client.chat.completions.with_raw_response.create(
                    model=self.model, messages=[]
                )
        except openai.APIConnectionError as error:
            raise self._unusable(error.__cause__ or error, "XEBENCH_LLM_BASE_URL") from None
        except openai.APIStatusError as error:
            if error.status_code in (401, 403):
                raise self._unusable(error, "XEBENCH_LLM_API_KEY") from None
            if error.status_code in (404, 405, 501):
                raise self._unusable(error, "XEBENCH_LLM_BASE_URL and XEBENCH_LLM_MODEL") from None

    def _models(self) -> list[str]:
        """Empty where the server lacks the route, or the key may not use it."""
        try:
            return [model.id for model in self._client.models.list().data]
        except (openai.APIStatusError, AttributeError, TypeError, ValueError):
            return []

    def _unusable(self, error: BaseException, variables: str) -> InputError:
        said = describe(XebenchError(self._endpoint.scrub(str(error))))
        return InputError(f"{self.base_url} cannot be used ({said}); check {variables}")

    def join(self, run: RunFields) -> None:
        require_topics(run, [self._image_topic] if self._image_topic else [], "--llm-image")

    @property
    def last_trace(self) -> dict[str, Any] | None:
        return self._turns.trace

    def reset(self, task: str, trial_id: str) -> None:
        self._turns = _Turns()

    def act(self, observation: Observation) -> Action | None:
        turns, started = self._turns, time.monotonic()
        turns.trace = None
        spent_s = (observation.now_ns - observation.t0_ns) / 1e9
        left_s = self._task.limit_s - (0 if observation.metadata.get("paused") else spent_s)
        sent, traced = self._prompt.messages(observation, turns.done)
        request = {"model": self.model, "response_format": {"type": "json_object"}}
        if self.reasoning_effort:
            request["reasoning_effort"] = self.reasoning_effort
        trace: dict[str, Any] = {"model": self.model, "request": request | {"messages": traced}}
        try:
            body = self._send(request | {"messages": sent}, started + left_s, trace)
            action = self._read(body, trace)
        except Exception as error:
            trace["error"] = self._endpoint.scrub(str(error) or type(error).__name__)[:2000]
            raise XebenchError(trace["error"]) from None
        finally:
            trace["latency_ms"] = (time.monotonic() - started) * 1e3
            turns.trace = self._endpoint.scrub({"response": None} | trace)
        if action:
            turns.done.append(action)
        return action

    def _send(self, request: dict[str, Any], deadline: float, trace: dict[str, Any]) -> bytes:
        create = self._client.chat.completions.with_streaming_response.create
        for retries in count():
            trace["retries"] = retries
            try:
                # Just past the limit, so that the loop names a silent server a timeout.
                with create(**request, timeout=max(deadline - time.monotonic(), 0) + 0.5) as reply:
                    body = b""
                    for part in reply.iter_bytes():
                        if len(body := body + part) > MAX_REPLY_BYTES:
                            raise ValueError(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
                    return body
            except (openai.RateLimitError, openai.InternalServerError) as error:
                asked = error.response.headers.get("retry-after", "")
                pause_s = max(FIRST_RETRY_S * 2**retries, int(asked) if asked.isdecimal() else 0)
                if time.monotonic() + pause_s >= deadline:
                    raise
                time.sleep(pause_s)
        raise AssertionError

    def _read(self, body: bytes, trace: dict[str, Any]) -> Action | None:
        try:
            completion = msgspec.json.decode(body, type=_Completion)
            choice = completion.choices[0]
        except (msgspec.DecodeError, IndexError, RecursionError) as error:
            trace["response"] = body.decode(errors="replace")
            raise ValueError(f"the server's reply is no chat completion: {error}") from None
        trace |= {
            "response": choice.message.refusal or choice.message.content,
            "response_id": completion.id,
            "served_model": completion.model,
            "finish_reason": choice.finish_reason,
            "tokens": completion.usage,
        }
        if choice.message.refusal or choice.finish_reason == "content_filter":
            raise ValueError("the model refused")
        if choice.finish_reason == "length":
            raise ValueError("the model's reply was cut off")
        return self._prompt.parse(choice.message.content or "")

    def close(self) -> None:
        self._client.close()
