"""The server behind `nightschool proxy`: its routes, its start-up, and the spooling of open episodes at shutdown."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from nightschool.contract import Score
from nightschool.formats.format import Format, chat_view
from nightschool.proxy.chains import Chains
from nightschool.proxy.live import LiveEpisodes
from nightschool.proxy.server import EPISODE, EPISODE_HEADER, Exchange, listening, model_routes
from nightschool.proxy.upstream import Upstream, open_upstream
from nightschool.proxy.wire import Refused, parse_object
from nightschool.traces.records import BadRecord
from nightschool.traces.scores import parse_score
from nightschool.workspace import WorkspaceFolder

SWEEP_SECONDS = 30


@asynccontextmanager
async def serving(
    workspace: WorkspaceFolder, host: str, port: int, token: str, say: Callable[[str], None]
) -> AsyncIterator[str]:
    """Run the proxy while the block runs, and yield its address."""
    async with open_upstream(workspace, say) as upstream:
        episodes = LiveEpisodes(workspace, upstream, say)
        sweeper = asyncio.create_task(_sweep(episodes))
        try:
            async with listening(_routes(episodes, upstream), host, port, token) as address:
                yield address
        finally:
            sweeper.cancel()
            await episodes.end_all()


def _routes(episodes: LiveEpisodes, upstream: Upstream) -> list[web.RouteDef]:
    chains = Chains()

    async def step(request: web.Request, format: Format) -> web.StreamResponse:
        name, asked = _name(request), await chains.request(format, parse_object(await request.read()))
        conversation, reply = [] if name else chat_view(asked.history), None
        live = await episodes.find(name, conversation)
        exchange = Exchange(request, live.relay)
        with episodes.using(live):
            try:
                answer = await exchange.answer(asked, chains)
                reply = None if name or answer.reply is None else format.view(answer.reply)
            finally:
                if name is None:
                    episodes.park(live, conversation, reply)
        return await exchange.respond(answer)

    async def score(request: web.Request) -> web.Response:
        body = parse_object(await request.read())
        if "score" not in body:
            raise Refused(400, 'Send {"score": 0 to 1}, and "feedback" if you have any.')
        try:
            return await end(request, Score(parse_score(body["score"]), str(body.get("feedback") or "")))
        except BadRecord as error:
            raise Refused(400, str(error)) from None

    async def end(request: web.Request, score: Score | None = None) -> web.Response:
        name = _name(request) or ""
        try:
            await asyncio.shield(episodes.end(name, score))
        except OSError as error:
            raise Refused(500, f"The proxy cannot write to its workspace: {error.strerror}.") from None
        return web.json_response({"episode": name})

    return [
        *model_routes("", step, lambda _: upstream),
        *model_routes(EPISODE, step, lambda _: upstream),
        web.post(f"{EPISODE}/score", score),
        web.post(f"{EPISODE}/end", end),
    ]


def _name(request: web.Request) -> str | None:
    name = request.match_info.get("name") or request.headers.get(EPISODE_HEADER) or None
    if name and not re.fullmatch(r"[\w.:@+=~-]{1,200}", name, re.ASCII):
        raise Refused(400, "An episode's name is 1 to 200 ASCII letters, digits and any of _ . : @ + = ~ -")
    return name


async def _sweep(episodes: LiveEpisodes) -> None:
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        await episodes.end_idle()
