"""A pair shares its replies. The scripted agent answers at random, as a real model does whatever the seed."""

import asyncio
import json
import random
import re
import sys
import time
from dataclasses import dataclass, replace

import pytest

from nightschool import Task, Tool, ToolResult, Workspace
from nightschool.components.memory import Memory
from nightschool.components.retrieval import Retrieval, Rule
from nightschool.components.skills import Skill
from nightschool.components.triggers import Trigger
from nightschool.components.versions import Version
from nightschool.components.working_memory import WorkingMemory
from nightschool.flows.episodes.job import Job
from nightschool.flows.lifecycle import open_run
from nightschool.observer import Observer
from tests.support.logs import desk, logged, make_desk, write_logs
from tests.support.providers import Claude
from tests.support.server import call, say
from tests.support.workspaces import make_workspace

KEY = "sk-proj-" + "a1B2" * 10
BARE = Version.of(Memory())
LUCK = random.Random(0)


def hint(**errors):
    """A version with a skill for each of these errors of `look`."""
    skills = (
        Skill(name=name, description=name, body=text, tools=("look",), errors=(name,)) for name, text in errors.items()
    )
    return Version.of(Memory(skills=tuple(skills)))


@dataclass
class Doors:
    """Of twelve doors, three are locked and three are stuck. With `flaky`, any of them is locked half the time."""

    clock: bool = False
    user: bool = False
    flaky: bool = False
    secret: bool = False

    def tasks(self):
        return [Task(f"door-{n}", f"Open door {n}.", split="heldout", data={"n": n}) for n in range(12)]

    def start(self, task, seed):
        state = ("locked", "stuck", "", "")[task.data["n"] % 4]
        return Door(self, LUCK.choice(["locked", ""]) if self.flaky else state, task.prompt)


@dataclass
class Door:
    kind: Doors
    state: str
    request: str
    said: str = ""
    instructions = "Open doors."
    tools = (Tool("knock"), Tool("look"))

    def call(self, name, arguments):
        if name == "look":
            return ToolResult(f"Error: it is {self.state}", ok=False) if self.state else ToolResult("Open.")
        return ToolResult(f"{time.time_ns() * self.kind.clock} {KEY * self.kind.secret}")

    def opening(self):
        return f"Hello, I am user {LUCK.random() * self.kind.user}. {self.request}"

    def reply(self, text):
        self.said = text

    def score(self):
        return float(not self.state or "push" in self.said)


def porter(body):
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if len(results) < 2:
        return call(("knock", "look")[len(results)], f"call_{LUCK.random()}")
    return say(f"{LUCK.random()} {results[0]}" + " push" * ("Push." in json.dumps(body)))


@pytest.fixture
def doors(tmp_path, server):
    server.script = porter
    return lambda **tables: make_workspace(tmp_path, server.url, f"{__name__}:Doors", **tables)


def pairs(home, *versions, edited=None, incumbent=BARE):
    """Each version's pairs, and the run. A run that is not done keeps its replies, so this one is left open."""
    found = []

    async def work():
        async with open_run(home, "evaluate", Observer()) as run:
            for version in versions:
                tasks = run.tasks.split("heldout")[:12]
                jobs = [(Job(task, incumbent, "evaluate-1"), Job(task, version, "evaluate-1")) for task in tasks]
                found.append(list((await run.rollouts.pairs(jobs, "Pairs", edited)).values()))
            run.journal.save()
            assert run.journal.budget.episodes == run.journal.run.episodes
            found.append(run.journal.run)
            raise InterruptedError

    with pytest.raises(InterruptedError):
        asyncio.run(work())
    return found


def gains(found):
    return sorted(pair.candidate.score - pair.incumbent.score for pair in found if pair.acted)


@pytest.mark.parametrize("dask", [None, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_only_what_follows_the_patch_s_first_act_is_paid_for(doors, server, dask):
    home = doors(dask=dask, agent={"input_usd_per_million": 1, "output_usd_per_million": 1})

    locked, stuck, run = pairs(home, hint(locked="Push."), hint(stuck="Wait."))

    assert (gains(locked), gains(stuck)) == ([1, 1, 1], [0, 0, 0])
    assert (run.episodes, run.usage.calls, len(server.requests)) == (12 + 6, 36 + 6, 36 + 6)
    assert run.usage.usd == pytest.approx(run.usage.tokens / 1e6)
    assert {pair.candidate.usage.calls for pair in locked} == {3}


def test_a_run_that_resumes_shares_the_replies_that_it_had(doors, server):
    cut, _ = pairs(doors(budget={"max_episodes": 13}), hint(locked="Push."))
    whole, run = pairs(doors(), hint(locked="Push."))

    assert (len(cut), len(whole), gains(whole)) == (10, 12, [1, 1, 1])
    assert (run.episodes, len(server.requests)) == (15, 39)


@pytest.mark.parametrize("clock", [False, True])
def test_an_edit_pays_only_where_it_differs_from_the_patch_that_it_replaces(doors, server, clock):
    home, first = doors(options={"clock": clock}), hint(locked="Push.", stuck="Wait.")
    _, before = pairs(home, first)

    found, after = pairs(home, hint(locked="Push.", stuck="Push."), edited=first)

    assert (gains(found), after.episodes - before.episodes) == ([1] * 6, 3)


@pytest.mark.parametrize("noise", ["clock", "user"])
def test_a_world_that_never_repeats_itself_still_gives_ties_for_nothing(doors, noise):
    found, run = pairs(doors(options={noise: True}), hint(locked="Push."))
    assert (gains(found), run.episodes) == ([1, 1, 1], 15)


def on_doors(*numbers):
    """A version that says to push, where a trigger of its own finds one of these doors in the request."""
    trigger = Trigger(name="heavy", means=f"The user asks about a door out of {numbers}.")
    rule = Rule(name="push", event="turn", when="triggers.heavy", skills=("push",))
    skill = Skill(name="push", description="push", body="Push.")
    return Version.of(Memory((skill,), WorkingMemory(triggers=(trigger,)), Retrieval(rules=(rule,))))


def porter_with_a_reader(body):
    if body.get("tools"):
        return porter(body)
    text = json.dumps(body["messages"])
    door, heavy = re.search(r"Open door (\d+)", text), re.findall(r"\d+", re.search(r"out of \((.*?)\)", text)[1])
    return say(json.dumps({"kinds": [{"kind": "heavy", "quote": door[0]}] * (door[1] in heavy)}))


@pytest.mark.parametrize("clock", [False, True])
@pytest.mark.parametrize(("before", "wins"), [(BARE, [1, 1, 1]), (on_doors(0), [1, 1])])
def test_a_new_trigger_costs_no_episode_where_it_stays_silent(doors, server, clock, before, wins):
    server.script = porter_with_a_reader

    found, run = pairs(doors(options={"clock": clock}), on_doors(0, 4, 8), incumbent=before)

    assert (gains(found), run.episodes) == (wins, 12 + len(wins))
    assert sum("tools" not in body for body in server.requests) == 12 * (1 if before == BARE else 2)
    assert {pair.candidate.usage.calls for pair in found} == {4}


def test_a_useless_patch_that_speaks_after_bad_luck_gets_no_second_chance(doors):
    found, run = pairs(doors(options={"flaky": True, "clock": True}), hint(locked="Wait."))

    assert set(gains(found)) == {0}
    assert run.episodes > 12 + len(gains(found)), "no episode strayed, so this shows nothing"


def test_replies_that_quote_a_secret_are_shared_whole_and_stored_unreadable(doors, server):
    home = doors(options={"secret": True})

    found, run = pairs(home, hint(locked="Push."))

    assert (gains(found), run.episodes, len(server.requests)) == ([1, 1, 1], 15, 39)
    assert not any(KEY.encode() in file.read_bytes() for file in home.data.rglob("*") if file.is_file())


def test_side_calls_are_shared_and_a_new_one_alone_makes_no_episode(doors, server):
    server.script = lambda body: porter(body) if body.get("tools") else say('{"requests": ["Open the door"]}')
    reading = Memory(working_memory=BARE.memory.working_memory.but(goals="model"))
    hinting = replace(reading, skills=hint(locked="Push.").memory.skills)

    silent, speaking, run = pairs(doors(), Version.of(reading), Version.of(hinting))

    assert (gains(silent), gains(speaking), run.episodes) == ([], [1, 1, 1], 15)
    assert len(server.requests) == 36 + 12 + 3


def test_the_replies_go_when_no_test_is_open(doors):
    async def finished():
        async with open_run(home, "evaluate", Observer()):
            assert list(home.data.glob("replies/*"))

    pairs(home := doors(), BARE)
    asyncio.run(finished())
    assert not list(home.data.glob("replies/*"))


COMMAND = """
import http.client, json, os, sys, uuid
task, (_, _, address, path) = json.load(sys.stdin), os.environ["NIGHTSCHOOL_URL"].split("/", 3)
def post(route, **body):
    link = http.client.HTTPConnection(address)
    link.request("POST", f"/{path}/{route}", json.dumps(body), {"Content-Type": "application/json"})
    return json.load(link.getresponse())
messages, schema = [{"role": "user", "content": task["prompt"]}], {"type": "object", "properties": {}}
for result in ("Knocked.", "Error: it is locked" if task["id"] == "0" else "Open.", ""):
    if sys.argv[1] == "openai":
        tools = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in ("knock", "look")]
        reply = post("chat/completions", messages=messages, tools=tools)["choices"][0]["message"]
        answers = [{"role": "tool", "tool_call_id": c["id"], "content": result} for c in reply.get("tool_calls") or ()]
    else:
        tools, client = [{"name": name, "input_schema": schema} for name in ("knock", "look")], str(uuid.uuid4())
        body = {"messages": messages, "tools": tools, "max_tokens": 99, "metadata": {"user_id": client}}
        blocks = post("messages", **body)["content"]
        reply, uses = {"role": "assistant", "content": blocks}, [b["id"] for b in blocks if b["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": id, "content": result} for id in uses]
        answers = [{"role": "user", "content": results}]
    messages += [reply, *answers]
print(int("push" in json.dumps(reply)))
"""


@pytest.mark.parametrize("family", ["openai", "anthropic"])
def test_a_command_shares_its_replies_through_the_proxy(tmp_path, server, family):
    server.script = porter if family == "openai" else Claude(porter)
    (tmp_path / "agent.py").write_text(COMMAND)
    rows = (json.dumps({"id": n, "prompt": f"Open door {n}.", "split": "heldout"}) for n in range(2))
    (tmp_path / "tasks.jsonl").write_text("\n".join(rows))
    command = {"run": [sys.executable, "-S", "agent.py", family], "tasks": "tasks.jsonl", "sandboxed": True}
    home = make_workspace(tmp_path, server.url, "command", command=command, agent={"model": f"{family}/scripted"})

    found, run = pairs(home, hint(locked="Push."))

    assert (gains(found), run.episodes, len(server.requests)) == ([1], 3, 7)


def test_recordings_share_the_agent_s_replies_and_the_judge_s(tmp_path, server):
    server.script = desk
    home = make_desk(tmp_path / "desk", server.url)
    Workspace(home.root).ingest(write_logs(tmp_path / "a.jsonl", [logged(n, 2) | {"score": 0} for n in range(12)]))
    pairs(home, BARE)
    before = len(server.requests)
    reading = Memory(working_memory=BARE.memory.working_memory.but(goals="model"))
    server.script = lambda body: say('{"requests": []}')

    found, _ = pairs(home, Version.of(reading))

    assert found and gains(found) == [] and len(server.requests) - before == len(found)


def test_a_header_can_name_the_episode(doors, server):
    found, _ = pairs(doors(agent={"headers.X-Whose": "{split}/{task}/{version}/{episode}"}), BARE)

    named = {f"heldout/{pair.incumbent.task}/{BARE.id}/{pair.incumbent.id}" for pair in found}
    assert {headers["x-whose"] for headers in server.headers} == named
