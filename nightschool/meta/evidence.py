"""All that the meta-agent ever reads. No held-out or test episode can be put in it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from nightschool.components.memory import Memory
from nightschool.contract import Tool
from nightschool.harness.replay import Replayer
from nightschool.meta.reading import Move, error_shape, moves, recovery
from nightschool.traces.trace import Trace

MIN_QUOTED_PROMPT = 20
"""A sealed prompt this long is also looked for inside longer messages."""


class Evidence:
    def __init__(
        self,
        memory: Memory,
        traces: Iterable[Trace],
        replayer: Replayer,
        sealed_ids: Iterable[str] = (),
        sealed_texts: Iterable[str] = (),
    ) -> None:
        """`memory` is the version that the traces ran on."""
        self.memory, self.replayer = memory, replayer
        ids, texts = set(sealed_ids), {_normal(text) for text in sealed_texts} - {""}
        kept = (t for t in traces if not t.missing and not _is_sealed(t, ids, texts))
        # Goals are not guessed for an imported conversation: they would be evidence of the guess alone.
        self.traces = [t if t.version or t.conversation else replayer.annotated(memory, t) for t in kept]
        self.failing = [trace for trace in self.traces if trace.failed]
        self.passing = [trace for trace in self.traces if trace.passed]

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """As declared, or else as seen in calls that ran."""
        ran = (o.call for trace in self.traces for _, o in trace.observations() if o.ok)
        seen = {call.name: Tool(call.name, writes=call.writes) for call in ran}
        return seen | {tool.name: tool for trace in self.traces for tool in trace.tools}

    @cached_property
    def by_task(self) -> dict[str, list[Trace]]:
        groups = defaultdict(list)
        for trace in self.traces:
            groups[trace.task or trace.opening].append(trace)
        return groups

    @cached_property
    def overcome(self) -> dict[str, list[tuple[Move, list[Move]]]]:
        """By the shape of an error, each time that a run got past it, with the calls by which it did."""
        found = defaultdict(list)
        for trace in self.traces:
            for move in moves(trace):
                if not move.seen.ok and (path := recovery(move, trace)):
                    found[error_shape(move.seen.content)].append((move, path))
        return dict(found)

    def siblings(self, trace: Trace) -> Sequence[Trace]:
        return self.by_task[trace.task or trace.opening]


def _normal(text: str) -> str:
    return " ".join(text.casefold().split())


def _is_sealed(trace: Trace, ids: set[str], texts: set[str]) -> bool:
    if trace.split in ("heldout", "test") or trace.task in ids:
        return True
    if trace.source == "rollout" and trace.split == "train":
        return False
    said = _normal(" ".join(text for step in trace.steps for text in step.user))
    return _normal(trace.opening) in texts or any(len(t) >= MIN_QUOTED_PROMPT and t in said for t in texts)
