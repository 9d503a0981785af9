"""Skills that say nearly the same."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher

from nightschool.components.skills import Skill
from nightschool.components.words import identifiers

SIMILARITY = 0.8
"""The share of their words, in order, that two skills must have in common."""

_DECISIVE = re.compile(r"\w+(?=\()|\w+_\w+|\b(?:not|never|no|without|unless|before|after)\b|n't")


def twins(skills: Sequence[Skill]) -> list[tuple[Skill, ...]]:
    """Groups of two or more. Skills that differ in a number, a tool or a negation are never twins."""
    shelves: dict[object, list[tuple[SequenceMatcher[str], list[Skill]]]] = defaultdict(list)
    for skill in skills:
        text = (skill.body or skill.description).lower()
        words, shelf = re.findall(r"\w+", text), shelves[identifiers(text), tuple(_DECISIVE.findall(text))]
        if group := next((group for first, group in shelf if _alike(first, words)), None):
            group.append(skill)
        else:
            shelf.append((SequenceMatcher(b=words, autojunk=False), [skill]))
    return [tuple(group) for shelf in shelves.values() for _, group in shelf if group[1:]]


def _alike(first: SequenceMatcher[str], words: list[str]) -> bool:
    first.set_seq1(words)
    return all(ratio() >= SIMILARITY for ratio in (first.real_quick_ratio, first.quick_ratio, first.ratio))
