"""One configured model: chat completions with retries, back-off, prices and the budget in one place."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nightschool.config import AgentConfig, BudgetConfig, ModelConfig
from nightschool.errors import BadInput
from nightschool.llm import failures, provider
from nightschool.llm.budget import Budget
from nightschool.llm.constrained import Constrained
from nightschool.llm.failures import AgentOverran, CallFailed, ModelDown
from nightschool.llm.limit import Limit
from nightschool.llm.local.memo import Memo
from nightschool.llm.local.server import in_any_order, serving
from nightschool.llm.local.weights import CALLS_TOOLS, gguf_file, is_local
from nightschool.traces.chat import Message, is_cut_off, text_of
from nightschool.traces.redact import Redactor
from nightschool.traces.trace import Usage

ATTEMPTS = 5
SILENCE_SECONDS = 10
"""How long an endpoint may answer nothing before it is asked whether it is there."""
GREETINGS, GREETING_SECONDS = 3, 5
LIKELY_OUTPUT_TOKENS = 1000
RATE_LIMIT_SECONDS = 300
"""A rate limit that lets nothing through for this long is an outage."""
LOCAL_TIMEOUT_SECONDS = 900
"""A CPU needs minutes for a long prompt that it has not seen."""


@dataclass(frozen=True)
class Reply:
    response: dict[str, Any]
    """An OpenAI chat completion."""
    usage: Usage

    @property
    def message(self) -> Message:
        return {key: value for key, value in self.response["choices"][0]["message"].items() if value is not None}


class Model:
    def __init__(self, config: ModelConfig, route: dict[str, Any], memo: Memo | None = None) -> None:
        self.config, self.budget, self._memo = config, Budget(BudgetConfig()), memo
        self.prices = provider.prices(config)
        local = self._local = is_local(config.model, config.api_base)
        self.concurrency = config.concurrency or (1 if local else 8)
        self.limit = Limit(self.concurrency)
        self._style = config.tool_calls or ("grammar" if local and config.model not in CALLS_TOOLS else "native")
        self._route: dict[str, Any] = route | {"no-log": True}
        sampling = config.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
        self._defaults = ({"temperature": 0, "max_tokens": 512} if local else {}) | sampling
        supported = provider.litellm().get_supported_openai_params(route["model"]) or ()
        self._takes_seed, self._takes_schema = "seed" in supported, "response_format" in supported
        self._answered, self._refused_since = False, 0.0
        self.side = self
        self.side_down: ModelDown | None = None
        """An episode goes on without its side model, which suits production and would falsify a night."""

    async def complete(self, body: dict[str, Any], *, conversation: bool = False) -> Reply:
        """`body` is an OpenAI chat request. A `seed` is dropped for a provider that takes none."""
        body = self._defaults | {k: v for k, v in body.items() if k != "seed" or self._takes_seed}
        if self._style == "native" and self.config.model in CALLS_TOOLS and body.get("tools"):
            return await self._watched(in_any_order(body))
        if self._style == "native" or not body.get("tools"):
            return await self._watched(body)
        constrained = Constrained(body["tools"], self._style, conversation)
        reply = await self._watched(constrained.request(body))
        message = constrained.reply(reply.message, body)
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        return Reply(reply.response | {"choices": [choice]}, reply.usage)

    async def ask(self, messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        """An answer that the provider was asked to fit to a schema, if it can. It is not validated."""
        shape = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        shaped = self._takes_schema
        try:
            reply = await self.complete({"messages": messages} | ({"response_format": shape} if shaped else {}))
        except CallFailed as error:
            if not shaped or error.status_code not in (400, 422) or isinstance(error, AgentOverran):
                raise
            self._takes_schema = False  # Providers each accept their own subset of JSON Schema.
            return await self.ask(messages, schema)
        return text_of(reply.message.get("content")), reply.usage

    async def ask_aside(self, messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        """Asks the side model, out of this one's budget."""
        self.side.budget = self.budget
        try:
            text, usage = await self.side.ask(messages, schema)
        except ModelDown as error:
            self.side_down = error
            raise
        return text, usage.but(cut_off=0)  # In a trace, that counts the agent's own replies.

    def usage(self, counts: dict[str, Any] | None) -> Usage:
        """A response's token counts, priced."""
        tokens = [(counts or {}).get(key) or 0 for key in ("prompt_tokens", "completion_tokens")]
        return Usage(calls=1, input_tokens=tokens[0], output_tokens=tokens[1], usd=self._price(*tokens))

    async def _watched(self, body: dict[str, Any]) -> Reply:
        """Tells a lost or slow call from an endpoint that is down, by whether it answers a greeting."""
        patient = self._answered or self._local or "timeout" in self.config.model_fields_set
        call = asyncio.ensure_future(self._retried(body))
        try:
            await asyncio.wait([call], timeout=None if patient else SILENCE_SECONDS)
            if not (call.done() or self._answered or await self._greets() or call.done() or self._answered):
                raise self._down("it does not answer", "Check that it is up. If it is only slow, set `timeout`.")
            return await call
        except CallFailed as error:
            if failures.status_of(error) == 429 and self._starved():
                raise self._down(str(error), "Its rate limit does not clear. Check the account's limits.") from None
            if failures.is_transient(error) and not await self._greets():
                raise self._down(str(error), "Check that the endpoint is up, and `api_base`.") from None
            raise
        finally:
            call.cancel()

    def _starved(self) -> bool:
        self._refused_since = self._refused_since or time.monotonic()
        return not self._answered or time.monotonic() - self._refused_since > RATE_LIMIT_SECONDS

    async def _greets(self) -> bool:
        for _ in range(GREETINGS):
            try:
                await self._call({"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 16}, GREETING_SECONDS)
            except Exception as error:
                if failures.is_transient(error) and failures.status_of(error) != 429:
                    continue
            return True
        return False

    async def _retried(self, body: dict[str, Any]) -> Reply:
        likely = self._price(len(json.dumps(body, default=str)) // 3, body.get("max_tokens") or LIKELY_OUTPUT_TOKENS)
        attempt = 0
        while True:
            async with self.limit.turn() as cuts:
                with self.budget.reserve(likely or 0):
                    try:
                        async with self._memo.turn(body) if self._memo else nullcontext():
                            return await self._call(body, self.config.timeout)
                    except Exception as error:
                        attempt += 1
                        if attempt == ATTEMPTS or not failures.is_transient(error) or failures.fix_for(error):
                            raise self._give_up(error) from None
                        if failures.is_pushback(error):
                            self.limit.back_off(cuts)
                        wait = failures.wait_before_retry(error, attempt - 1)
                await asyncio.sleep(wait)  # With its place held, or another call would be refused in it.

    async def _call(self, body: dict[str, Any], seconds: float) -> Reply:
        began = time.monotonic()
        response = self._memo.recall(body) if self._memo else None
        if response is None:
            request = provider.litellm().acompletion(**(body | self._route), timeout=seconds, max_retries=0)
            response = (await asyncio.wait_for(request, seconds + 1)).model_dump(warnings=False)
        usage = self.usage(response.get("usage")).but(cut_off=is_cut_off(response))
        self.budget.charge(usage)
        if not response.get("choices") or not response["choices"][0].get("message"):
            raise CallFailed("the reply had no choices")
        self._answered, self._refused_since = True, 0.0
        self.limit.recover(time.monotonic() - began)
        if self._memo:
            self._memo.remember(body, response)
        return Reply(response, usage)

    def _give_up(self, error: Exception) -> Exception:
        cause = Redactor().text(" ".join(str(error).split()) or "timed out")
        for key in (self._route.get("api_key"), *(v for k, v in os.environ.items() if k.endswith("_API_KEY"))):
            if key and len(key) >= 8:  # Some servers echo the key that they refuse.
                cause = cause.replace(key, "[key]")
        cause = cause[:300]
        if type(error).__name__ == "UnsupportedParamsError":
            return BadInput(f"{self.config.model} does not take a setting. Remove it from the config: {cause}")
        if failures.is_overrun(error):
            return AgentOverran(cause, 400)
        if fix := failures.fix_for(error):
            return self._down(cause, fix)
        return CallFailed(cause, failures.status_of(error))

    def _down(self, cause: str, fix: str) -> ModelDown:
        where = f" at {Redactor().text(self.config.api_base)}" if self.config.api_base else ""
        return ModelDown(f"Cannot use the model {self.config.model}{where}: {cause}\n{fix}")

    def _price(self, tokens_in: int, tokens_out: int) -> float | None:
        return self.prices and self.prices[0] * tokens_in + self.prices[1] * tokens_out


@contextmanager
def connect(
    config: ModelConfig, root: Path, say: Callable[[str], None] = lambda _: None, *, remember: bool = False
) -> Iterator[Model]:
    """A local model is served for as long as the block runs.

    With `remember`, its replies are kept on disk and reused. That suits experiments, and not production traffic.
    """
    with ExitStack() as servers:
        if is_local(config.model, config.api_base):
            weights = gguf_file(config.model, root, say)
            url, key = servers.enter_context(serving(weights, config.concurrency or 1))
            if "timeout" not in config.model_fields_set:
                config = config.but(timeout=LOCAL_TIMEOUT_SECONDS)
            route: dict[str, Any] = {"model": "openai/local", "api_base": url, "api_key": key}
            model = Model(config, route, Memo(weights) if remember else None)
        else:
            provider.provider_of(config)
            route = {"model": config.model, "api_base": config.api_base, "api_key": provider.api_key(config)}
            model = Model(config, route)
        if isinstance(config, AgentConfig) and config.side:
            model.side = servers.enter_context(connect(config.side, root, say, remember=remember))
        yield model
