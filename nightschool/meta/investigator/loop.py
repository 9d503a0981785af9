"""The meta model's tool loop, with the tools that only read. Nothing that it says is used before it is validated."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from nightschool.components.entry import tokens
from nightschool.config import MetaConfig
from nightschool.frozen import Described, explain
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.investigator import actions
from nightschool.meta.investigator.casebook import Casebook
from nightschool.meta.investigator.documents import as_json, prompt
from nightschool.traces.chat import Message, calls_of, for_history
from nightschool.traces.trace import Call, Usage

MAX_CALLS = 8
"""The most tool calls of one reply that are answered."""
MAX_CUT_OFF = 2
"""The loop ends when this many replies in a row are cut off."""
ROOM_FOR_REPLIES = 0.3
"""The share of the context that is left for the model's answer."""
FORGOTTEN = "This result was removed to make room. Ask again if you need it."

Converse = Callable[[list[Message], list[dict[str, Any]]], Awaitable[tuple[Message, Usage]]]
"""Sends the messages and the tools, and gives the model's reply."""


class ToolLoop(ABC):
    """Its requests follow from the stored replies and episodes alone, so a resumed night repeats them for free."""

    def __init__(self, config: MetaConfig, casebook: Casebook, tools: Mapping[str, type[Described]]) -> None:
        self._config, self._casebook, self._tools = config, casebook, {**actions.READING, **tools}
        self._over, self._usd = False, 0.0

    @abstractmethod
    async def _act(self, action: Described) -> str:
        """Answers a call to a tool that does more than read. To end the loop, it sets `_over`."""

    def _left(self, steps: int) -> str:
        return f"You have {steps} replies left."

    async def _run(self, converse: Converse, task: str, opening: Mapping[str, Any]) -> str | None:
        """Returns the limit that cut the loop short, if one did."""
        config, tools = self._config, actions.tool_schemas(self._tools)
        messages: list[Message] = [
            {"role": "system", "content": f"{prompt('memory')}\n{prompt(task)}"},
            {"role": "user", "content": f"{as_json(opening)}\n{self._left(config.max_steps)}"},
        ]
        room = config.context_tokens * (1 - ROOM_FOR_REPLIES) - tokens(as_json(tools))
        cut_off = 0
        try:
            for steps_left in reversed(range(config.max_steps)):
                if config.max_usd and self._usd >= config.max_usd:
                    return f"meta.max_usd ({config.max_usd:g}) is used up"
                reply, usage = await converse(messages, tools)
                self._usd += usage.usd or 0
                answers = await self._answers(calls_of(reply))
                if self._over:
                    return None
                cut_off = cut_off + 1 if usage.cut_off else 0
                if cut_off == MAX_CUT_OFF:
                    return "the meta model's replies were cut off at its token limit, so raise meta.max_tokens"
                answers[-1]["content"] += "\nYour reply was cut off at the token limit. Be shorter." * bool(cut_off)
                answers[-1]["content"] += f"\n{self._left(steps_left)}"
                messages = _fitted(messages, [for_history(reply, calls_of(reply)), *answers], room)
        except OutOfBudget as limit:
            return str(limit)
        return f"meta.max_steps ({config.max_steps}) is used up"

    async def _answers(self, calls: Sequence[Call]) -> list[Message]:
        answers: list[Message] = []
        for number, call in enumerate(calls):
            try:
                full = tokens(as_json(answers)) > self._config.context_tokens // 4
                if number >= MAX_CALLS or full or self._over:
                    raise ValueError("that is too much for one reply, so make this call again")
                text = await self._answer(call)
            except ValueError as error:
                text = f"Refused: {(explain(error) if isinstance(error, ValidationError) else str(error))[:1000]}."
            answers.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return answers or [{"role": "user", "content": f"Call a tool: {', '.join(self._tools)}."}]

    async def _answer(self, call: Call) -> str:
        if call.name not in self._tools or call.malformed is not None:
            raise ValueError(f"use one of {', '.join(self._tools)}, with a JSON object as its arguments")
        match action := self._tools[call.name].model_validate(call.arguments):
            case actions.ReadSetup():
                return self._casebook.setup(action)
            case actions.ListEpisodes():
                return self._casebook.listing(action)
            case actions.ReadEpisodes():
                return self._casebook.reading(action)
        return await self._act(action)


def _fitted(history: list[Message], newest: list[Message], room: float) -> list[Message]:
    """Removes the oldest tool results until the request fits. The model has not seen the newest yet, so they stay."""
    kept, excess = list(history), tokens(as_json([*history, *newest])) - room
    for place, message in enumerate(history):
        if excess > 0 and message["role"] == "tool" and len(message["content"]) > 4 * len(FORGOTTEN):
            kept[place] = message | {"content": FORGOTTEN}
            excess -= tokens(message["content"]) - tokens(FORGOTTEN)
    return [*kept, *newest]
