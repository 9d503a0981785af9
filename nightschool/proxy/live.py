"""Tracks the episodes that `nightschool proxy` has open, and matches each request to its episode."""

import asyncio
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.contract import Score
from nightschool.proxy.matching import continuing, left_at
from nightschool.proxy.relay import Relay
from nightschool.proxy.upstream import Upstream
from nightschool.proxy.wire import Refused
from nightschool.traces.chat import Message
from nightschool.traces.trace import LateScore, Trace
from nightschool.workspace import WorkspaceFolder

MAX_LIVE = 2000
IDLE_SECONDS = 1800


@dataclass
class Live:
    name: str
    relay: Relay
    place: str | None = None
    """For an unnamed episode, a hash of its conversation so far. The next request is matched against it."""
    busy: int = 0
    used: float = field(default_factory=time.monotonic)


class LiveEpisodes:
    def __init__(self, workspace: WorkspaceFolder, upstream: Upstream, say: Callable[[str], None]) -> None:
        self._workspace, self._upstream, self._say = workspace, upstream, say
        self._live: dict[str, Live] = {}
        self._waiting: dict[str, list[Live]] = {}

    async def find(self, name: str | None, messages: list[Message]) -> Live:
        while (live := self._live.get(name) if name else self._continued(messages)) is None:
            if len(self._live) < MAX_LIVE:
                return self._open(name or uuid.uuid4().hex)
            if not (idle := [other for other in self._live.values() if not other.busy]):
                raise Refused(503, f"{MAX_LIVE} episodes are all waiting for the upstream. Try again later.")
            await self._abandon([min(idle, key=lambda other: other.used)])
        return live

    @contextmanager
    def using(self, live: Live) -> Iterator[None]:
        live.busy += 1
        try:
            yield
        finally:
            live.busy, live.used = live.busy - 1, time.monotonic()

    def park(self, live: Live, conversation: list[Message], reply: Message | None) -> None:
        if self._live.get(live.name) is live:
            live.place = left_at(conversation, reply)
            self._waiting.setdefault(live.place, []).append(live)

    async def end(self, name: str, score: Score | None = None) -> None:
        """End an episode and spool its trace. If it has already ended, the score is spooled to be matched later."""
        if live := self._live.get(name):
            async with live.relay.turn:
                trace = self._close(live, score, told=True) if self._live.get(name) is live else None
            if trace:
                return await asyncio.to_thread(self._workspace.spool.put, trace)
        if score:
            late = LateScore(episode=name, score=score.value, feedback=score.feedback)
            await asyncio.to_thread(self._workspace.spool.put_score, late)
        return None

    async def end_idle(self) -> None:
        limit = time.monotonic() - IDLE_SECONDS
        await self._abandon([live for live in self._live.values() if not live.busy and live.used <= limit])

    async def end_all(self) -> None:
        await self._abandon(list(self._live.values()))

    def _continued(self, messages: list[Message]) -> Live | None:
        """Find the unnamed episode that a request retries or continues. It takes no other request meanwhile."""
        for key in continuing(messages):
            if waiting := self._waiting.get(key):
                return self._unpark(waiting[0])
        return None

    def _unpark(self, live: Live) -> Live:
        if live.place:
            others = [other for other in self._waiting.pop(live.place) if other is not live]
            if others:
                self._waiting[live.place] = others
            live.place = None
        return live

    def _open(self, name: str) -> Live:
        """Open an episode. If the name was used before, this is a further part, and the store joins the parts."""
        agent = self._workspace.config.require_agent()
        header = Trace(id=name, model=agent.model, conversation=agent.conversation)
        try:
            relay = Relay(self._workspace.versions.serving(name), header, self._workspace, self._upstream)
        except Exception as error:
            relay = Relay(Version.of(Memory()), header, self._workspace, self._upstream)
            relay.fault(error)
        live = self._live[name] = Live(name, relay)
        return live

    def _close(self, live: Live, score: Score | None, told: bool) -> Trace:
        del self._live[self._unpark(live).name]
        if live.relay.failure:
            return live.relay.end("infrastructure_error", score, live.relay.failure)
        trace = live.relay.end("stopped", score)
        rested = any(step.action in ("stopped", "said") for step in trace.steps[-1:])
        return trace if told or rested else trace.but(ending="unknown")

    async def _abandon(self, episodes: Sequence[Live]) -> None:
        if episodes:
            await asyncio.to_thread(self._spool, [self._close(live, None, told=False) for live in episodes])

    def _spool(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            try:
                self._workspace.spool.put(trace)
            except OSError as error:
                self._say(f"The trace of episode {trace.id} is lost: {error}. Check the free space and permissions.")
