"""The service behind the hooks of one workspace. It writes down each step, so a session outlives it."""

import asyncio
import json
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from nightschool.errors import BadInput, NightschoolError
from nightschool.frozen import digest
from nightschool.harness.side import ask_configured_model
from nightschool.serving.checkpoint import Checkpoint
from nightschool.serving.hooks import FOLDER, SOCKET
from nightschool.serving.hooks.events import Event
from nightschool.serving.hooks.hooked import Answer, Hooked
from nightschool.serving.proxy.state import KEEP_SECONDS, StateDown
from nightschool.serving.proxy.state.embedded import Embedded
from nightschool.serving.proxy.state.encrypted import Encrypted
from nightschool.serving.signals import stop_requested
from nightschool.store.workspace import WorkspaceFolder
from nightschool.traces.trace import Ending, Trace, serialised
from nightschool.traces.workspace_secret import Secret

IDLE_SECONDS = 900

Refresh = Callable[[WorkspaceFolder], list[str]]
"""Brings the active version up to date as a session starts, and returns what to tell the user."""


async def answering(listener: socket.socket, answer: Callable[[Event], Awaitable[Answer]]) -> asyncio.Server:
    """A hook sends its client's name on a line, and then the event. It gets JSON, or else the cause of a failure."""

    async def respond(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client, _, data = (await reader.read()).partition(b"\n")
        try:
            text = json.dumps(await answer(Event.parse(client.decode(), data)))
        except Exception as error:
            text = str(error) if isinstance(error, NightschoolError) else f"{type(error).__name__}: {error}"
        writer.write(text.encode(errors="replace"))
        writer.close()

    return await asyncio.start_unix_server(respond, sock=listener)


@dataclass
class _Open:
    workspace: WorkspaceFolder
    session: Hooked
    used: float = field(default_factory=time.time)
    unspooled: bool = False
    warned: bool = False


class Service:
    def __init__(self, root: Path, refresh: Refresh) -> None:
        self._root, self._refresh, secret = root, refresh, Secret((root / FOLDER).parent)
        self._journal = Encrypted(Embedded(root / FOLDER / "sessions.sqlite"), lambda: secret.value)
        self._open: dict[str, _Open] = {}
        self._turns: dict[str, asyncio.Lock] = {}
        self._used = time.time()

    async def serve(self, listener: socket.socket) -> None:
        """Until no hook has called for a while, or the socket is removed."""
        path, stop = self._root / FOLDER / SOCKET, stop_requested()
        async with await answering(listener, self.answer):
            while not stop.is_set() and path.exists() and time.time() < self._used + IDLE_SECONDS:
                await asyncio.sleep(0.5)
                self._rest(time.time() - IDLE_SECONDS)
        if (self._root / FOLDER).exists():
            self._rest(time.time())

    async def answer(self, event: Event) -> Answer:
        name, self._used, arrived = event.session_id, time.time(), time.monotonic()
        async with self._turns.setdefault(name, asyncio.Lock()):
            notes = []
            if name not in self._open or event.source in ("startup", "resume"):
                workspace = WorkspaceFolder.open(self._root)
                workspace.keep_out_of_git()
                if name in self._open:
                    _spool(self._open[name])
                notes = await asyncio.to_thread(self._refresh, workspace)
                self._open[name] = _Open(workspace, await self._session(workspace, event))
            own = self._open[name]
            answer, own.used, own.unspooled = await own.session.answer(event, arrived), time.time(), True
            with own.session.survived():
                checkpoint = own.session.checkpoint(whole=bool(own.session.faults))  # One may have been lost.
                await self._journal.append(name, serialised(checkpoint), "open", checkpoint.header is not None, None)
            if event.hook_event_name in ("Stop", "SessionEnd") and not answer:
                _spool(own)
            if own.session.faults and not own.warned:
                own.warned = True
                notes.append(f"A part of it failed, and the agent goes on without that: {own.session.faults[0]}")
            return answer | ({"systemMessage": " ".join(["Nightschool:", *notes])} if notes else {})

    async def _session(self, workspace: WorkspaceFolder, event: Event) -> Hooked:
        """An episode has one version. So a session that is resumed after the memory has changed begins another."""
        config, name, production = workspace.config, event.session_id, workspace.production
        ask, saved, known = ask_configured_model(config, workspace.root), [], event.source == "resume"
        with suppress(StateDown, ValueError):
            for expired in await self._journal.idle_since(time.time() - KEEP_SECONDS):
                await self._journal.close(expired)
            known = known or await self._journal.stamp(name) is not None
            saved = list(map(Checkpoint.model_validate_json, await self._journal.entries(name)))
        if saved and (header := saved[0].header):
            with suppress(BadInput):
                if not event.source or event.source == "compact" or production.serving(header.id).id == header.version:
                    session = Hooked(production.version(header.version or ""), header, config, ask, event.client)
                    session.resume(saved)
                    return session
        episode = f"{name}~{digest(time.time_ns())}" if known else name
        header = Trace(id=episode, conversation=bool(config.agent and config.agent.conversation))
        return Hooked(production.serving(episode), header, config, ask, event.client)

    def _rest(self, moment: float) -> None:
        for name in [name for name, own in self._open.items() if own.used <= moment and not self._turns[name].locked()]:
            _spool(self._open.pop(name))


def _spool(own: _Open) -> None:
    """The trace so far. It takes the place of the one from the session's last turn."""
    with own.session.survived():
        if own.unspooled and own.session.replies:
            trace = own.session.trace("stopped")
            ending: Ending = "stopped" if trace.steps[-1].action in ("stopped", "said") else "unknown"
            own.workspace.production.put_again(trace.but(ending=ending))
        own.unspooled = False
