"""The proxy's HTTP server. It listens, refuses bad requests, and sends answers back to the client."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from nightschool.errors import BadInput
from nightschool.proxy.guard import TOKEN_VARIABLE, admit, is_loopback
from nightschool.proxy.relay import Relay
from nightschool.proxy.upstream import Client
from nightschool.proxy.wire import Answer, Body, Refused, event
from nightschool.traces.records import MAX_RECORD

CHAT = "/v1/chat/completions"
EPISODE = "/episodes/{name}"
EPISODE_HEADER, VERSION_HEADER = "X-Nightschool-Episode", "X-Nightschool-Version"
SHUTDOWN_SECONDS = 3

_TOKEN = web.AppKey("token", str)


@asynccontextmanager
async def listening(
    routes: Iterable[web.RouteDef], host: str = "127.0.0.1", port: int = 0, token: str = ""
) -> AsyncIterator[str]:
    """Serve the routes while the block runs, and yield the server's address."""
    if not token and not is_loopback(host):
        raise BadInput(
            f"Other machines can reach {host!r}. Export a secret as {TOKEN_VARIABLE}, and use it as the clients' key."
        )
    app = web.Application(middlewares=[_guarded], client_max_size=MAX_RECORD)
    app[_TOKEN] = token
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            raise BadInput(f"Cannot listen on {host}:{port}: {error.strerror}. Change --port or --host.") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@web.middleware
async def _guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        admit(request.headers, request.app[_TOKEN])
        if (request.content_length or 0) > MAX_RECORD:
            raise web.HTTPRequestEntityTooLarge(MAX_RECORD, request.content_length or 0)
        return await handler(request)
    except Refused as error:
        refusal = error
    except web.HTTPRequestEntityTooLarge:
        refusal = Refused(413, f"The body is over the limit of {MAX_RECORD:,} bytes.")
    except web.HTTPException as error:
        refusal = Refused(error.status, f"The proxy speaks chat completions only: POST to {CHAT}.")
    return web.json_response(refusal.document, status=refusal.status)


class Exchange:
    """Handles one request. `answer` and `respond` are separate so that the episode can be updated in between."""

    def __init__(self, request: web.Request, relay: Relay) -> None:
        self._request, self._relay = request, relay
        self._stream: web.StreamResponse | None = None
        self._own = {EPISODE_HEADER: relay.id, VERSION_HEADER: relay.version.id}

    async def answer(self, body: Body) -> Answer:
        headers = {name.lower(): value for name, value in self._request.headers.items()}
        if self._request.app[_TOKEN]:
            del headers["authorization"]
        try:
            return await self._relay.exchange(body, Client(headers, self._pour))
        except Refused as refusal:
            if self._stream is None:
                raise
            return Answer(refusal.status, {}, b"\n\n" + event(refusal.document))

    async def respond(self, answer: Answer) -> web.StreamResponse:
        if self._stream is None:
            return web.Response(status=answer.status, headers=answer.headers | self._own, body=answer.content)
        await self._stream.write_eof(answer.content)
        return self._stream

    async def _pour(self, headers: dict[str, str], data: bytes) -> None:
        if self._stream is None:
            self._stream = web.StreamResponse(headers=headers | self._own)
            await self._stream.prepare(self._request)
        await self._stream.write(data)
