"""One episode of the within-task loop, turned inside out so that any agent can drive it."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from types import TracebackType
from typing import Any, Self

from nightschool.components.versions import Version
from nightschool.contract import Score, Tool
from nightschool.harness.listing import Ask, ask_configured_model, list_requests
from nightschool.harness.loop import Loop
from nightschool.traces.chat import Message, as_message, calls_of, text_of
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Ending, Trace, Usage
from nightschool.workspace import Workspace


class Episode:
    """Open one with `Episode.open`. Then, for each model call: `prepare`, call the model, `review`.

    Messages are in the OpenAI chat format. The memory version is fixed when the episode opens.
    """

    def __init__(
        self,
        version: Version,
        header: Trace,
        conventions: Conventions,
        max_tokens: int,
        ask: Ask | None = None,
        record: Callable[[Trace], None] | None = None,
    ) -> None:
        self._header = header.but(version=version.id)
        self._conventions, self._ask, self._record = conventions, ask, record
        self._lists_goals = version.memory.working_memory.goals == "model"
        self._loop = Loop(version.memory, header.tools, header.conversation, conventions, max_tokens)
        self._writes = {tool.name: tool.writes for tool in header.tools}
        self._read_up_to: tuple[int, Message] | None = None
        self._listed: dict[str, list[str]] = {}
        self._usage, self._sent_at = Usage(), time.monotonic()
        self._faults: list[str] = []
        self._trace: Trace | None = None

    @classmethod
    def open(
        cls,
        workspace: str | PathLike[str] = ".",
        *,
        tools: Iterable[Tool | Mapping[str, Any]] = (),
        task: str = "",
        id: str | None = None,
        model: str | None = None,
    ) -> Self:
        """An episode on the workspace's active version. `tools` are `Tool`s or OpenAI tool schemas."""
        home = Workspace.open(workspace)
        config, agent = home.config, home.config.agent
        header = Trace(
            id=id or uuid.uuid4().hex,
            task=task,
            model=model or (agent.model if agent else ""),
            conversation=bool(agent and agent.conversation),
            tools=tuple(map(config.tools.tool, tools)),
        )
        ask = ask_configured_model(home)
        return cls(home.versions.active(), header, config.tools, config.memory.max_tokens, ask, home.spool.put)

    @property
    def id(self) -> str:
        return self._header.id

    @property
    def version(self) -> str:
        return self._header.version or ""

    def prepare(self, messages: Sequence[Any]) -> list[Any]:
        """The messages to send: yours, untouched, and at the end whatever memory adds to this request."""
        if self._lists_goals and self._unlisted(messages):
            with ThreadPoolExecutor(1) as thread:  # The caller's thread may already run an event loop.
                thread.submit(asyncio.run, self._list_goals(messages)).result()
        return self._prepare(messages)

    async def aprepare(self, messages: Sequence[Any]) -> list[Any]:
        """`prepare`, without blocking on the model call that lists goals."""
        if self._lists_goals:
            await self._list_goals(messages)
        return self._prepare(messages)

    def review(self, reply: Any, usage: Any = None) -> bool:
        """Whether to act on the model's reply. If not, drop it and `prepare` again: the agent is told why."""
        message = as_message(reply)
        calls = [call.but(writes=self._is_write(call.name)) for call in calls_of(message)]
        spent, self._usage = self._usage + _usage(usage), Usage()
        return self._loop.review(text_of(message.get("content")), calls, spent, time.monotonic() - self._sent_at)

    def observe(self, call_id: str, content: str, ok: bool | None = None) -> None:
        """A tool's result. Needed only to say `ok` yourself: `prepare` also reads results from the messages."""
        self._loop.observe(call_id, content, not self._conventions.is_error(content) if ok is None else ok)

    def may_stop(self) -> bool:
        """For a loop with a stop signal of its own. `review` already checks a reply that stops."""
        return self._loop.may_stop()

    def finish(self, score: float | Score | None = None) -> None:
        """Spool the trace. A score can also come later, by `id`."""
        self.end("stopped", score)

    async def afinish(self, score: float | Score | None = None) -> None:
        await asyncio.to_thread(self.finish, score)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        self.end("infrastructure_error" if error else "stopped", error=repr(error) if error else "")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type | None, error: BaseException | None, stack: TracebackType | None) -> None:
        await asyncio.to_thread(self.__exit__, kind, error, stack)

    def end(self, ending: Ending, score: float | Score | None = None, error: str = "") -> Trace:
        """Internal: the finished trace. Only the first call counts."""
        if self._trace is None:
            graded = score if isinstance(score, Score) or score is None else Score(score)
            self._trace = self._header.but(
                steps=self._loop.steps(),
                score=graded and graded.value,
                feedback=graded.feedback if graded else "",
                ending=ending,
                error=error,
                faults=tuple(self._faults),
            )
            if self._record:
                self._record(self._trace)
        return self._trace

    def fault(self, error: BaseException) -> None:
        """Internal: note that memory failed, and that the episode went on without it."""
        self._faults = [*self._faults[:19], f"{type(error).__name__}: {error}"[:300]]

    def _prepare(self, messages: Sequence[Any]) -> list[Any]:
        if self._read_up_to is None:
            system = [m for m in map(as_message, messages) if m.get("role") in ("system", "developer")]
            self._header = self._header.but(instructions="\n".join(text_of(m.get("content")) for m in system))
        for message in self._unread(messages):
            text = text_of(message.get("content"))
            if message.get("role") == "user":
                self._loop.hear(text, self._listed.pop(text, None))
            elif message.get("role") in ("tool", "function"):
                self.observe(str(message.get("tool_call_id") or ""), text)
        self._read_up_to = _mark(messages)
        context, self._sent_at = self._loop.context(), time.monotonic()
        return [*messages, {"role": "user", "content": context}] if context else list(messages)

    def _unread(self, messages: Sequence[Any]) -> list[Message]:
        """What follows the agent's last message. Only the tail is read, so the caller may trim history."""
        tail: list[Message] = []
        if _mark(messages) != self._read_up_to:
            for message in map(as_message, reversed(messages)):
                if message.get("role") == "assistant":
                    break
                tail.append(message)
        read = self._read_up_to[0] - (len(messages) - len(tail)) if self._read_up_to else 0
        grew = 0 < read < len(tail) and self._read_up_to and tail[-read] == self._read_up_to[1]
        return tail[::-1][read if grew else 0 :]

    def _unlisted(self, messages: Sequence[Any]) -> list[str]:
        return [text_of(m.get("content")) for m in self._unread(messages) if m.get("role") == "user"]

    async def _list_goals(self, messages: Sequence[Any]) -> None:
        for text in self._unlisted(messages) if self._ask else ():
            assert self._ask
            try:
                self._listed[text], usage = await list_requests(self._ask, text)
                self._usage += usage
            except Exception as error:  # The goals are then drawn by sentence.
                self.fault(error)

    def _is_write(self, tool: str) -> bool:
        return self._writes[tool] if tool in self._writes else self._conventions.is_write(tool)


def _mark(messages: Sequence[Any]) -> tuple[int, Message]:
    return len(messages), as_message(messages[-1]) if messages else {}


def _usage(usage: Any) -> Usage:
    if isinstance(usage, Usage):
        return usage
    counts = as_message(usage or {})
    tokens_in, tokens_out = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    return Usage(calls=1, input_tokens=tokens_in, output_tokens=tokens_out, usd=None)
