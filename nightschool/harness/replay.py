"""Replay: what another memory would have done at each step of a recorded episode, at no model cost."""

from collections.abc import Iterator

from nightschool.components.memory import Memory
from nightschool.harness.cues import Due
from nightschool.harness.loop import Loop
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Reminder, Step, Trace

_UNKNOWN = "(whatever the side model would have said)"


class Replayer:
    def __init__(self, conventions: Conventions, max_tokens: int) -> None:
        self._conventions, self._max_tokens = conventions, max_tokens

    def fires(self, parent: Memory, candidate: Memory, trace: Trace) -> bool:
        """Whether the candidate changes a request, or whether a draft stands."""
        if (parent.working_memory.goals == "model") != (candidate.working_memory.goals == "model"):
            return bool(trace.steps)  # It adds or removes a model call, which replay cannot make.
        spoke = any(said.bank and said.text for step in trace.steps for said in step.reminders)
        if spoke and parent.retrieval.reminders != candidate.retrieval.reminders:
            return True
        return any(a != b for a, b in zip(self._walk(parent, trace), self._walk(candidate, trace), strict=True))

    def holds_more(self, parent: Memory, candidate: Memory, trace: Trace) -> bool:
        """Whether the candidate holds a call that ran, and that the parent lets run."""
        walks = zip(
            filter(_answered, trace.steps), self._walk(parent, trace), self._walk(candidate, trace), strict=True
        )
        return any(step.observations and old and not new for step, (_, old), (_, new) in walks)

    def annotated(self, memory: Memory, trace: Trace) -> Trace:
        """An imported trace with the goals that this memory would have tracked."""
        steps = (
            step.but(before=seen.before, after=seen.after, observations=seen.observations)
            for step, seen in zip(trace.steps, self.steps(memory, trace), strict=True)
        )
        return trace.but(steps=tuple(steps))

    def steps(self, memory: Memory, trace: Trace) -> tuple[Step, ...]:
        """As this memory would have recorded them, had the agent done the same."""
        loop = self._loop(memory, trace)
        for step in trace.steps:
            _take(loop, step, memory)
        return loop.steps()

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
    if reminder := _recorded(loop.due(), step, memory):
        loop.remind(reminder)
    context = loop.context()
    stood = loop.review(step.text, step.calls, step.usage, 0, _recorded(loop.due_for(step.calls), step, memory))
    if not stood and step.observations:
        loop.release_reads()
    for observation in step.observations:
        loop.record(observation.call, observation.content, observation.ok)
    return context, stood


def _recorded(due: Due | None, step: Step, memory: Memory) -> Reminder | None:
    """What the side model said when the episode ran. One that was not asked then may have spoken."""
    policy = memory.retrieval.reminders
    if due is None or policy.by != "model":
        return None
    asked = (said for said in step.reminders if said.bank and said.occasion == due.occasion)
    return next(
        (said for said in asked if said.text or not policy.always), Reminder(occasion=due.occasion, text=_UNKNOWN)
    )


def _listed(loop: Loop, step: Step) -> list[str] | None:
    """The goals that the model listed when the episode ran."""
    return [goal.text for goal in step.before.goals[len(loop.state.goals) :]] if step.before else None
