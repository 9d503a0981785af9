"""What particular providers need, and how they fail. Their answers are scripted, in the shapes that they document."""

import asyncio
import json
import threading
import time

import pytest

from nightschool.config import BudgetConfig
from nightschool.llm import model as module
from nightschool.llm.budget import Budget, OutOfBudget
from nightschool.llm.failures import AgentOverran, ModelDown
from tests.llm.test_model import BODY, PRICED, TOOLS, complete, failure, in_turn, model_at
from tests.support.providers import Claude, OpenAI
from tests.support.server import Raw, call, completion, say


@pytest.fixture(autouse=True)
def _keys(monkeypatch, waits):
    for name in ("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GATEWAY"):
        monkeypatch.setenv(name, "made up")


def finished(reason, message=None, **usage):
    response = completion(BODY, message or say(""))
    response["choices"][0]["finish_reason"] = reason
    return Raw(200, json.dumps(response | ({"usage": usage} if usage else {})))


def test_params_and_headers_reach_the_provider(server):
    params = {"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}}
    complete(server.url, params=params, headers={"X-Gateway": "key ${GATEWAY}"})
    assert params.items() <= server.requests[0].items() and "key made up" in server.headers[0].values()


def test_ollama_gets_its_context_size_as_an_option(server):
    server.script = lambda _: Raw(200, json.dumps({"message": say("Hi."), "done": True, "model": "m"}))
    complete(server.url.removesuffix("/v1"), model="ollama_chat/m", params={"num_ctx": 16384})
    assert server.requests[server.paths.index("/api/chat")]["options"]["num_ctx"] == 16384


def test_claude_is_asked_to_think_and_to_cache(server):
    server.script, thinking = Claude(lambda _: say("Hi.")), {"type": "enabled", "budget_tokens": 1024}
    body = {"messages": [{"role": "system", "content": "Help."}, *BODY["messages"]]}
    complete(server.url.removesuffix("/v1"), body, model="anthropic/claude-haiku-4-5", params={"thinking": thinking})
    (sent,) = server.requests
    assert sent["thinking"] == thinking
    assert "cache_control" in sent["system"][-1] and "cache_control" in sent["messages"][-1]["content"][-1]


def test_a_model_that_takes_tools_only_through_the_responses_api_gets_them_there(server):
    provider = OpenAI(lambda _: call("refund", order=20))
    refusal = failure(400, "Function tools are not supported in /v1/chat/completions. Please use /v1/responses.")
    server.script = lambda body: provider(body) if "input" in body else refusal
    model = model_at(server.url)
    for _ in range(2):
        assert asyncio.run(model.complete(BODY | {"tools": TOOLS})).message["tool_calls"]
    assert server.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]


def test_cached_and_reasoning_tokens_have_their_own_prices(server):
    counts = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1050}
    server.script = lambda _: finished("stop", say("Hi."), **counts, prompt_tokens_details={"cached_tokens": 900})
    assert complete(server.url, cached_usd_per_million=100, **PRICED).usage.usd == pytest.approx(0.1 + 0.09 + 0.1)
    listed = complete(server.url, model="openai/gpt-6-luna").usage.usd
    assert listed == pytest.approx(
        100 * 1e-7 + 900 * 1e-8 + 50 * model_at("http://127.0.0.1", model="openai/gpt-6-luna").prices[1]
    )


def test_a_call_that_timed_out_is_paid_for(server, silence):
    in_turn(server, silence)
    model = model_at(server.url, timeout=0.3, max_tokens=100, **PRICED)
    answered = asyncio.run(model.complete(BODY)).usage.usd
    assert model.budget.spent.usd > answered + 100 * 0.002


def test_a_wait_in_milliseconds_and_one_in_geminis_body_are_honoured(server, waits):
    in_turn(server, Raw(429, headers={"retry-after-ms": 250, "retry-after": 1}))
    complete(server.url)
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]
    answer = {"candidates": [{"content": {"parts": [{"text": "Hi."}]}, "finishReason": "STOP"}], "usageMetadata": {}}
    in_turn(server, Raw(429, json.dumps({"error": {"code": 429, "details": details}})), Raw(200, json.dumps(answer)))
    complete(server.url, model="gemini/scripted")
    assert waits == [0.25, 37]


def test_an_empty_account_stops_at_once_even_when_only_the_code_says_so(server):
    error = {"message": "You exceeded your current quota.", "type": "insufficient_quota", "code": "insufficient_quota"}
    server.script = lambda _: Raw(429, json.dumps({"error": error}))
    with pytest.raises(ModelDown, match="no credit"):
        complete(server.url)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        ("gemini/m", Raw(200, '{"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}], "usageMetadata": {}}')),
        ("openai/m", Raw(400, '{"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}}')),
        ("openai/m", finished("content_filter")),
    ],
)
def test_a_malformed_call_or_a_filtered_reply_is_the_models_own_failure(server, model, answer):
    server.script = lambda _: answer
    with pytest.raises(AgentOverran):
        complete(server.url, model=model)


def test_a_reply_that_ends_in_the_providers_error_is_asked_for_again(server):
    in_turn(server, finished("error", say("Half a")))
    assert complete(server.url).message["content"] == "Hi."


def test_an_outage_is_waited_out_for_ten_minutes_or_until_the_budget_ends(server, waits):
    server.script = lambda _: Raw(529) if sum(waits) < 120 else say("Hi.")
    assert complete(server.url).message["content"] == "Hi."
    server.script = lambda _: Raw(529)
    waits.clear()
    with pytest.raises(ModelDown):
        complete(server.url)
    assert 540 < sum(waits) < 660
    model = model_at(server.url)
    model.budget = Budget(BudgetConfig(max_minutes=1), seconds=59.8)
    with pytest.raises(OutOfBudget):
        asyncio.run(model.complete(BODY))


def test_a_busy_server_with_one_slot_is_not_taken_for_dead(server, monkeypatch):
    monkeypatch.setattr(module, "GREETING_SECONDS", 0.01)
    slot = threading.Lock()

    def slowly(_):
        with slot:
            time.sleep(0.2)
        return say("Hi.")

    async def crowd():
        return await asyncio.gather(*(model.complete(BODY) for _ in range(4)))

    server.script, model = slowly, model_at(server.url)
    assert len(asyncio.run(crowd())) == len(server.requests) == 4
