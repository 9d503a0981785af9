"""Relays one episode between a client and the model. If memory fails, the request still goes through."""

import asyncio
import re
import time
import uuid
from dataclasses import replace

from nightschool.components.retrieval import Reminders
from nightschool.components.versions import Version
from nightschool.components.working_memory import WorkingMemory
from nightschool.contract import Score, Tool
from nightschool.harness.episode import Episode
from nightschool.proxy.upstream import Client, Upstream
from nightschool.proxy.wire import Answer, Body, Refused, answer_with
from nightschool.traces.chat import Message
from nightschool.traces.parts import recap
from nightschool.traces.redact import MASK
from nightschool.traces.trace import Ending, Step, Trace, Usage
from nightschool.workspace import WorkspaceFolder

_CREDENTIAL = re.compile(r"authorization|key|token|secret")


class Relay:
    def __init__(
        self,
        version: Version,
        header: Trace,
        workspace: WorkspaceFolder,
        upstream: Upstream,
        max_steps: int | None = None,
    ) -> None:
        self.id, self.version = header.id, version
        self._header, self._config, self._upstream, self._max_steps = header, workspace.config, upstream, max_steps
        self._redactor = workspace.redactor
        self.turn = asyncio.Lock()
        """An episode is one conversation, so its requests take turns."""
        self.requests, self.out_of_steps = 0, False
        self.failure = ""
        """Why the agent's latest request got no reply. It is empty if there was one."""
        self._steps, self._has_tools, self._aside = 0, False, Usage()
        self._earlier_faults: tuple[str, ...] = ()
        self._recap: tuple[Step, ...] = ()
        self._episode = self._open(())

    async def exchange(self, body: Body, client: Client) -> Answer:
        async with self.turn:
            self.requests += 1
            if self._header.seed is not None:
                body = body | {"seed": self._header.seed}
            if self._is_aside(body):
                answer = await self._upstream.send(body, client)
                self._aside += answer.usage.but(cut_off=0)
                return answer
            self.failure = "the client left before the upstream answered"
            try:
                answer = await self._answer(body, client)
            except Refused as refusal:
                self.failure = self._redacted(str(refusal), client)
                raise
            self.failure = ""
            if answer.message is None:
                said = self._redacted(answer.content[-64_000:].decode(errors="replace"), client)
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

    async def _answer(self, body: Body, client: Client) -> Answer:
        self._learn_tools(body)
        if not self._steps and self._header.source == "production":
            try:
                self._recap = recap(body["messages"], self._config.tools)
            except Exception as error:
                self.fault(error)
        client = replace(client, pour=None) if self._may_hold() else client
        offered = (
            {"tools": self._episode.tools(body["tools"])}
            if isinstance(body.get("tools"), list) and body["tools"]
            else {}
        )
        while self._steps != self._max_steps:
            prepared = await self._episode.aprepare(body["messages"])
            answer = await self._upstream.send(body | offered | {"messages": prepared}, client)
            if answer.message is None:
                return answer
            self._steps += 1
            if await self._episode.areview(answer.message, answer.usage) or client.pour:
                return answer
            if reads := self._episode.reads_of(answer.message):
                return self._own_answer(reads, body, answer.usage)
        await self._episode.aprepare(body["messages"])  # This records the last tool results in the trace.
        return self._last_word(body)

    def _may_hold(self) -> bool:
        memory = self.version.memory
        checks = any(check.kind != "completion" for check in memory.checkers.checks)
        schema, reminds = memory.working_memory, "drafted_write" in memory.retrieval.reminders.cues
        holds = memory.skills or checks or reminds or schema.runbooks or not schema.stop_with_open_goals
        return bool(holds or schema.keep_aside_over)

    def _is_aside(self, body: Body) -> bool:
        """Say whether this is a side call outside the agent's tool loop, such as a summary. It is not a step."""
        in_loop = any(message["role"] in ("tool", "function") for message in body["messages"])
        return self._has_tools and not (in_loop or body.get("tools") or body.get("functions"))

    def _learn_tools(self, body: Body) -> None:
        """Restart the episode at the first request that has tools. Any requests before it count as side calls."""
        if self._has_tools or not (schemas := body.get("tools") or body.get("functions")):
            return
        self._has_tools = True
        try:
            episode = self._open(tuple(map(self._config.tools.tool, schemas)))
        except Exception as error:
            self.fault(error)
        else:
            earlier, self._episode, self._steps = self._episode.end("unknown"), episode, 0
            self._aside, self._earlier_faults = earlier.usage, earlier.faults

    def _open(self, tools: tuple[Tool, ...]) -> Episode:
        config, header, version = self._config, self._header.but(tools=tools), self.version
        if not tools:  # Without tools no goal can be completed, so turn off the features that would urge the agent on.
            quiet = version.memory.retrieval.but(reminders=Reminders())
            version = replace(version, memory=replace(version.memory, working_memory=WorkingMemory(), retrieval=quiet))
        return Episode(version, header, config.tools, config.memory.max_tokens, self._upstream.ask)

    def _last_word(self, body: Body) -> Answer:
        """Answer past the step limit: first with text, so that the agent can stop and score, then with an error."""
        if self.out_of_steps:
            raise Refused(400, f"The episode has used its {self._max_steps} replies (agent.max_steps).")
        self.out_of_steps = True
        return self._own_answer({"role": "assistant", "content": "I have reached my step limit."}, body, Usage())

    def _own_answer(self, message: Message, body: Body, usage: Usage) -> Answer:
        """An answer with a message that the upstream did not send as it stands."""
        counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
        finish = "tool_calls" if message.get("tool_calls") else "stop"
        completion = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._header.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": counts | {"total_tokens": usage.tokens},
        }
        return answer_with(completion, body, usage)
