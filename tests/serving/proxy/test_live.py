"""What a live agent meets at the proxy: a withheld call, a restart, a slow model."""

import json
import threading

import pytest

from nightschool.components.checkers import Checkers
from nightschool.components.working_memory import WorkingMemory
from nightschool.llm.formats import ANTHROPIC, CHAT, RESPONSES
from nightschool.serving.proxy import server as http
from nightschool.traces.trace import OUT_OF_DRAFTS
from tests.harness.driver import NEVER
from tests.serving.proxy.test_formats import MESSAGES
from tests.serving.proxy.test_production import get, stored
from tests.serving.proxy.test_service import BOARD, closing, opening
from tests.support.providers import Claude, OpenAI
from tests.support.server import Raw, call, completion, say

ORDERS = " ".join(f"Refund order {n}." for n in range(30))
REFUND = {"type": "function", "name": "refund", "parameters": {"type": "object"}}
USER = {"role": "user", "content": "Refund order 12."}


@pytest.mark.parametrize(
    ("format", "body"),
    [
        (CHAT, opening()),
        (RESPONSES, {"input": [USER], "tools": [REFUND]}),
        (RESPONSES, {"input": [{"type": "additional_tools", "role": "developer", "tools": [REFUND]}, USER]}),
    ],
)
def test_when_the_drafts_run_out_the_turn_ends_in_words_and_the_records_say_so(proxy, server, format, body):
    version = proxy.activate(checkers=Checkers(checks=[NEVER]))
    server.script = OpenAI(lambda _: call("refund", order=12))
    reply = format.view(format.reply(json.loads(proxy.post(body, f"/v1/{format.route}").text)))
    assert not reply.get("tool_calls") and "I did not run refund" in str(reply["content"])
    assert f'nightschool_withheld_total{{version="{version}"}} 1.0' in get(f"{proxy.address}/metrics")
    (trace,) = proxy.stop().values()
    assert [step.action for step in trace.steps] == ["held"] * 3 and trace.steps[-1].rulings[-1].check == OUT_OF_DRAFTS
    assert trace.tools and trace.ending == "stopped"


def test_a_choice_that_no_check_has_seen_never_reaches_the_client(proxy, server):
    def two_choices(body):
        answer = completion(body, say("No."))
        answer["choices"].append({"index": 1, "message": call("refund", order=12), "finish_reason": "tool_calls"})
        return Raw(200, json.dumps(answer))

    def reasons():
        return [own["finish_reason"] for own in json.loads(proxy.post(opening() | {"n": 2}).text)["choices"]]

    server.script = two_choices
    assert reasons() == ["stop", "tool_calls"]
    proxy.activate(checkers=Checkers(checks=[NEVER]))
    assert reasons() == ["stop"]


def refund_next(proxy, body, path="/v1/messages"):
    response = proxy.post(body, path)
    assert response.status == 200, response.text
    items = ANTHROPIC.reply(json.loads(response.text))
    body["messages"] += [*items, *ANTHROPIC.results({items[0]["content"][-1]["id"]: "Refunded."})]


def in_turn(chat):
    return call("refund", order=sum(message["role"] == "tool" for message in chat["messages"]))


@pytest.mark.parametrize("path", ["/v1/messages", "/episodes/a/v1/messages"])
def test_kept_notes_outlive_a_restart_and_their_cap_without_a_refusal(claude, server, path):
    server.script, proxy = Claude(in_turn), claude()
    proxy.activate(working_memory=WorkingMemory(board="all"))
    body = MESSAGES | {"tools": MESSAGES["tools"][:1], "messages": [{"role": "user", "content": ORDERS}]}
    for step in range(8):
        refund_next(proxy, body, path)
        if step in (1, 5):
            proxy.stop()
            proxy = claude()
    proxy.stop()
    assert not server.script.refusals and 1 < json.dumps(server.requests[-1]).count("Next request") < 8
    assert [len(trace.steps) for trace in stored(proxy.workspace)] == [8]


def test_thinking_whose_notes_are_gone_for_good_is_left_out(claude, server):
    server.script, proxy = Claude(in_turn), claude()
    proxy.activate(working_memory=WorkingMemory(board="next"))
    body = MESSAGES | {"tools": MESSAGES["tools"][:1], "messages": [{"role": "user", "content": ORDERS}]}
    for step in range(5):
        refund_next(proxy, body, "/episodes/a/v1/messages")
        if step == 1:
            proxy.post(b"", "/episodes/a/end")
    assert len(server.script.refusals) == 1


def test_an_episode_that_ends_takes_its_stored_responses_along(proxy, server):
    server.script = lambda body: Raw(404, "404 page not found") if "input" in body else call("refund", order=12)
    first = json.loads(proxy.post({"input": "Hello."}, "/episodes/a/v1/responses").text)
    chained = {"previous_response_id": first["id"], "input": RESPONSES.results({"call_1": "Refunded."})}
    assert proxy.post(chained, "/episodes/a/v1/responses").status == 200
    proxy.post({"score": 1}, "/episodes/a/score")
    assert "no longer has" in proxy.post(chained, "/episodes/a/v1/responses").text


@pytest.mark.parametrize(("answer", "ending"), [(closing(1), "[DONE]"), (Raw(429, "slow down"), "429: slow down")])
def test_a_buffered_stream_is_kept_alive(proxy, server, monkeypatch, answer, ending):
    monkeypatch.setattr(http, "KEEP_ALIVE_SECONDS", 0.01)
    release = threading.Event()
    server.script = lambda _: release.wait(60) and answer
    proxy.activate(working_memory=BOARD)
    with proxy.open(opening(stream=True)) as response:
        assert response.readline() == b": keep-alive\n"
        release.set()
        assert ending in response.read().decode()
