"""Skills that say nearly the same, and skills that say the opposite."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations

from nightschool.components.skills import Skill
from nightschool.components.words import identifiers, stems

SIMILARITY = 0.8
"""The share of their words, in order, that two skills must have in common."""

_NEGATION = r"\b(?:not|never|no|without|unless)\b|n't"
_DECISIVE = re.compile(rf"\w+(?=\()|\w+_\w+|{_NEGATION}|\b(?:before|after)\b")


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


def contradictions(skills: Sequence[Skill]) -> list[tuple[str, str]]:
    """Pairs of skills about the same tool or error, with a sentence each that differs in its sense or its numbers."""
    shelves: dict[object, list[tuple[str, object, frozenset[str]]]] = defaultdict(list)
    for skill in skills:
        for sentence in re.split(r"[.!?;]\s|\n", (skill.body or skill.description).lower()):
            sense = len(re.findall(_NEGATION, sentence)) % 2, "after" in sentence.split(), identifiers(sentence)
            topic = stems(re.sub(rf"\w*n't|{_NEGATION}|\b(?:before|after|always)\b", " ", sentence))
            for occasion in (*skill.tools, *skill.errors) or ("",):
                shelves[occasion, topic].append((skill.name, sense, topic))
    pairs = (pair for shelf in shelves.values() for pair in combinations(shelf, 2))
    return sorted({(a, b) for (a, own, topic), (b, other, _) in pairs if a != b and own != other and len(topic) > 1})


def _alike(first: SequenceMatcher[str], words: list[str]) -> bool:
    first.set_seq1(words)
    return all(ratio() >= SIMILARITY for ratio in (first.real_quick_ratio, first.quick_ratio, first.ratio))
