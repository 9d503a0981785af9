"""The side model, which memory asks to read a message of the user or to write a reminder."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from nightschool.config import Config
from nightschool.traces.chat import Message
from nightschool.traces.trace import Usage

Ask = Callable[[list[Message], dict[str, Any]], Awaitable[tuple[str, Usage]]]
"""Messages and a JSON Schema, to the model's answer and its cost."""

WAIT_SECONDS = 30
"""The longest that a production agent waits for an answer."""

_MARK = re.compile(r"\{|</?think(ing)?>")

Answer = TypeVar("Answer", bound=BaseModel)


async def ask_for(
    shape: type[Answer], ask: Ask, instructions: str, text: str, schema: dict[str, Any] | None = None
) -> tuple[Answer | None, Usage]:
    """None unless it gives one answer of this shape. It is paid for all the same. `schema` may narrow the shape's."""
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    answer, usage = await ask(messages, schema or shape.model_json_schema())
    fitting = []
    for found in _objects_in(answer):
        with suppress(ValueError):
            fitting.append(shape.model_validate_json(found))
    return fitting[0] if fitting and all(own == fitting[0] for own in fitting) else None, usage


def _objects_in(answer: str) -> list[str]:
    """A model that is not held to the schema wraps its JSON in a fence or in prose, and may draft it as it reasons."""
    found, is_reasoning, place = list[str](), False, 0
    while mark := _MARK.search(answer, place):
        place = mark.end()
        if mark[0] != "{":
            found, is_reasoning = [], not mark[0].startswith("</")
            continue
        try:
            place = json.JSONDecoder().raw_decode(answer, mark.start())[1]
            found.append(answer[mark.start() : place])
        except json.JSONDecodeError as error:
            place = max(place, error.pos)
        except (RecursionError, ValueError):
            return []
    return [] if is_reasoning else found


def impatient(ask: Ask, seconds_left: Callable[[], float] = lambda: WAIT_SECONDS) -> Ask:
    async def limited(messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        async with asyncio.timeout(seconds_left()):
            return await ask(messages, schema)

    return limited


def ask_configured_model(config: Config, root: Path) -> Ask:
    """Imports litellm on the first question, and so never for a memory that asks none."""

    async def ask(messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        from nightschool.llm.model import connect

        with ExitStack() as stack:
            # Connecting takes seconds, during which the caller's event loop must go on.
            agent = config.require_agent()
            connection = connect(agent.side or agent, root)
            model = await asyncio.to_thread(lambda: stack.enter_context(connection))
            return await impatient(model.ask)(messages, schema)

    return ask
