"""Reaches the agent's model, called the upstream, either by forwarding HTTP requests or through `Model`."""

import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from nightschool.config import AgentConfig
from nightschool.harness.side import Ask, ask_configured_model, impatient
from nightschool.llm import provider
from nightschool.llm.failures import CallFailed, ModelDown
from nightschool.llm.limit import NoLimit
from nightschool.llm.model import Model, connect
from nightschool.proxy.guard import is_loopback
from nightschool.proxy.wire import EVENT_STREAM, Answer, Body, Refused, StreamReader, answer_with, read_completion
from nightschool.workspace import WorkspaceFolder

MAX_ANSWER_BYTES = 64_000_000

_UNFORWARDED = frozenset(
    "accept-encoding connection content-encoding content-length cookie date expect host keep-alive server "
    "set-cookie te trailer transfer-encoding upgrade via".split()
)
_UNFORWARDED_FAMILIES = ("access-control-", "proxy-", "x-nightschool-")
# A client may pass only these. litellm would also accept its own settings, such as an address or an API key.
_PARAMETERS = frozenset(
    "frequency_penalty function_call functions logit_bias logprobs max_completion_tokens max_tokens messages n "
    "parallel_tool_calls presence_penalty reasoning_effort response_format seed stop temperature thinking "
    "tool_choice tools top_k top_logprobs top_p".split()
)


@dataclass(frozen=True)
class Client:
    headers: Mapping[str, str]
    pour: Callable[[dict[str, str], bytes], Awaitable[None]] | None = None
    """Streams headers and data to the client. It is None when memory may hold back the reply, so we must buffer it."""


class Upstream(Protocol):
    @property
    def ask(self) -> Ask: ...

    async def send(self, body: Body, client: Client) -> Answer: ...


def speaks_openai(config: AgentConfig) -> bool:
    return config.model.startswith("openai/") and config.tool_calls in (None, "native")


class Forwarded:
    """Forwards requests to an OpenAI-compatible endpoint. Errors and streams pass through, and the client retries."""

    def __init__(self, workspace: WorkspaceFolder, session: aiohttp.ClientSession) -> None:
        config = workspace.config.require_agent()
        self.ask = ask_configured_model(workspace.config, workspace.root)
        self._session, self._redactor = session, workspace.redactor
        # Look for the address in the same order as litellm, so that a night and the proxy reach the same endpoint.
        base = config.api_base or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
        url = urlsplit(base or "https://api.openai.com/v1")
        self._url = url._replace(path=f"{url.path.rstrip('/')}/chat/completions").geturl()
        direct = is_loopback(url.hostname or "") or proxy_bypass(url.hostname or "")
        self._http_proxy = None if direct else getproxies().get(url.scheme)
        self._key = provider.api_key(config) if config.api_key_env else os.environ.get("OPENAI_API_KEY")
        self._model = config.model.removeprefix("openai/")
        self._defaults = config.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        self._timeout = aiohttp.ClientTimeout(sock_connect=min(config.timeout, 10), sock_read=config.timeout)
        self._via = f"1.1 nightschool-{secrets.token_hex(4)}"

    async def send(self, body: Body, client: Client) -> Answer:
        if client.headers.get("via") == self._via:
            raise Refused(508, "The proxy's upstream is the proxy itself. Set agent.api_base to the model's address.")
        headers = _forwarded(client.headers) | {"content-type": "application/json", "via": self._via}
        if self._key:
            headers["authorization"] = f"Bearer {self._key}"
        defaults = {k: v for k, v in self._defaults.items() if k != "max_tokens" or "max_completion_tokens" not in body}
        options: dict[str, Any] = {"proxy": self._http_proxy, "timeout": self._timeout, "allow_redirects": False}
        try:
            request = defaults | body | {"model": self._model}
            async with self._session.post(self._url, json=request, headers=headers, **options) as response:
                return await _read(response, client)
        except TimeoutError:
            raise Refused(504, "The upstream did not answer within agent.timeout.") from None
        except (aiohttp.ClientError, ValueError) as error:
            cause = self._redactor.text(str(error))
            raise Refused(502, f"The upstream failed: {cause}. Check that it is up, and agent.api_base.") from None


async def _read(response: aiohttp.ClientResponse, client: Client) -> Answer:
    headers, unsent, size = _forwarded(response.headers), bytearray(), 0
    stream = StreamReader() if response.ok and response.content_type == EVENT_STREAM else None
    async for data in response.content.iter_any():
        if (size := size + len(data)) > MAX_ANSWER_BYTES:
            raise Refused(502, f"The upstream's answer is over the limit of {MAX_ANSWER_BYTES:,} bytes.")
        if stream:
            stream.feed(data)
        # Keep back the end of a stream until the reply is recorded, or the client's next request could come first.
        if stream and client.pour and not stream.finished:
            await client.pour(headers, data)
        else:
            unsent += data
    content = bytes(unsent)
    if not response.ok:
        return Answer(response.status, headers, content)
    message, usage = (stream.message(), stream.usage) if stream else read_completion(content)
    return Answer(response.status, headers, content, message, usage)


def _forwarded(headers: Mapping[str, str]) -> dict[str, str]:
    named = ((name.lower(), value) for name, value in headers.items())
    return {
        name: value for name, value in named if not (name in _UNFORWARDED or name.startswith(_UNFORWARDED_FAMILIES))
    }


class Modelled:
    """Calls any provider through `Model`, with its retries and budget. A stream is sent only once it is complete."""

    def __init__(self, model: Model, config: AgentConfig, failed: Callable[[Exception], None] = lambda _: None) -> None:
        self.ask: Ask = model.ask_aside
        self._model, self._config, self._failed = model, config, failed

    async def send(self, body: Body, client: Client) -> Answer:
        try:
            reply = await self._model.complete(self._request(body), conversation=self._config.conversation)
        except Exception as error:
            self._failed(error)
            status = error.status_code if isinstance(error, CallFailed) else 502 if type(error) is ModelDown else 400
            raise Refused(status, str(error)) from None
        return answer_with(reply.response, body, reply.usage)

    def _request(self, body: Body) -> Body:
        if not speaks_openai(self._config):
            return {key: value for key, value in body.items() if key in _PARAMETERS and value is not None}
        # litellm rewrites messages, but it sends `extra_body` unchanged, so the exact request goes there.
        exact = {key: value for key, value in body.items() if key not in ("model", "seed", "stream", "stream_options")}
        own = {key: body[key] for key in ("seed", "max_tokens") if isinstance(body.get(key), int)}
        return own | {"messages": deepcopy(body["messages"]), "extra_body": exact}


@asynccontextmanager
async def open_upstream(workspace: WorkspaceFolder, say: Callable[[str], None]) -> AsyncIterator[Upstream]:
    config = workspace.config.require_agent()
    if speaks_openai(config):
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            yield Forwarded(workspace, session)
    else:
        with connect(config, workspace.root, say) as model:
            model.limit = model.side.limit = NoLimit()
            upstream = Modelled(model, config)
            upstream.ask = impatient(upstream.ask)
            yield upstream
