"""Values in a write that nothing had shown the agent, and the reads that could have supplied them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from heapq import merge
from itertools import islice, takewhile
from operator import is_not
from typing import NamedTuple

from nightschool.components.conditions import plain
from nightschool.components.words import mentions, phrases_of, stems
from nightschool.contract import Tool
from nightschool.meta.evidence import Evidence
from nightschool.meta.reading import NEARBY, Move, parameters_of, required_of
from nightschool.meta.timeline import Texts, timeline
from nightschool.traces.conventions import name_words
from nightschool.traces.trace import Trace


class Guess(NamedTuple):
    write: Move
    argument: str
    read: str
    """The tool that gives such values. It is empty for an optional argument, which can simply be left out."""


class Guesses:
    def __init__(self, evidence: Evidence) -> None:
        self._tools = evidence.tools
        self._composed: set[tuple[str, str]] = set()
        """The arguments that passing runs write themselves, such as a subject line or a sum."""
        self._sources: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for trace in evidence.passing:
            self._composed |= {(write.call.name, key) for write, key in _unseen(trace) if write.seen.ok}
            self._learn_sources(trace)

    def of(self, trace: Trace) -> Iterator[Guess]:
        """Only the guesses that have a remedy."""
        for write, key in _unseen(trace):
            tool, value = self._tools.get(write.call.name), write.call.arguments[key]
            if tool is None or (tool.name, key) in self._composed or mentions(f"{trace.instructions} {tool}", value):
                continue
            if key in parameters_of(tool) and required_of(tool) and key not in required_of(tool):
                yield Guess(write, key, "")
            elif len(str(value).split()) == 1 and (read := self._read_for(tool, key)):
                yield Guess(write, key, read)

    def _read_for(self, write: Tool, key: str) -> str:
        """The read that passing runs take the value from, or else the one whose name best fits the argument."""
        if learned := self._sources[write.name, key].most_common(1):
            return learned[0][0]
        about = _words(key) | stems(str(parameters_of(write).get(key, {}).get("description", "")))
        reads = [tool.name for tool in self._tools.values() if not tool.writes and key not in required_of(tool)]
        fit = {name: len(about & _words(name)) / len(_words(name)) for name in reads if about & _words(name)}
        return max(fit, key=fit.__getitem__, default="")

    def _learn_sources(self, trace: Trace) -> None:
        own = timeline(trace)
        for write in (move for move in own.moves if move.seen.wrote):
            for key, value in write.call.arguments.items():
                places = merge(*(islice(own.results.holding(phrase), NEARBY) for phrase in phrases_of(value)))
                earlier = takewhile(partial(is_not, write), (own.moves[place] for place in places))
                reads = (m for m in earlier if m.step <= write.step and m.seen.ok and not m.call.writes)
                gave = (read.call.name for read in reads if not mentions(str(read.call), value))
                self._sources[write.call.name, key].update(islice(gave, 1))


def _words(name: str) -> frozenset[str]:
    return stems(" ".join(name_words(name)))


def _unseen(trace: Trace) -> Iterator[tuple[Move, str]]:
    """Each argument of a write that ran for which a condition's `unseen` was true when it was drafted."""
    own = timeline(trace)

    def shown(phrases: list[str], texts: Texts, step: int) -> bool:
        return all(any(texts.shows(phrase.replace("_", joint), step) for joint in "_ -") for phrase in phrases)

    for write in (move for move in own.moves if move.call.writes):
        for key, value in plain(write.call.arguments).items():
            phrases = phrases_of(value)
            if not (shown(phrases, own.user, write.step) or shown(phrases, own.successes, write.step)):
                yield write, key
