"""One episode of the within-task loop, turned inside out so that any agent can drive it."""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from types import TracebackType
from typing import Any, Self, TypeVar

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.contract import Score, Tool
from nightschool.harness.cues import Due
from nightschool.harness.history import History, prefaced
from nightschool.harness.listing import list_requests
from nightschool.harness.loop import Loop
from nightschool.harness.prompter import Prompter
from nightschool.harness.side import Ask, ask_configured_model
from nightschool.traces.chat import Message, as_message, calls_of, text_of
from nightschool.traces.conventions import Conventions
from nightschool.traces.redact import Redactor
from nightschool.traces.trace import Call, Ending, LateScore, Reminder, Trace, Usage
from nightschool.workspace import WorkspaceFolder

MAX_FAULTS = 20

T = TypeVar("T")

_log = logging.getLogger("nightschool")


class Episode:
    """Open one with `Episode.open`. Then, for each model call: `prepare`, call the model, `review`.

    Messages are in the OpenAI chat format. The memory version is fixed when the episode opens.
    A fault in memory or in the spool never raises: it is logged, and the agent goes on without that part.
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
        self._rescore: Callable[[LateScore], None] | None = None
        self._schema = version.memory.working_memory
        self._loop = Loop(version.memory, header.tools, header.conversation, conventions, max_tokens)
        reminders = version.memory.retrieval.reminders
        self._prompter = Prompter(ask, reminders.always) if ask and reminders.by == "model" else None
        self._seen: list[Any] = []
        self._writes = {tool.name: tool.writes for tool in header.tools}
        self._history, self._began, self._heard = History(), False, False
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
        home = WorkspaceFolder.open(workspace)
        config, agent = home.config, home.config.agent
        header = Trace(
            id=id or uuid.uuid4().hex,
            task=task,
            model=model or (agent.model if agent else ""),
            conversation=bool(agent and agent.conversation),
            tools=tuple(map(config.tools.tool, tools)),
        )
        try:
            version, damage = home.versions.active(), None
        except Exception as error:
            version, damage = Version.of(Memory()), error
        ask = ask_configured_model(home)
        episode = cls(version, header, config.tools, config.memory.max_tokens, ask, home.spool.put)
        episode._rescore = home.spool.put_score
        if damage:
            episode.fault(damage)
        return episode

    @property
    def id(self) -> str:
        return self._header.id

    @property
    def version(self) -> str:
        return self._header.version or ""

    def prepare(self, messages: Sequence[Any]) -> list[Any]:
        """The messages to send: yours, untouched, and at the end whatever memory adds to this request."""
        own, unread = self._read(messages)
        texts = self._to_list(unread)
        if due := self._take_in(unread, _blocking(self._list_goals(texts)) if texts else {}):
            self._loop.remind(_blocking(self._consult(due)))
        return self._request(own)

    async def aprepare(self, messages: Sequence[Any]) -> list[Any]:
        """`prepare`, without blocking on a side model."""
        own, unread = self._read(messages)
        if due := self._take_in(unread, await self._list_goals(self._to_list(unread))):
            self._loop.remind(await self._consult(due))
        return self._request(own)

    def review(self, reply: Any, usage: Any = None) -> bool:
        """Whether to act on the model's reply. If not, drop it and `prepare` again: the agent is told why."""
        draft = self._draft(reply, usage)
        return self._rule(draft, _blocking(self._consult(draft.due, draft.calls)) if draft and draft.due else None)

    async def areview(self, reply: Any, usage: Any = None) -> bool:
        """`review`, without blocking on a side model."""
        draft = self._draft(reply, usage)
        return self._rule(draft, await self._consult(draft.due, draft.calls) if draft and draft.due else None)

    def reads_of(self, reply: Any) -> Message | None:
        """After `review` has held a reply: that reply with only the reads that may still run, or None."""
        with self._survived():
            if ids := {call.id for call in self._loop.release_reads()}:
                message = as_message(reply)
                return message | {"tool_calls": [call for call in message["tool_calls"] if call.get("id") in ids]}
        return None

    def observe(self, call_id: str, content: Any, ok: bool | None = None) -> None:
        """A tool's result. Needed only to say `ok` yourself: `prepare` also reads results from the messages."""
        with self._survived():
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=str)
            self._loop.observe(call_id, text, not self._conventions.is_error(text) if ok is None else bool(ok))

    def may_stop(self) -> bool:
        """For a loop with a stop signal of its own. `review` already checks a reply that stops."""
        with self._survived():
            return self._loop.may_stop()
        return True

    def finish(self, score: float | Score | None = None) -> None:
        """Spool the trace. To score it later, call this again, or import a score under its `id`."""
        graded = _graded(score)
        with self._survived():
            if self._trace is None:
                self.end("stopped", graded)
            elif graded and self._rescore:
                self._rescore(LateScore(episode=self.id, score=graded.value, feedback=graded.feedback))

    async def afinish(self, score: float | Score | None = None) -> None:
        await asyncio.to_thread(self.finish, score)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> None:
        with self._survived():
            self.end("infrastructure_error" if kind else "stopped", error=repr(error) if kind else "")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type | None, error: BaseException | None, stack: TracebackType | None) -> None:
        await asyncio.to_thread(self.__exit__, kind, error, stack)

    def end(self, ending: Ending, score: float | Score | None = None, error: str = "") -> Trace:
        """Internal: the finished trace. Only the first call counts."""
        if self._trace is None:
            graded = _graded(score)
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
        fault = Redactor().text(f"{type(error).__name__}: {error}")[:300]
        if fault not in self._faults and len(self._faults) < MAX_FAULTS:
            self._faults.append(fault)
            _log.warning("Episode %s goes on after a fault in Nightschool: %s", self.id, fault)

    def _survived(self) -> "_Caught":
        return _Caught(self.fault)

    def _read(self, messages: Sequence[Any]) -> tuple[list[Any], list[Message]]:
        """The caller's own messages, and those of them that are new."""
        own = self._seen = self._history.own(messages)
        with self._survived():
            if not self._began:
                self._began = True
                system = [m for m in map(as_message, own) if m.get("role") in ("system", "developer")]
                self._header = self._header.but(instructions="\n".join(text_of(m.get("content")) for m in system))
            return own, self._history.unread(own)
        return own, []

    def _take_in(self, unread: list[Message], listed: Mapping[str, list[str] | None]) -> Due | None:
        """Gives what the side model is to be asked about."""
        with self._survived():
            for message in unread:
                text = text_of(message.get("content"))
                if message["role"] == "user":
                    self._heard = True
                    self._loop.hear(text, listed.get(text))
                else:
                    self.observe(str(message.get("tool_call_id") or ""), text)
            return self._loop.due() if self._prompter else None
        return None

    def _request(self, own: list[Any]) -> list[Any]:
        context = ""
        with self._survived():
            context = self._loop.context()
        self._sent_at = time.monotonic()
        return self._history.with_context(list(prefaced(own, self._header.preface)), context)

    def _draft(self, reply: Any, usage: Any) -> "_Draft | None":
        message = as_message(reply) if isinstance(reply, Mapping) or hasattr(reply, "model_dump") else None
        if message is None or "choices" in message:
            raise TypeError("review() takes the assistant's message, such as response.choices[0].message")
        with self._survived():
            self._usage += _usage(usage)
        with self._survived():
            calls = [call.but(writes=self._is_write(call.name)) for call in calls_of(message)]
            due = self._loop.due_for(calls) if self._prompter else None
            return _Draft(text_of(message.get("content")), calls, time.monotonic() - self._sent_at, due)
        return None

    def _rule(self, draft: "_Draft | None", reminder: Reminder | None) -> bool:
        with self._survived():
            if draft:
                spent, self._usage = self._usage, Usage()
                return self._loop.review(draft.text, draft.calls, spent, draft.seconds, reminder)
        return True

    async def _consult(self, due: Due, draft: Sequence[Call] = ()) -> Reminder:
        """If the side model fails, the state speaks for it."""
        assert self._prompter
        with self._survived():
            reminder, usage = await self._prompter.consult(due.occasion, self._loop.state, self._seen, draft)
            self._usage += usage
            if reminder:
                return reminder
            raise ValueError("the side model's answer was not its notes and a reminder")
        return Reminder(occasion=due.occasion, text=due.text)

    def _to_list(self, unread: list[Message]) -> list[str]:
        if self._schema.goals != "model" or (self._heard and not self._schema.later_turns):
            return []
        return [text_of(message.get("content")) for message in unread if message["role"] == "user"]

    async def _list_goals(self, texts: list[str]) -> dict[str, list[str] | None]:
        """A message with no list has its goals drawn by sentence."""
        listed: dict[str, list[str] | None] = {}
        for text in texts:
            if self._ask is None:
                break
            with self._survived():
                listed[text], usage = await list_requests(self._ask, text)
                self._usage += usage
                if listed[text] is None:
                    raise ValueError("the model's answer was not a list of requests")
        return listed

    def _is_write(self, tool: str) -> bool:
        return self._writes[tool] if tool in self._writes else self._conventions.is_write(tool)


@dataclass
class _Draft:
    text: str
    calls: list[Call]
    seconds: float
    due: Due | None


def _blocking(work: Coroutine[Any, Any, T]) -> T:
    with ThreadPoolExecutor(1) as thread:  # The caller's thread may already run an event loop.
        return thread.submit(asyncio.run, work).result()


@dataclass
class _Caught:
    """Like `suppress(Exception)`, but somebody is told."""

    tell: Callable[[BaseException], None]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, _: TracebackType | None) -> bool:
        if isinstance(error, Exception):
            self.tell(error)
        return isinstance(error, Exception)


def _graded(score: float | Score | None) -> Score | None:
    return score if isinstance(score, Score) or score is None else Score(score)


def _usage(usage: Any) -> Usage:
    if isinstance(usage, Usage):
        return usage
    counts = as_message(usage or {})
    tokens_in, tokens_out = counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
    return Usage(calls=1, input_tokens=tokens_in, output_tokens=tokens_out, usd=None)
