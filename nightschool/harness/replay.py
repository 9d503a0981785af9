"""Replay: what another memory would have done at each step of a recorded episode, at no model cost."""

from collections.abc import Iterator

from nightschool.components.memory import Memory
from nightschool.harness.loop import Loop
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Step, Trace


class Replayer:
    def __init__(self, conventions: Conventions, max_tokens: int) -> None:
        self._conventions, self._max_tokens = conventions, max_tokens

    def fires(self, parent: Memory, candidate: Memory, trace: Trace) -> bool:
        """Whether the candidate changes a request, or whether a draft stands."""
        if (parent.working_memory.goals == "model") != (candidate.working_memory.goals == "model"):
            return bool(trace.steps)  # It adds or removes a model call, which replay cannot make.
        return any(a != b for a, b in zip(self._walk(parent, trace), self._walk(candidate, trace), strict=True))

    def holds_more(self, parent: Memory, candidate: Memory, trace: Trace) -> bool:
        """Whether the candidate holds a call that ran, and that the parent lets run."""
        walks = zip(
            filter(_answered, trace.steps), self._walk(parent, trace), self._walk(candidate, trace), strict=True
        )
        return any(step.observations and old and not new for step, (_, old), (_, new) in walks)

    def annotated(self, memory: Memory, trace: Trace) -> Trace:
        """An imported trace with the goals that this memory would have tracked."""
        loop = self._loop(memory, trace)
        for step in trace.steps:
            _take(loop, step, memory)
        steps = (
            step.but(before=seen.before, after=seen.after, observations=seen.observations)
            for step, seen in zip(trace.steps, loop.steps(), strict=True)
        )
        return trace.but(steps=tuple(steps))

    def _walk(self, memory: Memory, trace: Trace) -> Iterator[tuple[str, bool]]:
        loop = self._loop(memory, trace)
        for step in trace.steps:
            if _answered(step):
                yield _take(loop, step, memory)
            else:
                _hear(loop, step, memory)

    def _loop(self, memory: Memory, trace: Trace) -> Loop:
        return Loop(memory, trace.tools, trace.conversation, self._conventions, self._max_tokens)


def _answered(step: Step) -> bool:
    return bool(step.text or step.calls or step.usage.calls)


def _hear(loop: Loop, step: Step, memory: Memory) -> None:
    for text in step.user:
        loop.hear(text, _listed(loop, step) if memory.working_memory.goals == "model" else None)


def _take(loop: Loop, step: Step, memory: Memory) -> tuple[str, bool]:
    """The text added to the request, and whether the draft stood. Then what really happened is applied."""
    _hear(loop, step, memory)
    context = loop.context()
    stood = loop.review(step.text, step.calls, step.usage, 0)
    for observation in step.observations:
        loop.record(observation.call, observation.content, observation.ok)
    return context, stood


def _listed(loop: Loop, step: Step) -> list[str] | None:
    """The goals that the model listed when the episode ran."""
    return [goal.text for goal in step.before.goals[len(loop.state.goals) :]] if step.before else None
