"""One trace's calls and texts, indexed so that a question about one step does not read all the others."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from nightschool.components.words import has_phrase, phrases_of
from nightschool.harness.state.fields import parsed
from nightschool.traces.trace import Call, Goal, Observation, Trace

_RUN = re.compile("[a-z0-9]+")
_FEW_TEXTS = 200
"""So few are searched sooner than they are indexed."""


class Move(NamedTuple):
    """A call that ran, with the goal it served as that goal stood before."""

    step: int
    seen: Observation
    goal: Goal | None

    @property
    def call(self) -> Call:
        return self.seen.call

    @property
    def quote(self) -> str:
        return f"{_shortened(str(self.call), 60)} -> {_shortened(self.seen.content, 130)}"


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


class Texts:
    """Texts in the order in which they came, each with the first step at which the agent had it."""

    def __init__(self, texts: Iterable[tuple[int, str]]) -> None:
        self._texts = [(step, text.lower()) for step, text in texts]
        self._firsts: dict[str, int | None] = {}

    def shows(self, phrase: str, step: int) -> bool:
        if phrase not in self._firsts:
            self._firsts[phrase] = next((self._texts[place][0] for place in self.holding(phrase)), None)
        return (first := self._firsts[phrase]) is not None and first <= step

    def mention(self, value: object, step: int) -> bool:
        return any(self.shows(phrase, step) for phrase in phrases_of(value))

    def holding(self, phrase: str) -> Iterable[int]:
        """The places of the texts that hold a phrase, in order."""
        places: Sequence[int] = range(len(self._texts))
        if len(places) > _FEW_TEXTS:
            places = min((self._places.get(run, ()) for run in _RUN.findall(phrase)), key=len, default=places)
        return (place for place in places if has_phrase(self._texts[place][1], phrase))

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for place, (_, text) in enumerate(self._texts):
            for run in set(_RUN.findall(text)):
                places[run].append(place)
        return places


class Timeline:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.moves = [
            Move(index, seen, next((g for g in (step.before.goals if step.before else ()) if g.id == seen.goal), None))
            for index, step in enumerate(trace.steps)
            for seen in step.observations
        ]
        self._groups: dict[object, dict[Hashable, list[Move]]] = {}

    def grouped(self, keys: Callable[[Move], Iterable[Hashable]]) -> dict[Hashable, list[Move]]:
        """The moves under each of their keys, in order. The index is kept for the next call with this function."""
        if keys not in self._groups:
            groups = self._groups[keys] = {}
            for move in self.moves:
                for key in dict.fromkeys(keys(move)):
                    groups.setdefault(key, []).append(move)
        return self._groups[keys]

    @cached_property
    def said(self) -> list[tuple[int, str]]:
        return [(index, text) for index, step in enumerate(self.trace.steps) for text in step.user]

    @cached_property
    def user(self) -> Texts:
        return Texts(self.said)

    @cached_property
    def instructions(self) -> Texts:
        return Texts([(0, self.trace.instructions)])

    @cached_property
    def results(self) -> Texts:
        """One text for each move."""
        return Texts((move.step + 1, move.seen.content) for move in self.moves)

    @cached_property
    def successes(self) -> Texts:
        """The successful results, with the values in them that JSON may spell otherwise."""
        shown = ((move.step + 1, move.seen.content) for move in self.moves if move.seen.ok)
        return Texts((step, "\n".join([text, *phrases_of(parsed(text))])) for step, text in shown)

    @cached_property
    def first_uses(self) -> dict[str | None, dict[str, int]]:
        """For each value, the step at which each tool first succeeded on it.

        A shell's calls have no arguments to compare, so they stand under `None`, for any value.
        """
        uses: dict[str | None, dict[str, int]] = defaultdict(dict)
        for move in (move for move in self.moves if move.seen.ok):
            for value in [None] if move.call.commands else map(str, move.call.arguments.values()):
                uses[value].setdefault(move.call.label, move.step)
        return uses

    @cached_property
    def first_deliveries(self) -> dict[str, int]:
        steps = reversed(list(enumerate(self.trace.steps)))
        return {delivery.skill: index for index, step in steps for delivery in step.delivered}

    def heard_by(self, step: int) -> int:
        """How many messages the user had sent when the agent took a step."""
        return bisect_right(self.said, step, key=lambda said: said[0])


_last: list[Timeline] = []


def timeline(trace: Trace) -> Timeline:
    """Detectors finish one trace before they take the next, so only the last timeline is kept."""
    if not (kept := [own for own in _last if own.trace is trace]):
        _last[:] = kept = [Timeline(trace)]
    return kept[0]


def after(moves: Sequence[Move], step: int, count: int) -> Sequence[Move]:
    """The first few of these moves that come after a step."""
    start = bisect_right(moves, step, key=lambda move: move.step)
    return moves[start : start + count]


def before(moves: Sequence[Move], step: int, count: int) -> Sequence[Move]:
    """The last few of these moves that come before a step."""
    end = bisect_left(moves, step, key=lambda move: move.step)
    return moves[max(end - count, 0) : end]
