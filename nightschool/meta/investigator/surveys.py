"""Fresh readers, each of whom goes through one group of episodes and notes what a newcomer to the job should know.

An investigator that reads for itself stops at the failures, and its context would not hold the rest.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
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

    async def notes(self, groups: Sequence[Sequence[str]]) -> str:
        if self.readers + len(groups) > MAX_READERS:
            raise ValueError(f"only {MAX_READERS - self.readers} readers are left")
        given = list(map(self._fitted, groups))
        self.readers += len(groups)
        notes = await asyncio.gather(*map(self._read, given))
        self.casebook.mark_read(label for group in groups for label in group)
        return "\n".join(as_json({"episodes": group, "notes": own}) for group, own in zip(groups, notes, strict=True))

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
