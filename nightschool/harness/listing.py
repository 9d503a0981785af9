"""Goals listed by a model, for a schema with `goals: model`."""

from pydantic import BaseModel

from nightschool.harness.side import Ask, ask_for
from nightschool.traces.trace import Usage

_INSTRUCTIONS = (
    'List the separate things that the message asks for, as {"requests": ["…"]}. '
    "Keep each short, with its ids. Leave out greetings, answers and confirmations."
)


class Requests(BaseModel):
    requests: list[str]


async def list_requests(ask: Ask, text: str) -> tuple[list[str] | None, Usage]:
    """None if the answer is no such list."""
    answer, usage = await ask_for(Requests, ask, _INSTRUCTIONS, text)
    return (list(dict.fromkeys(filter(None, map(str.strip, answer.requests)))) if answer else None), usage
