"""Goals listed by the model itself, for a schema with `goals: model`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from pydantic import BaseModel

from nightschool.traces.chat import Message
from nightschool.traces.trace import Usage
from nightschool.workspace import Workspace

Ask = Callable[[list[Message], dict[str, Any]], Awaitable[tuple[str, Usage]]]
"""Messages and a JSON Schema, to the model's answer and its cost."""

LISTING_SECONDS = 30
"""The longest that a production agent waits for the list."""

_INSTRUCTIONS = (
    'List the separate things that the message asks for, as {"requests": ["…"]}. '
    "Keep each short, with its ids. Leave out greetings, answers and confirmations."
)


class Requests(BaseModel):
    requests: list[str]


async def list_requests(ask: Ask, text: str) -> tuple[list[str] | None, Usage]:
    """None if the answer is no such list. It has been paid for all the same."""
    messages = [{"role": "system", "content": _INSTRUCTIONS}, {"role": "user", "content": text}]
    answer, usage = await ask(messages, Requests.model_json_schema())
    try:
        # A model that is not held to the schema wraps its JSON in a fence or in prose.
        listed = Requests.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1]).requests
    except ValueError:
        return None, usage
    return list(dict.fromkeys(filter(None, map(str.strip, listed)))), usage


def ask_configured_model(workspace: Workspace) -> Ask:
    """Imports litellm on the first question, and so never for a memory that asks none."""

    async def ask(messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        from nightschool.llm.model import connect

        with ExitStack() as stack:
            # Connecting takes seconds, during which the caller's event loop must go on.
            connection = connect(workspace.config.require_agent(), workspace.root)
            model = await asyncio.to_thread(lambda: stack.enter_context(connection))
            return await asyncio.wait_for(model.ask(messages, schema), LISTING_SECONDS)

    return ask
