"""The reference agent in a world, on a scripted model."""

import asyncio
import json
import sqlite3
import sys
import threading
from types import SimpleNamespace

import pytest

from nightschool import Score, Task, Tool, ToolResult
from nightschool.components.versions import Version
from nightschool.envs.guarded import guarded
from nightschool.envs.runner import ReferenceRunner
from nightschool.llm.model import connect
from nightschool.traces.trace import Trace
from tests.harness.driver import NEVER, batch, memory, skill
from tests.support.server import Raw, call, say
from tests.support.workspaces import make_workspace

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TASK = Task("t", "Refund order 11. Ship order 22.", data={"answer": "top secret"})


class Shop:
    instructions = "Help."
    tools = (Tool("refund", "", ORDER, writes=True), Tool("ship", "", ORDER, writes=True), Tool("done"))

    def __init__(self, **replaced):
        self.called, self.closed = [], False
        vars(self).update(replaced)

    def call(self, name, arguments):
        self.called.append(name)
        return ToolResult("Fine.")

    def reply(self, text):
        return None

    def score(self):
        return 1

    def close(self):
        self.closed = True


def environment_of(start):
    return SimpleNamespace(tasks=lambda: [TASK], start=start)


@pytest.fixture
def run(tmp_path, server, monkeypatch):
    def run(world, *replies, remembered=None, **agent):
        left = list(replies)
        server.script = lambda _: left.pop(0) if left else say("Done.")
        start = world if callable(world) else lambda task, seed: world
        monkeypatch.setitem(sys.modules, "shop", SimpleNamespace(make=lambda: environment_of(start)))
        workspace = make_workspace(tmp_path, server.url, "shop:make", agent=agent)
        header = Trace(id="e", seed=7, conversation=workspace.config.agent.conversation)
        with connect(workspace.config.agent, tmp_path) as model:
            return asyncio.run(ReferenceRunner(workspace).run(TASK, Version.of(remembered or memory()), header, model))

    return run


def test_version_0_changes_nothing_that_the_model_sees(run, server):
    assert run(Shop(), call("refund", order=11)).passed
    assert [[m["role"], m.get("content")] for m in server.requests[-1]["messages"]] == [
        ["system", "Help."],
        ["user", TASK.prompt],
        ["assistant", None],
        ["tool", "Fine."],
    ]
    assert len(server.requests) == 2 and server.requests[0]["seed"] == 7
    assert "top secret" not in json.dumps(server.requests)


def test_a_held_write_never_reaches_the_tool_nor_does_its_batch(run):
    shop, refund = Shop(), call("refund", "a", order=11)
    trace = run(shop, refund, batch(call("ship", "b", order=22), refund), remembered=memory(checks=[NEVER]))
    assert shop.called == []
    assert [step.action for step in trace.steps] == ["held", "held", "stopped"]


def test_the_board_skills_and_held_drafts_never_enter_history(run, server):
    remembered = memory([skill(tools=["refund"])], board="all", tell_when_finished=True)
    refund = call("refund", "a", order=11)
    trace = run(Shop(), refund, refund, call("ship", "b", order=22), remembered=remembered)
    assert "Mind the rules." in trace.steps[1].context
    history = server.requests[-1]["messages"][:-1]
    assert [message["role"] for message in history] == ["system", "user", *["assistant", "tool"] * 2]
    for request, step in zip(server.requests, trace.steps, strict=True):
        *sent, added = request["messages"]
        assert sent == history[: len(sent)] and added["content"] == step.context


def test_reasoning_blocks_pass_untouched(run, server):
    thought = {
        "reasoning_content": "Hm.",
        "thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "s"}],
    }
    run(Shop(), call("refund", order=11) | thought, remembered=memory(board="next"))
    assert thought.items() <= server.requests[-1]["messages"][2].items()


def test_a_bad_call_is_the_agents_failure_and_leaves_a_history_that_providers_take(run, server):
    shop, broken = Shop(), call("refund")
    broken["tool_calls"][0]["function"]["arguments"] = '{"order": '
    trace = run(shop, call("explode"), call("refund", order="x"), broken)
    assert shop.called == [] and not trace.missing
    assert [seen.ok for _, seen in trace.observations()] == [False] * 3
    assert server.requests[-1]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("schema", [{"type": "int"}, {"$ref": "#/nowhere"}])
def test_under_a_broken_schema_the_world_judges_the_call(run, schema):
    shop = Shop(tools=[Tool("refund", "", {"properties": {"order": schema}})])
    assert run(shop, call("refund", order=11)).passed and shop.called == ["refund"]


def test_an_episode_ends_at_a_terminal_tool_or_the_step_limit_and_is_scored(run):
    assert len(run(Shop(), call("done"), call("ship", order=22)).steps) == 1
    trace = run(Shop(), *[call("ship", order=22)] * 3, max_steps=2)
    assert (trace.ending, trace.score) == ("step_limit", 1)


def test_a_lost_call_is_no_failure_of_the_task_and_a_full_context_is(run):
    assert run(Shop(), Raw(400)).missing
    assert run(Shop(), Raw(400, '{"error": {"message": "exceeds the available context"}}')).failed


def test_an_async_world_can_hold_a_conversation(run):
    answers = ["Yes.", None]

    def later(function):
        async def method(*arguments):
            await asyncio.sleep(0)
            return function(*arguments)

        return method

    shop = Shop(opening=later(lambda: "Refund order 5."), reply=later(lambda _: answers.pop(0)))
    shop.call, shop.close, shop.score = later(shop.call), later(shop.close), later(lambda: Score(0.5, "so-so"))
    trace = run(later(lambda *_: shop), say("Sure?"), call("refund", order=5), conversation=True)
    assert [step.user for step in trace.steps] == [("Refund order 5.",), ("Yes.",), ()]
    assert (trace.score, trace.feedback, shop.called, shop.closed) == (0.5, "so-so", ["refund"], True)


def raising(error):
    def method(*_):
        raise error

    return method


async def cancelled(*_):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("method", "replacement", "cause"),
    [
        ("call", raising(KeyError("order")), "call() raised KeyError"),
        ("call", raising(SystemExit(3)), "SystemExit"),
        ("call", raising(StopIteration()), "StopIteration"),
        ("call", raising(asyncio.CancelledError()), "CancelledError"),
        ("call", cancelled, "CancelledError"),
        ("call", lambda *_: "text", "must give ToolResult"),
        ("reply", lambda _: False, "must give str or None"),
        ("score", lambda: 85, "not a number from 0 to 1"),
        ("score", lambda: float("nan"), "not a number from 0 to 1"),
        ("tools", [{"name": "refund"}], "nightschool.Tool"),
    ],
)
def test_a_fault_in_a_world_costs_that_episode_only(run, method, replacement, cause):
    shop = Shop(**{method: replacement})
    trace = run(shop, call("refund", order=11))
    assert trace.missing and cause in trace.error and shop.closed


def test_a_world_that_hangs_costs_that_episode_only(run):
    over = threading.Event()
    for hang in (lambda *_: over.wait(60), lambda *_: asyncio.sleep(60)):
        trace = run(Shop(call=hang), call("refund", order=11), environment_timeout=0.3)
        assert trace.missing and "environment_timeout" in trace.error
    assert run(Shop()).passed
    over.set()


def test_a_score_stands_when_closing_fails(run):
    assert run(Shop(close=raising(OSError()))).passed


def test_an_interrupted_night_does_not_wait_for_a_hung_world():
    entered, over = threading.Event(), threading.Event()
    shop = Shop(call=lambda *_: entered.set() or over.wait(30))

    async def episode():
        async with guarded(environment_of(lambda *_: shop), TASK, 0, 60) as world:
            await world.call("refund", {})

    async def interrupt():
        task = asyncio.create_task(episode())
        await asyncio.to_thread(entered.wait)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(interrupt()) and not shop.closed
    over.set()


def test_a_world_keeps_to_one_thread_and_cannot_change_its_task(run):
    def start(task, seed):
        task.data.clear()
        database = sqlite3.connect(":memory:")
        return Shop(score=lambda: database.execute("select 1").fetchone()[0], close=database.close)

    assert run(start).passed and TASK.data
