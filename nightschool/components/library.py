"""An index over the skills, so that a step costs the same however many there are."""

import math
from collections import defaultdict
from collections.abc import Sequence

from nightschool.components.skills import Skill
from nightschool.components.words import masked, stems


class Library:
    def __init__(self, skills: Sequence[Skill]) -> None:
        self._by_name = {skill.name: skill for skill in skills}
        self._by_tool: dict[str, list[Skill]] = defaultdict(list)
        self._by_word: dict[str, list[str]] = defaultdict(list)
        self._errors = [(masked(phrase).lower(), skill) for skill in skills for phrase in skill.errors]
        for skill in skills:
            for tool in skill.tools:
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
        shape = masked(error).lower()
        named = {skill.name: skill for phrase, skill in self._errors if phrase in shape}
        return [*named.values(), *(skill for skill in self.about_tool(tool) if not skill.errors)]

    def best_for(self, text: str, limit: int) -> list[Skill]:
        """By shared words, with rare ones counting for more."""
        scores: dict[str, float] = defaultdict(float)
        for word in sorted(stems(text)):
            names = self._by_word.get(word, ())
            for name in names:
                scores[name] += math.log(1 + len(self._by_name) / len(names))
        return [self._by_name[name] for name in sorted(scores, key=lambda n: (-scores[n], n))[:limit]]
