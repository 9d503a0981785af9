"""Repeating the requests that Prefect's server turns away because its database is busy.

A request that reads and then writes fails at once in SQLite if another wrote in between, as Prefect's own
services do all the time. Prefect rolls it back and answers 503, and leaves it to the client to ask again.
"""

import asyncio
import random
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

PATIENCE_SECONDS = 15
PAUSE_SECONDS = 0.2

App = Callable[..., Awaitable[None]]


@dataclass
class RetryWhenBusy:
    app: App
    seconds: float = PATIENCE_SECONDS

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        deadline = time.monotonic() + self.seconds
        received: list[Any] = []
        while True:
            attempt = _Attempt(receive, send, received, last=time.monotonic() >= deadline)
            try:
                await self.app(dict(scope), attempt.receive, attempt.send)
            except Exception:
                if not attempt.withheld:  # Starlette raises an error again after it has answered it.
                    raise
            if not attempt.withheld:
                return
            await asyncio.sleep(random.uniform(0, PAUSE_SECONDS))


class _Attempt:
    """Reads again what earlier attempts received, and keeps a 503 from the client unless it is the last."""

    def __init__(self, receive: Any, send: Any, received: list[Any], last: bool) -> None:
        self._receive, self._send, self._received, self._last = receive, send, received, last
        self._unread = deque(received)
        self.withheld = False

    async def receive(self) -> Any:
        if self._unread:
            return self._unread.popleft()
        self._received.append(message := await self._receive())
        return message

    async def send(self, message: Any) -> None:
        if message["type"] == "http.response.start":
            self.withheld = message["status"] == HTTPStatus.SERVICE_UNAVAILABLE and not self._last
        if not self.withheld:
            await self._send(message)
