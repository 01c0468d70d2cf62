import base64
import dataclasses
import json
import socket
import time
from pathlib import Path

import pytest

import xebench
from core_support import SteppedBody, reasons
from policy_support import chat, completion, http_server, next_key, state_of
from xebench import Event
from xebench.tasks import keypress

KEY = "sk-very-secret-key"


@pytest.fixture
def run(monkeypatch):
    for name in ("BASE_URL", "API_KEY", "MODEL", "REASONING_EFFORT"):
        monkeypatch.delenv(f"XEBENCH_LLM_{name}", raising=False)
        monkeypatch.delenv(f"DEXBENCH_LLM_{name}", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def call(url, task="keypress-ldr", **options):
        monkeypatch.setenv("XEBENCH_LLM_BASE_URL", url)
        return xebench.run(task, "llm", **{"trials": 1, "run_id": "r"} | options)

    return call


def traces():
    events = xebench.read_events("runs/r/trial-001.mcap", ["/dexbench/policy_trace"])
    return [event.data for event in events]


@pytest.mark.parametrize("task", ["keypress-ldr", "piano-seq"])
@pytest.mark.parametrize("body", [{"rig": "sim-slim"}, {"rig": "leap", "emulate": True}])
def test_a_model_that_reads_the_state_succeeds(run, task, body):
    if body["rig"] == "leap":
        body = body | {"rig": "leap-piano" if task == "piano-seq" else "leap-keyboard"}
    with chat() as server:
        done = run(f"{server.url}/v1", task, seed=1, **body)
    assert reasons(done) == ["success"]
    listing, first = server.requests[:2]
    assert (listing.path, first.path) == ("/v1/models", "/v1/chat/completions")
    assert first.headers["Authorization"] == f"Bearer {KEY}"
    assert (first.body["model"], first.body["reasoning_effort"]) == ("gpt-6-astra", "low")
    assert max(len(json.dumps(request.body)) for request in server.requests) < 1500
    trace = traces()[0]
    assert trace["request"] == first.body and json.loads(trace["response"])["finger"] == "index"
    assert trace["tokens"] == {"total_tokens": 7} and trace["latency_ms"] > 0
    assert done["summary"]["trials"][0]["timing"]["inference_ms"]["count"] >= 3


def test_a_model_can_pick_and_place_from_what_the_prompt_says(run):
    def plan(request):
        state = state_of(request)
        height = state["object_height"] / 2 - state["held_object_centre_from_palm"][2]
        grasp = {"action": "grasp", "grasp_type": state["grasp_type"]}
        steps = [
            {"action": "move_eef", "position": [*state["zone_a_centre"], height]},
            grasp | {"closure": 1},
            {"action": "move_eef", "position": [*state["tray_centre"], height]},
            grasp | {"closure": 0},
        ]
        return completion([*steps, {"action": "stop"}][len(state["your_actions_so_far"])])

    with chat(plan) as server:
        assert reasons(run(server.url, "pick-place-ab", trials=3)) == ["success"] * 3
    assert state_of(server.requests[1])["palm_position_and_rotation"] == [0.35, 0, 0.25, 0, 0, 0]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (completion(None, refusal="I cannot"), "refused"),
        (completion('{"action": "pr', "length"), "cut off"),
        (completion("Sure! Press index."), "not an allowed action"),
        (completion({"action": "press", "finger": "thumb"}), "thumb"),
        (completion({"action": "joints", "hand": [0, 0, 0, 0]}), "joints"),
        (completion("x" * (2 << 20)), "1 MiB"),
        ({"choices": []}, "no chat completion"),
        ((400, {"error": {"message": "bad request"}}), "bad request"),
        ((429, {}, {"Retry-After": "60"}), "429"),
    ],
    ids=range(9),
)
def test_a_bad_reply_fails_the_trial_and_keeps_its_trace(run, reply, words):
    body = SteppedBody()
    with chat(lambda _: reply) as server:
        (trial,) = run(server.url, adapter=body)["summary"]["trials"]
    assert (trial["reason"], trial["invalid"], body.actions) == ("policy_error", False, [])
    assert words in trial["error"] and words in traces()[0]["error"]
    assert len(server.requests) == 2


def test_a_silent_server_ends_at_the_limit_and_its_request_is_kept(run):
    with chat(lambda _: time.sleep(3)) as server:
        quick = dataclasses.replace(keypress.TASK, id="quick", limit_s=0.3)
        assert reasons(run(server.url, quick, rig="sim-slim")) == ["timeout"]
    assert "timed out" in traces()[0]["error"]


def test_a_busy_server_is_tried_again(run):
    busy = [(503, {}), (429, {})]
    with chat(lambda request: busy.pop() if busy else next_key(request)) as server:
        assert reasons(run(server.url, rig="sim-slim", seed=1)) == ["success"]
    assert [trace["retries"] for trace in traces()] == [2, 0, 0]


@pytest.mark.parametrize(
    ("listing", "posting", "words"),
    [(401, 401, "API_KEY"), (404, 403, "API_KEY"), (404, 404, "BASE_URL"), (200, 404, "MODEL")],
)
def test_a_wrong_key_url_or_model_is_found_before_any_trial(run, listing, posting, words):
    def answer(request):
        return (posting if request.body else listing), {"data": [], "error": f"not {KEY}"}

    with http_server(answer) as server, pytest.raises(xebench.InputError, match=words) as caught:
        run(server.url)
    assert KEY not in str(caught.value) and not Path("runs").exists()
    assert not any(request.body["messages"] for request in server.requests if request.body)


def test_a_server_that_is_not_there_is_found_before_any_trial(run):
    with socket.socket() as closed, pytest.raises(xebench.InputError, match="BASE_URL"):
        closed.bind(("127.0.0.1", 0))
        run(f"http://127.0.0.1:{closed.getsockname()[1]}")


def test_a_server_without_a_model_list_is_used_all_the_same(run):
    def answer(request):
        if not request.body:
            return 404, b"no such route"
        return next_key(request) if request.body["messages"] else (400, {})

    with http_server(answer) as server:
        assert reasons(run(server.url)) == ["success"]


def test_no_credential_is_stored_even_if_the_server_echoes_it(run):
    def echo(request):
        return 400, {"error": f"{request.path} {request.headers['Authorization']} {KEY} hunter22"}

    with chat(echo) as server:
        url = server.url.replace("//", "//someone:hunter22@") + f"/{KEY}/v1?token=query-secret+q%2F"
        done = run(url, encoding="json")
    login = base64.b64encode(b"someone:hunter22").decode()
    assert server.requests[-1].path.endswith("/v1/chat/completions?token=query-secret+q%2F")
    assert server.requests[-1].headers["Authorization"] == f"Basic {login}"
    stored = f"{done}{xebench.read_events('runs/r/trial-001.mcap')}"
    stored += Path("runs/r/trial-001.mcap").read_text("latin-1")
    assert "***" in stored
    assert not any(secret in stored for secret in (KEY, "hunter22", "query-secret", login))


def test_the_latest_image_is_sent_but_only_named_in_the_trace(run):
    class Seeing(SteppedBody):
        def reset(self, *trial):
            image = {"data": bytes(48), "encoding": "rgb8", "width": 4, "height": 4}
            self.unread = [Event("/camera/a", self.now(), image)]
            return super().reset(*trial)

    with chat(lambda _: completion({"action": "stop"})) as server:
        run(server.url, adapter=Seeing(), llm_image="/camera/a")
        with pytest.raises(xebench.InputError, match="--llm-image needs /camera/a"):
            run(server.url, run_id="mock", llm_image="/camera/a")
    url = server.requests[1].body["messages"][1]["content"][1]["image_url"]["url"]
    assert base64.b64decode(url.removeprefix("data:image/jpeg;base64,"))[:2] == b"\xff\xd8"
    assert "base64" not in str(traces())
