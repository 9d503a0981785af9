"""The relay's HTTP side: each chat request waits until its reply is in the folder."""

import asyncio
import json
from typing import Any

from aiohttp import web

from benchmarks.relay.exchange import Answer, Exchange
from nightschool.components.entry import tokens

POLL_SECONDS = 0.1
MAX_REQUEST_BYTES = 16 * 2**20


def application(exchange: Exchange, replay: bool = False) -> web.Application:
    """With `replay`, a request that has no recorded reply is refused instead of waited for."""

    async def complete(request: web.Request) -> web.Response:
        if "Origin" in request.headers:  # Any web page can post to loopback.
            return _refusal(403, "The relay does not serve web pages.")
        try:
            body = await request.json()
        except ValueError:
            body = None
        messages = body.get("messages") if isinstance(body, dict) else None
        if not (messages and isinstance(messages, list) and all(isinstance(message, dict) for message in messages)):
            return _refusal(400, "The body must be a JSON object with a list of messages.")
        if body.get("stream"):
            return _refusal(400, "The relay does not stream. Leave out `stream`.")
        name = exchange.name_of(body)
        if replay and not exchange.is_answered(name):
            return _refusal(400, f"No reply to the request {name} was recorded. Serve without --replay to answer it.")
        exchange.ask(body)
        while not exchange.is_answered(name):
            await asyncio.sleep(POLL_SECONDS)
        return web.json_response(_completion(name, body, exchange.answer(name)))

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.router.add_post("/v1/chat/completions", complete)
    return app


def _completion(name: str, body: dict[str, Any], answer: Answer) -> dict[str, Any]:
    """The ids follow from the request, so that a repeated run sends the same later requests. Tokens are estimates."""
    calls = [
        {
            "id": f"call_{name}_{n}",
            "type": "function",
            "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
        }
        for n, c in enumerate(answer.tool_calls)
    ]
    message = {"role": "assistant", "content": answer.content} | ({"tool_calls": calls} if calls else {})
    tokens_in, tokens_out = tokens(json.dumps(body)), tokens(json.dumps(message))
    return {
        "id": name,
        "object": "chat.completion",
        "created": 0,
        "model": body.get("model", "relay"),
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out},
    }


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message}}, status=status)
