"""Fresh readers, each of whom goes through one group of episodes and notes what a newcomer to the job should know.

An investigator that reads for itself stops at the failures, and its context would not hold the rest.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from typing import Any

from nightschool.components.entry import tokens
from nightschool.meta.asking import RequestRefused
from nightschool.meta.evidence import Evidence
from nightschool.meta.investigator.casebook import Casebook
from nightschool.meta.investigator.documents import SHOWN_RESULT, as_json, episode_document, memory_document, prompt
from nightschool.meta.investigator.loop import Converse
from nightschool.traces.chat import text_of, tool_schema

MAX_READERS = 12
"""In one investigation."""
NOTE_TOKENS = 2000
"""About the length of one reader's notes. Those of one survey may fill a quarter of the investigator's context."""
RESULT_SIZES = (SHOWN_RESULT, 800, 200)
"""A group's tool results are cut to the longest of these that lets it fit."""


@dataclass
class Surveys:
    evidence: Evidence
    casebook: Casebook
    converse: Converse
    context_tokens: int
    readers: int = 0
    usd: float = 0.0

    async def notes(self, groups: Sequence[Sequence[str]], usd_left: float | None) -> str:
        if self.readers + len(groups) > MAX_READERS:
            raise ValueError(f"only {MAX_READERS - self.readers} readers are left")
        if len(groups) > (most := max(1, self.context_tokens // 4 // NOTE_TOKENS)):
            raise ValueError(f"your context holds the notes of only {most} groups at a time")
        given, notes = list(map(self._fitted, groups)), list[str]()
        if usd_left is not None:  # The first reader shows the price. Half of the money is kept for acting on the notes.
            before, notes = self.usd, [await self._read(given[0])]
            if price := (self.usd - before) / len(given[0]):
                given = given[: max(1, sum(price * size <= usd_left / 2 for size in accumulate(map(len, given))))]
        # If one reader fails, the others still end, so that a resumed night finds their replies stored.
        for result in await asyncio.gather(*map(self._read, given[len(notes) :]), return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            notes.append(result)
        self.readers += len(notes)
        self.casebook.mark_read(label for group in groups[: len(notes)] for label in group)
        pairs = zip_longest(groups, notes, fillvalue="(Not read, since that would cost too much of meta.max_usd.)")
        return "\n".join(as_json({"episodes": group, "notes": own}) for group, own in pairs)

    def _fitted(self, group: Sequence[str]) -> str:
        traces = {label: self.casebook.trace(label) for label in group}
        setup: dict[str, Any] = {
            "instructions": list(dict.fromkeys(trace.instructions for trace in traces.values())),
            "tools": [tool_schema(tool)["function"] for tool in self.evidence.tools.values()],
            "handbook_today": memory_document(self.evidence.memory)["skills"],
        }
        for size in RESULT_SIZES:
            episodes = {label: episode_document(trace, "steps", size, bare=True) for label, trace in traces.items()}
            if tokens(text := as_json(setup | {"episodes": episodes})) <= self.context_tokens // 2:
                return text
        raise ValueError(f"the group with {group[0]} is too long for one reader, so split it")

    async def _read(self, given: str) -> str:
        messages = [{"role": "system", "content": prompt("survey")}, {"role": "user", "content": given}]
        try:
            reply, usage = await self.converse(messages, [])
        except RequestRefused:
            return "(The model refused to read this group.)"
        self.usd += usage.usd or 0
        return text_of(reply.get("content"))
