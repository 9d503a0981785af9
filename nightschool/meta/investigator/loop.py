"""The investigator's tool loop. Nothing that the model says is used before it is validated."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from nightschool.components.entry import tokens
from nightschool.config import MetaConfig
from nightschool.frozen import explain
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.agent import Draft
from nightschool.meta.bench import Bench
from nightschool.meta.clusters import Cluster
from nightschool.meta.investigator import actions
from nightschool.meta.investigator.casebook import Casebook
from nightschool.meta.investigator.drafts import Drafts
from nightschool.meta.requests import ROOM_FOR_REPLIES, as_json, prompt
from nightschool.meta.screen import Screen, Screened
from nightschool.traces.chat import Message, calls_of, for_history
from nightschool.traces.trace import Call, Usage

MAX_CALLS = 8
"""The most tool calls of one reply that are answered."""
FORGOTTEN = "This result was removed to make room. Ask again if you need it."

Converse = Callable[[list[Message], list[dict[str, Any]]], Awaitable[tuple[Message, Usage]]]
"""Sends the messages and the tools, and gives the model's reply."""


@dataclass(frozen=True)
class Finding:
    draft: Draft | None
    account: tuple[str, ...]
    """What was read, tried and dropped, for a person."""
    lesson: str = ""


class Investigator:
    """Its requests follow from the stored replies and episodes alone, so a resumed night repeats them for free."""

    def __init__(
        self, config: MetaConfig, screen: Screen, clusters: Sequence[Cluster], bench: Bench, episodes: int
    ) -> None:
        self._config, self._pinned = config, screen.pinned
        # A page has as many characters as the context has tokens, and so fills about a quarter of it.
        self._casebook = Casebook(screen.evidence, clusters, bench, min(config.context_tokens, 40_000))
        self._drafts = Drafts(screen, self._casebook, bench, config.model, episodes)
        self._read: dict[str, None] = {}
        self._episodes_read: set[str] = set()
        self._refused: list[str] = []
        self._finding: Finding | None = None

    async def investigate(self, converse: Converse) -> Finding:
        config, tools, spent = self._config, actions.tool_schemas(), 0.0
        opening = self._casebook.overview() | {"pinned": self._pinned}
        messages: list[Message] = [
            {"role": "system", "content": f"{prompt('memory')}\n{prompt('investigate')}"},
            {"role": "user", "content": f"{as_json(opening)}\n{self._left(config.max_steps)}"},
        ]
        room = config.context_tokens * (1 - ROOM_FOR_REPLIES) - tokens(as_json(tools))
        try:
            for steps_left in reversed(range(config.max_steps)):
                if config.max_usd and spent + self._drafts.usd >= config.max_usd:
                    raise OutOfBudget(f"meta.max_usd ({config.max_usd:g}) is used up")
                reply, usage = await converse(messages, tools)
                spent += usage.usd or 0
                answers = await self._answers(calls_of(reply))
                if self._finding:
                    return self._finding
                answers[-1]["content"] += f"\n{self._left(steps_left)}"
                messages = _fitted(messages, [for_history(reply, calls_of(reply)), *answers], room)
        except OutOfBudget as limit:
            return self._cut_short(str(limit))
        return self._cut_short(f"meta.max_steps ({config.max_steps}) is used up")

    async def _answers(self, calls: Sequence[Call]) -> list[Message]:
        answers: list[Message] = []
        for number, call in enumerate(calls):
            try:
                full = tokens(as_json(answers)) > self._config.context_tokens // 4
                if number >= MAX_CALLS or full or self._finding:
                    raise ValueError("that is too much for one reply, so make this call again")
                text = await self._answer(call)
            except ValueError as error:
                problem = explain(error) if isinstance(error, ValidationError) else str(error)
                self._refused += [problem] if isinstance(error, Screened) else []
                text = f"Refused: {problem[:1000]}."
            answers.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return answers or [{"role": "user", "content": "Call a tool. To end, call submit or give_up."}]

    async def _answer(self, call: Call) -> str:
        if call.name not in actions.ACTIONS or call.malformed is not None:
            raise ValueError(f"use one of {', '.join(actions.ACTIONS)}, with a JSON object as its arguments")
        match action := actions.ACTIONS[call.name].model_validate(call.arguments):
            case actions.ReadSetup():
                self._read[f"the {action.part}"] = None
                return self._casebook.setup(action)
            case actions.ListEpisodes():
                self._read["the list of episodes"] = None
                return self._casebook.listing(action)
            case actions.ReadEpisodes():
                self._episodes_read.update(self._casebook.episodes.keys() & action.episodes)
                return self._casebook.reading(action)
            case actions.WriteDraft():
                return as_json(self._drafts.write(action.steps))
            case actions.TryDraft():
                return "\n".join(map(as_json, await self._drafts.run(action)))
            case actions.Submit():
                self._finding = self._submitted(action.draft, action.reasoning, action.lesson)
            case actions.GiveUp():
                self._finding = Finding(None, (*self._account(None), f"It gave up: {action.reasoning}"), action.lesson)
        return "The investigation is over."

    def _cut_short(self, limit: str) -> Finding:
        """Episodes that were paid for are not wasted: the draft that did best in them goes to the gate."""
        if best := self._drafts.best():
            with suppress(Screened):  # Without its idle patches, it may be one that was tried on an earlier night.
                return self._submitted(best, f"This was the best draft so far when the investigation ended: {limit}.")
        return Finding(None, (*self._account(None), f"It ended with no draft that helps: {limit}."))

    def _submitted(self, name: str, rationale: str, lesson: str = "") -> Finding:
        draft, account = self._drafts.submit(name, rationale), self._account(name)
        if idle := len(self._drafts.written[name].patches) - 1 - len(draft.later_diagnoses):
            account += (f"{idle} of its patches made no difference in any episode, and so were left out.",)
        return Finding(draft._replace(investigation=account), account, lesson)

    def _account(self, submitted: str | None) -> tuple[str, ...]:
        read = [*self._read, *([f"{len(self._episodes_read)} whole episodes"] if self._episodes_read else [])]
        return (
            f"It read {', '.join(read) or 'only the overview'}.",
            *(f"The screens refused a draft: {problem}." for problem in dict.fromkeys(self._refused)),
            *(
                f"{self._drafts.record(name)}. It was {'submitted' if name == submitted else 'dropped'}."
                for name in self._drafts.written
            ),
        )

    def _left(self, steps: int) -> str:
        return f"You have {steps} replies and {self._drafts.episodes_left} episodes left."


def _fitted(history: list[Message], newest: list[Message], room: float) -> list[Message]:
    """Removes the oldest tool results until the request fits. The model has not seen the newest yet, so they stay."""
    kept, excess = list(history), tokens(as_json([*history, *newest])) - room
    for place, message in enumerate(history):
        if excess > 0 and message["role"] == "tool" and len(message["content"]) > 4 * len(FORGOTTEN):
            kept[place] = message | {"content": FORGOTTEN}
            excess -= tokens(message["content"]) - tokens(FORGOTTEN)
    return [*kept, *newest]
