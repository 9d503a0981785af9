"""Replay: what another memory would have done at each step of a recorded episode, at no model cost."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from nightschool.components.memory import Memory
from nightschool.contract import Tool
from nightschool.harness.cues import Due
from nightschool.harness.loop import Loop
from nightschool.harness.recall import RECALL
from nightschool.harness.side import Ask
from nightschool.harness.state.english import listing
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Reminder, Step, Trace, Usage

_UNKNOWN = "(whatever the side model would have said)"


class Replayer:
    def __init__(self, conventions: Conventions, max_tokens: int) -> None:
        self._conventions, self._max_tokens = conventions, max_tokens

    def fires(self, parent: Memory, candidate: Memory, trace: Trace) -> bool:
        """Whether the candidate changes a request, or whether a draft stands."""
        if _question(parent) != _question(candidate):
            return bool(trace.steps)  # It adds, changes or removes a model call, which replay cannot make.
        if _kept_aside(parent, trace) != _kept_aside(candidate, trace):
            return True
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
        return walked(self._loop(memory, trace), trace.steps, memory).steps()

    async def with_readings(self, memory: Memory, trace: Trace, ask: Ask) -> tuple[Trace, Usage]:
        """The trace with the side model's answer to each message of the user, and what those answers cost."""
        loop, steps, spent = self._loop(memory, trace), [], Usage()
        for step in trace.steps:
            readings = []
            for text in step.user:
                reading = None
                if loop.tracker.asks():
                    reading, usage = await loop.read(ask, text)
                    readings.append(reading)
                    spent += usage
                loop.hear(text, reading)
            _reply(loop, step, memory)
            steps.append(step.but(readings=tuple(readings)))
        return trace.but(steps=tuple(steps)), spent

    def _walk(self, memory: Memory, trace: Trace) -> Iterator[tuple[str, bool]]:
        loop = self._loop(memory, trace)
        for step in trace.steps:
            if _answered(step):
                yield _take(loop, step, memory)
            else:
                _hear(loop, step, memory)

    def _loop(self, memory: Memory, trace: Trace) -> Loop:
        return Loop(memory, trace, self._conventions, self._max_tokens)


def walked(loop: Loop, steps: Sequence[Step], memory: Memory, as_ruled: bool = False) -> Loop:
    """Takes a new loop through recorded steps. With `as_ruled`, a reply that stood then is not held now."""
    for step in steps:
        _hear(loop, step, memory)
        if not (step is steps[-1] and step.user and not _answered(step)):  # Parting words have no reply.
            _reply(loop, step, memory, as_ruled and step.stood)
    return loop


def with_tools(traces: Sequence[Trace]) -> list[Trace]:
    """A log often has no tool schemas. Those episodes get the tools that were called anywhere in the log."""
    called: dict[str, Tool] = {}
    for call in (seen.call for trace in traces if not trace.tools for _, seen in trace.observations() if seen.ok):
        schema = {"type": "object", "properties": {}}
        tool = called.setdefault(call.name, Tool(call.name, "", schema, call.writes or bool(call.commands)))
        tool.parameters["properties"].update({key: {} for key in call.arguments})
    tools = tuple(called[name] for name in sorted(called))
    return [trace if trace.tools else trace.but(tools=tools) for trace in traces]


def _question(memory: Memory) -> tuple[str, str] | None:
    """What the side model is asked about each message of the user, if anything."""
    schema = memory.working_memory
    asks = {"model": "", "ledger": schema.ledger_notes}
    return (schema.goals, asks[schema.goals]) if schema.goals in asks else None


def _kept_aside(memory: Memory, trace: Trace) -> list[bool]:
    limit = memory.working_memory.keep_aside_over
    return [0 < limit < len(seen.content) for _, seen in trace.observations()]


def _answered(step: Step) -> bool:
    return bool(step.text or step.calls or step.usage.calls)


def _hear(loop: Loop, step: Step, memory: Memory) -> None:
    for text, reading in zip_longest(step.user, step.readings):
        if memory.working_memory.goals == "model" and not step.readings and step.before:
            # A trace of the first release has only the goals that came of the model's answer.
            reading = listing(goal.text for goal in step.before.goals[len(loop.state.goals) :])
        loop.hear(text, reading if loop.tracker.asks() else None)


def _take(loop: Loop, step: Step, memory: Memory) -> tuple[str, bool]:
    """The text added to the request, and whether the draft stood. Then what really happened is applied."""
    _hear(loop, step, memory)
    return _reply(loop, step, memory)


def _reply(loop: Loop, step: Step, memory: Memory, stood: bool = False) -> tuple[str, bool]:
    if memory.working_memory.keep_aside_over and step.calls and all(c.name == RECALL.name for c in step.calls):
        loop.answer(step.text, [(seen.call, seen.content, seen.ok) for seen in step.observations], step.usage, 0)
        return loop.context(), True
    if reminder := _recorded(loop.due(), step, memory):
        loop.remind(reminder)
    context = loop.context()
    reminder = _recorded(loop.due_for(step.calls), step, memory)
    stood = loop.review(step.text, step.calls, step.usage, step.seconds, reminder, stood)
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
