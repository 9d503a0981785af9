"""Relays one episode between a client and the model. If memory fails, the request still goes through."""

import asyncio
import re
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from nightschool.components.retrieval import Reminders
from nightschool.components.versions import Version
from nightschool.components.working_memory import WorkingMemory
from nightschool.contract import Score, Tool
from nightschool.frozen import Frozen
from nightschool.llm.formats import CHAT
from nightschool.llm.formats.format import Body, chat_view
from nightschool.serving.checkpoint import Checkpoint, Resumable
from nightschool.serving.drafting import drafted
from nightschool.serving.proxy.chains import ChainedRequest
from nightschool.serving.proxy.forwarding import Client
from nightschool.serving.proxy.upstream import ModelFailed, Upstream
from nightschool.serving.proxy.wire import Answer, Refused, answer_with
from nightschool.store.workspace import WorkspaceFolder
from nightschool.traces.chat import Message
from nightschool.traces.redact import MASK
from nightschool.traces.text_calls import OBSERVATION, PYTHON
from nightschool.traces.trace import Ending, Trace, Usage

SUBAGENT_HEADER = "x-claude-code-agent-id"

_CREDENTIAL = re.compile(r"authorization|key|token|secret")
_CANNOT_HOLD = (
    "This memory may hold a reply back, which it cannot do once the upstream has stored that reply in a `conversation` "
    "or runs it in the `background`. Use `previous_response_id`, or send the whole input."
)


class SavedRelay(Frozen):
    """What one request has added to an episode."""

    aside: Usage
    checkpoint: Checkpoint | None = None
    """A side call has none, because it may run beside a step that another proxy takes."""
    failure: str = ""
    waits_at: str | None = None


class _NoDraft(Exception):
    """The upstream's answer has nothing to review, and goes to the client as it is."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer.text if answer.status >= 400 else "")
        self.answer = answer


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
        self._turn = asyncio.Lock()
        self.requests, self.out_of_steps = 0, False
        self.failure = ""
        """Why the agent's latest request got no reply. It is empty if there was one."""
        self._began, self._aside = False, Usage()
        self._written_aside, self._stepped, self._counted_faults = Usage(), False, 0
        self.waited = 0.0
        """The seconds spent waiting for the upstream."""
        self.session = self._open(())

    def entry(self, whole: bool) -> SavedRelay:
        """With `whole`, it does not rest on any earlier entry."""
        earlier, self._written_aside = Usage() if whole else self._written_aside, self._aside
        counts = {
            key: getattr(self._aside, key) - getattr(earlier, key) for key in ("calls", "input_tokens", "output_tokens")
        }
        aside, stepped, self._stepped = Usage(**counts, usd=None if counts["calls"] else 0), self._stepped, False
        checkpoint = self.session.checkpoint(whole) if whole or stepped else None
        return SavedRelay.model_construct(aside=aside, checkpoint=checkpoint, failure=self.failure)

    def at_rest(self) -> SavedRelay:
        """What a later part of the episode goes on from, once the trace so far has been spooled."""
        checkpoint = self.session.checkpoint(whole=True).but(recalled=self.session.replies, unspent=Usage())
        return SavedRelay.model_construct(aside=Usage(), checkpoint=checkpoint)

    def resume(self, entries: Sequence[SavedRelay]) -> None:
        """Call it on a new relay that has the header of the episode's entries."""
        self.session = self._open(self._header.tools)
        self.session.resume([entry.checkpoint for entry in entries if entry.checkpoint])
        self.failure = next(entry for entry in reversed(entries) if entry.checkpoint).failure
        self._began, self._counted_faults = True, len(self.session.faults)
        self._aside = self._written_aside = sum((entry.aside for entry in entries), Usage())

    async def exchange(self, request: ChainedRequest, client: Client) -> Answer:
        try:
            return await self._exchange(request, client)
        except ModelFailed as refusal:
            self._failed(refusal.error)
            raise

    def count_faults(self) -> int:
        """Those that are new since the last call."""
        counted, self._counted_faults = self._counted_faults, len(self.session.faults)
        return self._counted_faults - counted

    def fault(self, error: Exception) -> None:
        self.session.fault(error)

    def end(self, ending: Ending, score: float | Score | None = None, error: str = "") -> Trace:
        """The trace so far. The episode can go on, should that fail to be stored."""
        trace = self.session.trace(ending, score, error)
        if not trace.steps or not self._aside.calls:
            return trace
        *earlier, last = trace.steps
        return trace.but(steps=(*earlier, last.but(usage=last.usage + self._aside)))

    async def _exchange(self, request: ChainedRequest, client: Client) -> Answer:
        async with self._turn:
            self.requests += 1
            if self._header.seed is not None and request.format is CHAT:
                request = replace(request, body=request.body | {"seed": self._header.seed})
            if self._is_aside(request):
                answer = await self._send(request, request.history, client)
                self._aside += answer.usage.but(cut_off=0)
                return answer
            self._stepped, self.failure = True, "the client left before the upstream answered"
            try:
                answer = await self._answer(request, client)
            except _NoDraft as error:
                answer = error.answer
                self._aside += answer.usage
            except Refused as refusal:
                self.failure = self._redacted(str(refusal), client)
                raise
            self.failure = ""
            if answer.reply is None:
                said = self._redacted(answer.text, client)
                self.failure = f"the upstream gave no reply ({answer.status}): {said[-300:]}"
            return answer

    async def _answer(self, request: ChainedRequest, client: Client) -> Answer:
        format, body, answers = request.format, request.body, list[Answer]()
        with self.session.survived():
            self._begin(request)
        session = self.session
        session.format, session.acts_in_text = format, self._acts_in_text(request)
        if isinstance(body.get("tools"), list) and body["tools"]:
            request = replace(request, body=body | {"tools": session.tools(body["tools"])})
        if session.can_hold():
            client = replace(client, pour=None)
            if body.get("conversation") or body.get("background"):
                raise Refused(400, _CANNOT_HOLD)

        async def send(prepared: list[Message]) -> tuple[list[Message], Usage]:
            answers.append(answer := await self._send(request, prepared, client))
            if answer.reply is None and answer.status < 300 and not client.pour:  # It may hold a call, unchecked.
                raise Refused(502, "The upstream's answer was cut short or could not be read. Send the request again.")
            if answer.reply is None or format.is_paused(answer.response):
                raise _NoDraft(answer)
            return answer.reply, answer.usage

        news = session.read(request.history, format.instructions(body), client.headers.get(SUBAGENT_HEADER, ""))
        items, last_words = await drafted(session, news, send, self._max_steps)
        if last_words:
            return self._saying(last_words, request, answers[-1].usage)
        if items is None:
            return self._past_the_limit(request)
        if items is not (last := answers[-1]).reply:
            return answer_with(format, format.with_reply(last.response, items), body, last.usage)
        if session.can_hold() and len(choices := last.response.get("choices", ())) > 1:  # Only the first was checked.
            return answer_with(format, last.response | {"choices": choices[:1]}, body, last.usage)
        return last

    def _redacted(self, text: str, client: Client) -> str:
        """Redact an error. The upstream may quote the client's API key, which the usual patterns may not match."""
        for name, value in client.headers.items():
            if _CREDENTIAL.search(name) and len(key := value.strip().rpartition(" ")[2]) >= 8:
                text = text.replace(key, MASK)
        return self._redactor.text(text)

    def _acts_in_text(self, request: ChainedRequest) -> bool:
        stops = request.body.get("stop") or request.body.get("stop_sequences")
        signs = (
            str(stop).strip().startswith(OBSERVATION[:-1]) for stop in (stops if isinstance(stops, list) else [stops])
        )
        return not request.schemas() and (self._config.require_agent().calls_in_text or any(signs))

    def _schemas(self, request: ChainedRequest) -> list[Any]:
        return [{"name": PYTHON}] if self._acts_in_text(request) else request.schemas()

    def _is_aside(self, request: ChainedRequest) -> bool:
        """Say whether this is a side call outside the agent's tool loop, such as a title. It is not a step."""
        if not self.session.header.tools or self._schemas(request):
            return False
        return not any(message["role"] in ("tool", "function") for message in chat_view(request.history))

    def _begin(self, request: ChainedRequest) -> None:
        """Restart the episode at the first request that has tools. Any requests before it count as side calls."""
        schemas = self._schemas(request)
        if self.session.header.tools or (self._began and not schemas):
            return
        self._header, self._began = self._header.but(instructions=request.format.instructions(request.body)), True
        earlier = self.session.trace("unknown")
        self.session = self._open(tuple(map(self._config.tools.tool, schemas)))
        self.session.faults += earlier.faults
        self._aside += earlier.usage

    async def _send(self, request: ChainedRequest, prepared: list[Message], client: Client) -> Answer:
        began = time.monotonic()
        try:
            return await self._upstream.send(request, prepared, client)
        finally:
            self.waited += time.monotonic() - began

    def _open(self, tools: tuple[Tool, ...]) -> Resumable:
        config, header, version = self._config, self._header.but(tools=tools), self.version
        if not tools:  # Without tools no goal can be completed, so turn off the features that would urge the agent on.
            quiet = version.memory.retrieval.but(reminders=Reminders())
            version = replace(version, memory=replace(version.memory, working_memory=WorkingMemory(), retrieval=quiet))
        placement = config.require_agent().placement
        return Resumable(version, header, config.tools, config.memory.max_tokens, self._upstream.ask, placement)

    def _past_the_limit(self, request: ChainedRequest) -> Answer:
        """First a text, so that the agent can stop and score, and then an error."""
        if self.out_of_steps:
            raise Refused(400, f"The episode has used its {self._max_steps} replies (agent.max_steps).")
        self.out_of_steps = True
        return self._saying("I have reached my step limit.", request, Usage())

    def _saying(self, words: str, request: ChainedRequest, usage: Usage) -> Answer:
        """A reply that the proxy writes in the agent's name."""
        counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
        completion: Body = {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self._header.model,
            "choices": [{"index": 0, "message": {"role": "assistant", "content": words}, "finish_reason": "stop"}],
            "usage": counts | {"total_tokens": usage.tokens},
        }
        return answer_with(request.format, request.format.from_chat(completion), request.body, usage)
