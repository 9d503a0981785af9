"""What the proxy adds to a call, and 64 episodes at once, on a scripted upstream: `python -m benchmarks.proxy`."""

import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import aiohttp

from nightschool.components.memory import Memory
from nightschool.components.skills import Skill
from nightschool.components.versions import Version
from nightschool.components.working_memory import WorkingMemory
from nightschool.contract import Tool
from nightschool.llm.formats import ANTHROPIC, CHAT, RESPONSES
from nightschool.llm.formats.format import Format
from nightschool.traces.trace import parse_trace
from tests.support.production import STATE_SERVER, state_server
from tests.support.server import Raw, ScriptedServer, call, completion
from tests.support.workspaces import make_workspace

STEPS, EPISODES, AT_ONCE = 20, 25, 64
TICKET = {"type": "object", "properties": {"ticket": {"type": "integer"}}}
TOOLS = [Tool(f"close_{n}", parameters=TICKET) for n in range(20)]
SKILLS = tuple(
    Skill(name=f"skill-{n}", description=f"On fault {n}.", body="Try again.", errors=(f"fault {n}x",))
    for n in range(1000)
)
LARGE = Memory(SKILLS, WorkingMemory(board="all", stop_with_open_goals=False))

Send = Callable[[dict[str, Any]], Awaitable[list[dict[str, Any]]]]


def script(format: Format, body: dict[str, Any]) -> Raw:
    step = (len(body[format.history_key]) - 1) // 2
    return Raw(
        200, json.dumps(format.from_chat(completion({"messages": []}, call("close_0", f"call_{step}", ticket=step))))
    )


async def episode(format: Format, send: Send, number: int) -> None:
    """Unnamed, and all open alike, which is the proxy's hardest case. Only the tool results tell them apart."""
    request = " ".join(f"Close ticket {n}." for n in range(STEPS))
    policy, messages = "Follow the policy. " * 300, [{"role": "user", "content": request}]
    body = {"model": "scripted", format.history_key: messages, "tools": list(map(format.tool, TOOLS))}
    if format is CHAT:
        messages.insert(0, {"role": "system", "content": policy})
    else:
        body["system" if format is ANTHROPIC else "instructions"] = policy
    for _ in range(STEPS):
        reply = await send(body)
        result = f"Episode {number}: closed. " + "Details. " * 100
        messages += [*reply, *format.results({format.view(reply)["tool_calls"][0]["id"]: result})]


async def drive(format: Format, direct: str, proxied: str) -> str:
    added: list[float] = []
    async with aiohttp.ClientSession(raise_for_status=True) as session:

        async def post(url: str, body: dict[str, Any]) -> list[dict[str, Any]]:
            async with session.post(f"{url}/{format.route}", json=body) as response:
                return format.reply(await response.json())

        async def both(body: dict[str, Any]) -> list[dict[str, Any]]:
            began = time.perf_counter()
            await post(direct, body)
            between = time.perf_counter()
            reply = await post(proxied, body)
            added.append(1000 * (time.perf_counter() - between - (between - began)))
            return reply

        for number in range(EPISODES):
            await episode(format, both, number)
        began = time.perf_counter()
        await asyncio.gather(*(episode(format, lambda body: post(proxied, body), EPISODES + n) for n in range(AT_ONCE)))
        rate = AT_ONCE * STEPS / (time.perf_counter() - began)
    p99 = quantiles(added, n=100)[-1]
    return f"adds {median(added):.1f} ms (p99 {p99:.1f}); {AT_ONCE} at once: {rate:.0f} calls/s with no error"


def children_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(format: Format, memory: Memory, state: str | None = None) -> str:
    before, agent = children_seconds(), {"model": "anthropic/scripted"} if format is ANTHROPIC else {}
    with tempfile.TemporaryDirectory() as folder, ScriptedServer(partial(script, format)) as upstream:
        workspace = make_workspace(Path(folder), upstream.url, None, agent=agent, production={"state": state})
        workspace.versions.activate(workspace.versions.save(Version.of(memory)).id)
        line = [sys.executable, "-m", "nightschool", "proxy", "--port", "0", "--json"]
        with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as proxy:
            try:
                url = json.loads("".join(proxy.stdout.readline() for _ in range(3)))["url"]
                figures = asyncio.run(drive(format, upstream.url, url))
                if state:
                    return figures  # A proxy leaves its open episodes in a shared store.
            finally:
                proxy.terminate()
        traces = [parse_trace(path.read_text()) for path in workspace.spool.waiting()]
    results = ({observation.content for _, observation in trace.observations()} for trace in traces)
    whole = sum(
        len(t.steps) == STEPS and len(own) == 1 and not t.faults for t, own in zip(traces, results, strict=True)
    )
    cpu = 1000 * (children_seconds() - before) / (STEPS * (EPISODES + AT_ONCE))
    return f"{figures}; {cpu:.1f} ms of CPU a call; {whole} of {EPISODES + AT_ONCE} traces whole and unmixed"


if __name__ == "__main__":
    for format in (CHAT, RESPONSES, ANTHROPIC):
        print(f"{format.route}, starting memory: {measure(format, Memory())}", flush=True)
    print(f"board and 1,000 skills: {measure(CHAT, LARGE)}", flush=True)
    if STATE_SERVER:
        with state_server() as url:
            print(f"starting memory, shared state: {measure(CHAT, Memory(), url)}")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
