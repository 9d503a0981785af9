"""Relays one episode between a client and the model. If memory fails, the request still goes through."""

import asyncio
import re
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nightschool.components.retrieval import Reminders
from nightschool.components.versions import Version
from nightschool.components.working_memory import WorkingMemory
from nightschool.contract import Score, Tool
from nightschool.formats import CHAT
from nightschool.formats.format import Body, chat_view
from nightschool.harness.episode import Episode
from nightschool.proxy.chains import Request
from nightschool.proxy.forwarding import Client
from nightschool.proxy.upstream import ModelFailed, Upstream
from nightschool.proxy.wire import Answer, Refused, answer_with
from nightschool.traces.chat import Message, text_of
from nightschool.traces.parts import recap
from nightschool.traces.redact import MASK
from nightschool.traces.text_calls import OBSERVATION, PYTHON, with_calls
from nightschool.traces.trace import Ending, Step, Trace, Usage
from nightschool.workspace import WorkspaceFolder

_CREDENTIAL = re.compile(r"authorization|key|token|secret")
_CANNOT_HOLD = (
    "This memory may hold a reply back, which it cannot do once the upstream has stored that reply in a `conversation` "
    "or runs it in the `background`. Use `previous_response_id`, or send the whole input."
)


class Relay:
    def __init__(
        self,
        version: Version,
        header: Trace,
        workspace: WorkspaceFolder,
        upstream: Upstream,
        max_steps: int | None = None,
        failed: Callable[[Exception], None] = lambda _: None,
    ) -> None:
        self.id, self.version = header.id, version
        self._header, self._config, self._upstream, self._max_steps = header, workspace.config, upstream, max_steps
        self._redactor, self._failed = workspace.redactor, failed
        self.turn = asyncio.Lock()
        """An episode is one conversation, so its requests take turns."""
        self.requests, self.out_of_steps = 0, False
        self.failure = ""
        """Why the agent's latest request got no reply. It is empty if there was one."""
        self._steps, self._has_tools, self._aside = 0, False, Usage()
        self._earlier_faults: tuple[str, ...] = ()
        self._recap: tuple[Step, ...] = ()
        self._episode = self._open(())

    async def exchange(self, request: Request, client: Client) -> Answer:
        try:
            return await self._exchange(request, client)
        except ModelFailed as refusal:
            self._failed(refusal.error)
            raise

    async def _exchange(self, request: Request, client: Client) -> Answer:
        async with self.turn:
            self.requests += 1
            if self._header.seed is not None and request.format is CHAT:
                request = replace(request, body=request.body | {"seed": self._header.seed})
            if self._is_aside(request):
                answer = await self._upstream.send(request, request.history, client)
                self._aside += answer.usage.but(cut_off=0)
                return answer
            self.failure = "the client left before the upstream answered"
            try:
                answer = await self._answer(request, client)
            except Refused as refusal:
                self.failure = self._redacted(str(refusal), client)
                raise
            self.failure = ""
            if answer.reply is None:
                said = self._redacted(answer.text, client)
                self.failure = f"the upstream gave no reply ({answer.status}): {said[-300:]}"
            return answer

    def fault(self, error: Exception) -> None:
        self._episode.fault(error)

    def end(self, ending: Ending, score: float | Score | None = None, error: str = "") -> Trace:
        trace = self._episode.end(ending, score, error)
        trace = trace.but(faults=self._earlier_faults + trace.faults, steps=self._recap + trace.steps)
        if not trace.steps or not self._aside.calls:
            return trace
        *earlier, last = trace.steps
        return trace.but(steps=(*earlier, last.but(usage=last.usage + self._aside)))

    def _redacted(self, text: str, client: Client) -> str:
        """Redact an error. The upstream may quote the client's API key, which the usual patterns may not match."""
        for name, value in client.headers.items():
            if _CREDENTIAL.search(name) and len(key := value.strip().rpartition(" ")[2]) >= 8:
                text = text.replace(key, MASK)
        return self._redactor.text(text)

    async def _answer(self, request: Request, client: Client) -> Answer:
        format, body = request.format, request.body
        self._begin(request)
        if self._may_hold():
            client = replace(client, pour=None)
            if body.get("conversation") or body.get("background"):
                raise Refused(400, _CANNOT_HOLD)
        if isinstance(body.get("tools"), list) and body["tools"]:
            request = replace(request, body=body | {"tools": self._episode.tools(body["tools"])})
        self._episode.format = format
        while self._steps != self._max_steps:
            answer = await self._draft(request, client)
            if answer.reply is None:
                return answer
            self._steps += 1
            if await self._episode.review_items(self._as_read(answer.reply, body), answer.usage) or client.pour:
                return answer
            if reads := self._episode.released(answer.reply):
                return answer_with(format, format.with_reply(answer.response, reads), body, answer.usage)
        await self._episode.aprepare(request.history)  # This records the last tool results in the trace.
        return self._last_word(request)

    async def _draft(self, request: Request, client: Client) -> Answer:
        while True:
            prepared = await self._episode.aprepare(request.history)
            try:
                answer = await self._upstream.send(request, prepared, client)
            except Refused as refusal:
                if not self._episode.adapts_to(str(refusal)):
                    raise
            else:
                if answer.status < 400 or not self._episode.adapts_to(answer.text):
                    return answer

    def _as_read(self, reply: list[Message], body: Body) -> list[Message]:
        return [with_calls(reply[0], text_of(reply[0].get("content")))] if _acts_in_text(body) else reply

    def _may_hold(self) -> bool:
        memory = self.version.memory
        checks = any(check.kind != "completion" for check in memory.checkers.checks)
        schema, reminds = memory.working_memory, "drafted_write" in memory.retrieval.reminders.cues
        holds = memory.skills or checks or reminds or schema.runbooks or not schema.stop_with_open_goals
        return bool(holds or schema.keep_aside_over)

    def _is_aside(self, request: Request) -> bool:
        """Say whether this is a side call outside the agent's tool loop, such as a summary. It is not a step."""
        if not self._has_tools or _schemas(request.body):
            return False
        return not any(message["role"] in ("tool", "function") for message in chat_view(request.history))

    def _begin(self, request: Request) -> None:
        """Restart the episode at the first request that has tools. Any requests before it count as side calls."""
        schemas = _schemas(request.body)
        try:
            if not self._has_tools and (schemas or not self._steps):
                self._has_tools = bool(schemas)
                self._header = self._header.but(instructions=request.format.instructions(request.body))
                episode = self._open(tuple(map(self._config.tools.tool, schemas)))
                earlier, self._episode, self._steps = self._episode.end("unknown"), episode, 0
                self._aside, self._earlier_faults = self._aside + earlier.usage, earlier.faults
            if not self._steps and self._header.source == "production":
                self._recap = recap(request.history, self._config.tools)
        except Exception as error:
            self.fault(error)

    def _open(self, tools: tuple[Tool, ...]) -> Episode:
        config, header, version = self._config, self._header.but(tools=tools), self.version
        if not tools:  # Without tools no goal can be completed, so turn off the features that would urge the agent on.
            quiet = version.memory.retrieval.but(reminders=Reminders())
            version = replace(version, memory=replace(version.memory, working_memory=WorkingMemory(), retrieval=quiet))
        placement = config.require_agent().placement
        return Episode(version, header, config.tools, config.memory.max_tokens, self._upstream.ask, None, placement)

    def _last_word(self, request: Request) -> Answer:
        """Answer past the step limit: first with text, so that the agent can stop and score, then with an error."""
        if self.out_of_steps:
            raise Refused(400, f"The episode has used its {self._max_steps} replies (agent.max_steps).")
        self.out_of_steps = True
        message = {"role": "assistant", "content": "I have reached my step limit."}
        completion = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._header.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
        }
        return answer_with(request.format, request.format.from_chat(completion), request.body, Usage())


def _acts_in_text(body: Body) -> bool:
    stops = body.get("stop") if isinstance(body.get("stop"), list) else [body.get("stop")]
    return not body.get("tools") and any(str(stop).strip().startswith(OBSERVATION[:-1]) for stop in stops or ())


def _schemas(body: Body) -> Any:
    return [{"name": PYTHON}] if _acts_in_text(body) else body.get("tools") or body.get("functions") or ()
