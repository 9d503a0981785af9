"""Values in a write that nothing had shown the agent, and the reads that could have supplied them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from nightschool.components.words import mentions, stems
from nightschool.contract import Tool
from nightschool.harness.state.seen import Seen
from nightschool.meta.evidence import Evidence
from nightschool.meta.reading import Move, moves, parameters_of, required_of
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
        reads: list[Move] = []
        for move in (move for move in moves(trace) if move.seen.ok):
            if not move.call.writes:
                reads.append(move)
                continue
            for key, value in move.call.arguments.items():
                gave = (r for r in reads if mentions(r.seen.content, value) and not mentions(str(r.call), value))
                self._sources[move.call.name, key].update([read.call.name for read in gave][:1])


def _words(name: str) -> frozenset[str]:
    return stems(" ".join(name_words(name)))


def _unseen(trace: Trace) -> Iterator[tuple[Move, str]]:
    """Each argument of a write that ran for which a condition's `unseen` was true when it was drafted."""
    seen, ran = Seen(), defaultdict(list)
    for move in moves(trace):
        ran[move.step].append(move)
    for index, step in enumerate(trace.steps):
        for text in step.user:
            seen.hear(text)
        yield from ((m, key) for m in ran[index] if m.call.writes for key in seen.unseen(m.call))
        for move in ran[index]:
            seen.observe(move.call, move.seen.content, move.seen.ok)
