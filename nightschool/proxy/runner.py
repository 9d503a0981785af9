"""Runs the `command` environment: it starts the user's own agent and points it at a private proxy."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from nightschool.components.versions import Version
from nightschool.contract import Score, Task
from nightschool.envs.command import Command, CommandFailed
from nightschool.errors import NightschoolError
from nightschool.llm.budget import OutOfBudget
from nightschool.llm.failures import AgentOverran, CallFailed
from nightschool.llm.model import Model
from nightschool.proxy.relay import Relay
from nightschool.proxy.server import CHAT, EPISODE, Exchange, listening
from nightschool.proxy.upstream import Modelled
from nightschool.proxy.wire import Refused, parse_request
from nightschool.traces.trace import Trace
from nightschool.workspace import WorkspaceFolder


class CommandRunner:
    """Sends every call through `Model`, so that budgets, prices and outages work as for the reference agent."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        self._workspace, self._agent = workspace, workspace.config.require_agent()
        self._command = Command(workspace)
        self.tasks = self._command.tasks
        self._relays: dict[str, Relay] = {}
        self._address = ""

    async def describe(self, tasks: Sequence[Task]) -> Any:
        return self._command.describe()

    @asynccontextmanager
    async def running(self, model: Model) -> AsyncIterator[None]:
        async with listening([web.post(EPISODE + CHAT, self._chat)]) as self._address:
            yield

    async def run(self, task: Task, version: Version, header: Trace, model: Model) -> Trace:
        failures: list[Exception] = []

        def failed(error: Exception) -> None:
            failures.append(error)
            # An agent may recover from a full context. After any other failure its score would mean nothing.
            if not isinstance(error, AgentOverran):
                command.cancel()

        # The URL holds a secret and not the episode's id, so that one command cannot reach another's episode.
        name, upstream = secrets.token_hex(16), Modelled(model, self._agent, failed)
        relay = self._relays[name] = Relay(version, header, self._workspace, upstream, self._agent.max_steps)
        url = f"{self._address}{EPISODE.format(name=name)}/v1"
        command = asyncio.ensure_future(self._command.run(task, header.seed or 0, url))
        try:
            (outcome,) = await asyncio.gather(command, return_exceptions=True)
        finally:
            del self._relays[name]
        return _ended(relay, outcome, failures)

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        if (relay := self._relays.get(request.match_info["name"])) is None:
            raise Refused(404, "No episode is running at this URL. Use the one in NIGHTSCHOOL_URL.")
        exchange = Exchange(request, relay)
        return await exchange.respond(await exchange.answer(parse_request(await request.read())))


def _ended(relay: Relay, outcome: Score | BaseException, failures: list[Exception]) -> Trace:
    for failure in failures:
        if isinstance(failure, OutOfBudget):
            return relay.end("out_of_budget", error=str(failure))
        if isinstance(failure, NightschoolError):
            raise failure
        if not isinstance(failure, CallFailed):
            return relay.end("environment_error", error=f"the command's request cannot be sent: {failure!r}")
        if not isinstance(failure, AgentOverran):
            return relay.end("infrastructure_error", error=str(failure))
    if not isinstance(outcome, Score | CommandFailed):
        raise outcome
    score = outcome if isinstance(outcome, Score) else None
    if relay.out_of_steps:
        return relay.end("step_limit", score or 0.0)
    if failures and relay.failure:
        return relay.end("agent_error", score or 0.0, relay.failure)
    if score is None:
        return relay.end("environment_error", error=str(outcome))
    if relay.failure:
        return relay.end("infrastructure_error", error=relay.failure)
    if not relay.requests:
        unused = "the command printed a score, but sent no chat completion to the base URL in NIGHTSCHOOL_URL"
        return relay.end("environment_error", error=unused)
    return relay.end("stopped", score)
