"""An index over the skills, so that a step costs the same however many there are."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from heapq import nsmallest

from nightschool.components.skills import Skill
from nightschool.components.words import error_message, fits, masked, stems


class Library:
    def __init__(self, skills: Sequence[Skill]) -> None:
        self._by_name = {skill.name: skill for skill in skills}
        self._by_tool: dict[str, list[Skill]] = defaultdict(list)
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._errors = [(masked(text).lower(), skill) for skill in skills for text in skill.errors if text.strip()]
        # The same goal and the same error come up at step after step.
        self.best_for, self._about_shape = lru_cache(256)(self._best_for), lru_cache(256)(self._naming)
        for skill in skills:
            for tool in set(skill.tools):
                self._by_tool[tool].append(skill)
            for word in stems(f"{skill.name} {skill.description} {' '.join(skill.tools)}"):
                self._by_word[word].append(skill.name)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Skill:
        return self._by_name[name]

    def about_tool(self, tool: str) -> list[Skill]:
        return self._by_tool.get(tool, [])

    def about_error(self, tool: str, error: str) -> list[Skill]:
        """The skills that name this error, then those that name its tool and no error at all."""
        return self._about_shape(tool, f"{masked(error)}\n{masked(error_message(error))}".lower())

    def _naming(self, tool: str, shape: str) -> list[Skill]:
        named = {skill.name: skill for phrase, skill in self._errors if fits(phrase, shape)}
        return [*named.values(), *(skill for skill in self.about_tool(tool) if not skill.errors)]

    def _best_for(self, text: str, limit: int) -> list[Skill]:
        """By shared words, with rare ones counting for more."""
        scores: dict[str, float] = defaultdict(float)
        for word in sorted(stems(text)):
            names = self._by_word.get(word, ())
            weight = math.log(1 + len(self._by_name) / max(len(names), 1))
            for name in names:
                scores[name] -= weight
        return [self._by_name[name] for _, name in nsmallest(limit, zip(scores.values(), scores, strict=True))]
