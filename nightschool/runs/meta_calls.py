"""Calls to the meta model. Its replies are redacted before anything uses or stores them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nightschool.errors import RunFailed
from nightschool.frozen import digest
from nightschool.llm.budget import OutOfBudget
from nightschool.llm.failures import CallFailed
from nightschool.llm.model import Model
from nightschool.meta.consult import MetaModel
from nightschool.runs.journal import Journal
from nightschool.traces.chat import Message
from nightschool.traces.redact import Redactor
from nightschool.traces.trace import Usage


async def converse(
    model: Model, journal: Journal, redactor: Redactor, messages: list[Message], tools: list[dict[str, Any]]
) -> tuple[Message, Usage]:
    """One step of an investigation. The reply is stored before it is used, so a resumed night gets it for free."""
    request = digest([model.config.model, messages], 32)
    with journal.database() as store:
        stored = store.ledger.meta_reply(journal.run.id, request)
    if stored is None:
        with _ending_the_run():
            try:
                reply = await model.complete({"messages": messages, "tools": tools})
            except CallFailed as error:
                if error.status_code != 400 or len(messages) <= 2:
                    raise
                # The history is too long or is refused, and a resumed night would only send it again.
                raise OutOfBudget(f"the meta model refused to go on ({error})") from None
        text = json.dumps({"message": reply.message, "usage": reply.usage.model_dump()}, ensure_ascii=False)
        stored = redactor.json(text.encode(errors="replace").decode())
        with journal.database() as store:
            store.ledger.save_meta_reply(journal.run.id, request, stored, reply.usage)
    step = json.loads(stored)
    return step["message"], Usage(**step["usage"])


def diagnostician(model: Model, context_tokens: int, redactor: Redactor) -> MetaModel:
    async def ask(messages: list[Message], schema: dict[str, Any]) -> str:
        with _ending_the_run():
            reply, _ = await model.ask(messages, schema)
        return redactor.text(reply.encode(errors="replace").decode())

    return MetaModel(model.config.model, ask, context_tokens)


@contextmanager
def _ending_the_run() -> Iterator[None]:
    try:
        yield
    except CallFailed as error:
        raise RunFailed(f"The meta model failed: {error}\nCheck [meta], and run again to resume.") from None
