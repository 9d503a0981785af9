"""A night's calls outside its episodes. Each reply is stored, so that a resumed night does not pay again."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from nightschool.components.memory import Memory
from nightschool.flows.journal import Journal
from nightschool.frozen import digest
from nightschool.harness.replay import Replayer
from nightschool.llm.failures import CallFailed
from nightschool.llm.model import Model
from nightschool.meta.asking import ask
from nightschool.traces.chat import Message
from nightschool.traces.redact import Redactor
from nightschool.traces.trace import Trace, Usage

T = TypeVar("T")


async def converse(
    model: Model, journal: Journal, redactor: Redactor, messages: list[Message], tools: list[dict[str, Any]]
) -> tuple[Message, Usage]:
    """One step of an investigation. The reply is stored before it is used, so a resumed night gets it for free."""
    return await once(journal, [model.config.model, messages], partial(ask, model, redactor, messages, tools))


async def ask_aside(
    agent: Model, journal: Journal, messages: list[Message], schema: dict[str, Any]
) -> tuple[str, Usage]:
    """A question to the agent's side model. A call that fails gives an empty answer."""

    async def answer() -> tuple[str, Usage]:
        try:
            text, usage = await agent.ask_aside(messages, schema)
        except CallFailed:  # In an episode too, a failed call leaves everything in doubt.
            return "", Usage()
        return journal.redact(text), usage

    return await once(journal, ["side", messages, schema], answer)


async def read_aside(agent: Model, journal: Journal, replayer: Replayer, memory: Memory, trace: Trace) -> Usage:
    """Lets replay know this memory's triggers in a trace. If a call fails, it stays unread, and so memory may speak."""

    async def ask(messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        text, usage = await ask_aside(agent, journal, messages, schema)
        if not text:
            raise CallFailed("The side model gave no answer.")
        return text, usage

    try:
        return await replayer.read(memory, [trace], ask)
    except CallFailed:
        return Usage()


async def once(journal: Journal, request: Any, answer: Callable[[], Awaitable[tuple[T, Usage]]]) -> tuple[T, Usage]:
    """The run's stored answer to a request, or else a new one. Both must be JSON, and hold no secret."""
    key = digest(request, 32)
    with journal.database() as store:
        stored = store.logbook.meta_reply(journal.run.id, key)
    if stored is None:
        message, usage = await answer()
        stored = json.dumps({"message": message, "usage": usage.model_dump()})
        with journal.database() as store:
            store.logbook.save_meta_reply(journal.run.id, key, stored, usage)
    step = json.loads(stored)
    return step["message"], Usage(**step["usage"])
