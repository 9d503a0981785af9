"""The relay, with a real client on one side and scripted answerers, which run the real script, on the other."""

import asyncio
import json
import re
import subprocess
from contextlib import asynccontextmanager

import openai
import pytest
from aiohttp.test_utils import TestServer

from benchmarks.relay.desk import Desk
from benchmarks.relay.seats import breaches
from benchmarks.relay.server import application, write_script

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def user(text):
    return {"role": "user", "content": text}


def tags(shown):
    return re.findall(r"REQUEST (\w+)", shown)


class Relay:
    def __init__(self, script, url):
        self.script, self.client = script, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

    async def run(self, *words, text=""):
        done = await asyncio.to_thread(subprocess.run, [self.script, *words], input=text.encode(), capture_output=True)
        return done.stdout.decode()

    async def join(self, seats=1):
        while f"\n{seats} seats need" not in await self.run("status"):
            await asyncio.sleep(0.02)
        shown = await self.run("join")
        return re.search(r"relay (\S+) reply", shown)[1], shown

    def ask(self, messages, **labels):
        headers = {f"x-relay-{name}": value for name, value in ({"patience": "0"} | labels).items()}
        asked = self.client.chat.completions.create(model="m", messages=messages, tools=TOOLS, extra_headers=headers)
        return asyncio.ensure_future(asked)


@asynccontextmanager
async def served(folder, replay=False):
    app = application(Desk(folder, str(folder / "relay")), replay)
    async with asyncio.timeout(60), TestServer(app, host="127.0.0.1") as server:
        url = str(server.make_url(""))
        yield Relay(write_script(folder, url), url)


async def tool_loop(relay):
    question, rules = user("Is it warm in Zürich?"), "".join(f"Rule {n} is a rather long one.\n" for n in range(40))
    first = await relay.ask([question, user(f"{rules}Nothing is done.")], episode="e")
    drafted = first.choices[0].message
    result = {"role": "tool", "tool_call_id": drafted.tool_calls[0].id, "content": "31 degrees"}
    history = [question, drafted.model_dump(exclude_none=True), result]
    final = await relay.ask([*history, user(f"{rules}One is done.")], episode="e")
    assert 350 < first.usage.prompt_tokens < final.usage.prompt_tokens < 500  # The whole request counts each time.
    return json.loads(drafted.tool_calls[0].function.arguments), final.choices[0].message.content


def test_an_answerer_sees_only_what_is_new_and_the_run_can_be_repeated_without_it(tmp_path):
    async def scenario():
        async with served(tmp_path) as relay:
            asked = asyncio.ensure_future(tool_loop(relay))
            key, first = await relay.join()
            assert "Zürich" in first and '"weather"' in first and "Rule 20" in first
            (tag,) = tags(first)
            for text, complaint in [
                (f"@@ {tag} call rm", "offers no tool 'rm'"),
                (f"@@ {tag} call weather {{", "not JSON"),
                (f"@@ {tag} say", "empty"),
                ("@@ 123 say Yes", "no open request"),
                ("Yes", "must start with"),
            ]:
                assert complaint in await relay.run(key, "reply", text=text)
            call = f'@@ {tag} call weather {{"days": 1}}\n@@ arg in\n"Z"\n  \\n\n'
            second = await relay.run(key, "reply", text=call)
            assert "31 degrees" in second and "One is done." in second
            assert not any(old in second for old in ("Zürich", "Rule 20", "weather"))
            assert "Zürich" in await relay.run(key, "whole")
            assert "FINISHED" in await relay.run(key, "reply", text=f"@@ {tags(second)[0]} say\nYes.\n")
            assert await asked == ({"days": 1, "in": '"Z"\n  \\n'}, "Yes.")
        async with served(tmp_path, replay=True) as relay:
            assert await tool_loop(relay) == await asked
            for request, complaint in [
                ({"messages": [user("New")]}, "was recorded"),
                ({"messages": []}, "list of messages"),
                ({"messages": [user("New")], "stream": True}, "does not stream"),
                ({"messages": [user("New")], "extra_headers": {"Origin": "null"}}, "web pages"),
            ]:
                with pytest.raises(openai.APIStatusError, match=complaint):
                    await relay.client.chat.completions.create(model="m", **request)

    asyncio.run(scenario())


def test_no_answerer_sees_two_arms_roles_splits_memories_or_tasks_of_one_family(tmp_path):
    base = {"arm": "bare", "role": "agent", "split": "test", "version": "v1"}
    differences = [{"arm": "gepa"}, {"role": "side"}, {"split": "train"}, {"version": "v2"}]
    episodes = [base | {"task": task} for task in ("a:1", "a:2", "b:1", "b:2")]
    episodes += [base | {"task": f"c{n}:1"} | other for n, other in enumerate(differences)]

    async def scenario():
        async with served(tmp_path) as relay:
            asked = [relay.ask([user(f"Do <{own['task']}>")], episode=own["task"], **own) for own in episodes]
            while sum(map(int, re.findall(r"(\d+) open", await relay.run("status")))) < len(episodes):
                await asyncio.sleep(0.02)
            seen = []
            for left in range(6, 0, -1):
                key, shown = await relay.join(left)
                seen.append(sorted(re.findall(r"Do <(\w+):", shown)))
                assert "FINISHED" in await relay.run(
                    key, "reply", text="".join(f"@@ {t} say Ok\n" for t in tags(shown))
                )
            await asyncio.gather(*asked)
            return sorted(seen)

    assert asyncio.run(scenario()) == [["a", "b"], ["a", "b"], ["c0"], ["c1"], ["c2"], ["c3"]]
    assert not list(breaches(tmp_path))
    for path in tmp_path.glob("requests/*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"seat": 1}))
    assert len(list(breaches(tmp_path))) == 2


def test_a_long_request_comes_whole_in_pages_and_a_released_seat_passes_it_on(tmp_path):
    async def scenario():
        async with served(tmp_path) as relay:
            asked = relay.ask([user("ж" * 50_000)])
            lost, _ = await relay.join()
            await relay.run("release", "1")
            key, shown = await relay.join()
            assert "FINISHED" in await relay.run(lost, "reply", text=f"@@ {tags(shown)[0]} say Late")
            pages = [shown, *[await relay.run(key, "page", number) for number in re.findall(r" page (\d+)\n", shown)]]
            assert max(len(page.encode()) for page in pages) < 30_000 and "".join(pages).count("ж") == 50_000
            await relay.run(key, "reply", text=f"@@ {tags(shown)[0]} say Read")
            assert (await asked).choices[0].message.content == "Read"

    asyncio.run(scenario())


async def kept_waiting(relay, reply):
    """One answerer replies, and its patience runs out while a second has a request open."""
    first, shown = await relay.join()
    waiting = asyncio.ensure_future(relay.run(first, "reply", text=f"@@ {tags(shown)[0]} {reply}"))
    second, shown = await relay.join()
    await asyncio.sleep(0.6)
    return first, waiting, second, shown


def test_an_answerer_stays_while_another_plays_the_user_of_its_episode(tmp_path):
    async def conversation(relay):
        history = [user("Hello")]
        for role in ("agent", "user", "agent"):
            reply = await relay.ask(history, role=role, episode="e", follows="episode", patience="0.5")
            history = [*history, user(reply.choices[0].message.content)]

    async def scenario():
        async with served(tmp_path) as relay:
            asked = asyncio.ensure_future(conversation(relay))
            agent, waiting, customer, shown = await kept_waiting(relay, "say Your name?")
            leaving = asyncio.ensure_future(relay.run(customer, "reply", text=f"@@ {tags(shown)[0]} say Ada"))
            shown = await waiting
            assert "Ada" in shown
            assert "FINISHED" in await relay.run(agent, "reply", text=f"@@ {tags(shown)[0]} say Thanks")
            assert "FINISHED" in await leaving
            await asked

    asyncio.run(scenario())


def test_an_investigator_s_answerer_stays_while_a_reader_works_for_it(tmp_path):
    async def investigation(relay):
        labels = {"role": "meta", "episodes": "1", "follows": "training", "calls": "0.5"}
        await relay.ask([user("Investigate")], **labels)
        await relay.ask([user("Read")], **labels)
        await relay.ask([user("Investigate"), user("The notes")], **labels)

    async def scenario():
        async with served(tmp_path) as relay:
            asked = asyncio.ensure_future(investigation(relay))
            key, waiting, reader, shown = await kept_waiting(relay, "call weather {}")
            assert "FINISHED" in await relay.run(reader, "reply", text=f"@@ {tags(shown)[0]} say Noted")
            shown = await waiting
            assert "The notes" in shown
            await relay.run(key, "reply", text=f"@@ {tags(shown)[0]} say Done")
            await asked

    asyncio.run(scenario())
