"""Repeating the requests that Prefect's server turns away because its database is busy.

A request that reads and then writes fails at once in SQLite if another wrote in between, as Prefect's own
services do all the time. Prefect rolls it back and answers 503, and leaves it to the client to ask again.
"""

from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from tenacity import AsyncRetrying, retry_if_result, stop_after_delay, wait_random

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
        retrying = AsyncRetrying(
            retry=retry_if_result(bool),
            stop=stop_after_delay(self.seconds),
            wait=wait_random(0, PAUSE_SECONDS),
            retry_error_callback=lambda last: last.outcome and last.outcome.result(),
        )
        last_refusal: list[Any] = await retrying(self._attempt, scope, receive, send, [])
        for message in last_refusal:
            await send(message)

    async def _attempt(self, scope: Any, receive: Any, send: Any, request: list[Any]) -> list[Any]:
        """Returns the messages of a 503 instead of sending them. `request` keeps what was received, to replay it."""
        unread, busy = deque(request), list[Any]()

        async def replay() -> Any:
            if unread:
                return unread.popleft()
            request.append(message := await receive())
            return message

        async def send_unless_busy(message: Any) -> None:
            if busy or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE:
                busy.append(message)
            else:
                await send(message)

        try:
            await self.app(dict(scope), replay, send_unless_busy)
        except Exception:
            if not busy:  # Starlette raises an error again after it has answered it.
                raise
        return busy
