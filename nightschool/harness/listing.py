"""Goals listed by the model itself, for a schema with `goals: model`."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel

from nightschool.traces.chat import Message
from nightschool.traces.trace import Usage
from nightschool.workspace import Workspace

Ask = Callable[[list[Message], dict[str, Any]], Awaitable[tuple[str, Usage]]]
"""Messages and a JSON Schema, to the model's answer and its cost."""

_INSTRUCTIONS = (
    'List the separate things that the message asks for, as {"requests": ["…"]}. '
    "Keep each short, with its ids. Leave out greetings, answers and confirmations."
)


class Requests(BaseModel):
    requests: list[str]


async def list_requests(ask: Ask, text: str) -> tuple[list[str], Usage]:
    messages = [{"role": "system", "content": _INSTRUCTIONS}, {"role": "user", "content": text}]
    answer, usage = await ask(messages, Requests.model_json_schema())
    return Requests.model_validate_json(answer).requests, usage


def ask_configured_model(workspace: Workspace) -> Ask:
    """Imports litellm on the first question, and so never for a memory that asks none."""

    async def ask(messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        from nightschool.llm.model import connect

        with connect(workspace.config.require_agent(), workspace.root) as model:
            return await model.ask(messages, schema)

    return ask
