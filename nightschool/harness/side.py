"""The side model, which memory asks for a list of goals or for a reminder."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from pydantic import BaseModel

from nightschool.traces.chat import Message
from nightschool.traces.trace import Usage
from nightschool.workspace import WorkspaceFolder

Ask = Callable[[list[Message], dict[str, Any]], Awaitable[tuple[str, Usage]]]
"""Messages and a JSON Schema, to the model's answer and its cost."""

WAIT_SECONDS = 30
"""The longest that a production agent waits for an answer."""

Answer = TypeVar("Answer", bound=BaseModel)


async def ask_for(shape: type[Answer], ask: Ask, instructions: str, text: str) -> tuple[Answer | None, Usage]:
    """None if the answer has another shape. It has been paid for all the same."""
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    answer, usage = await ask(messages, shape.model_json_schema())
    try:
        # A model that is not held to the schema wraps its JSON in a fence or in prose.
        return shape.model_validate_json(answer[answer.find("{") : answer.rfind("}") + 1]), usage
    except ValueError:
        return None, usage


def impatient(ask: Ask) -> Ask:
    return lambda messages, schema: asyncio.wait_for(ask(messages, schema), WAIT_SECONDS)


def ask_configured_model(workspace: WorkspaceFolder) -> Ask:
    """Imports litellm on the first question, and so never for a memory that asks none."""

    async def ask(messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        from nightschool.llm.model import connect

        with ExitStack() as stack:
            # Connecting takes seconds, during which the caller's event loop must go on.
            agent = workspace.config.require_agent()
            connection = connect(agent.side or agent, workspace.root)
            model = await asyncio.to_thread(lambda: stack.enter_context(connection))
            return await impatient(model.ask)(messages, schema)

    return ask
