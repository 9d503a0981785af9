"""Joins the parts of one episode. The proxy spools it in parts if it restarts or the episode is idle for too long."""

from collections.abc import Sequence

from nightschool.frozen import digest
from nightschool.traces.chat import Message
from nightschool.traces.conventions import Conventions
from nightschool.traces.readers.dialects import to_chat
from nightschool.traces.readers.transcript import Transcript, to_trace
from nightschool.traces.trace import Step, Trace


def recap(messages: Sequence[Message], conventions: Conventions) -> tuple[Step, ...]:
    """Sum up a conversation that the proxy joins midway as one step: the user's messages, and the last reply.

    The user's messages identify a held-out task even if the earlier part is lost. The last reply carries its tool
    results, which arrived after the earlier part was spooled.
    """
    if not any(m.get("role") == "assistant" or "call_id" in m for m in messages):
        return ()
    messages = to_chat(list(messages))
    replied = max((place + 1 for place, m in enumerate(messages) if m["role"] == "assistant"), default=0)
    past = [m for place, m in enumerate(messages) if place < replied or m["role"] != "user"]
    steps = to_trace(Transcript("production", past, ending="unknown"), conventions).steps
    return tuple(last.but(user=tuple(text for step in steps for text in step.user)) for last in steps[-1:])


def placed(part: Trace, stored: Sequence[Trace]) -> Trace:
    """Return the trace to store for a new part. `stored` holds the episodes that have the same name, oldest first."""
    recalled = part.steps[0] if part.steps and not (part.steps[0].before or part.steps[0].after) else None
    own = part.steps[1:] if recalled else part.steps
    for trace in stored:
        if trace.started == part.started or _holds(trace, own):  # This part is stored already.
            return trace if trace.score is not None else trace.but(score=part.score, feedback=part.feedback)
    earlier = stored[-1]
    graded = earlier if part.score is None else part
    if not recalled and earlier.tools and not part.tools:  # The part has only side calls, such as summaries.
        return earlier.but(score=graded.score, feedback=graded.feedback)
    if not recalled and part.steps and (earlier.score is not None or earlier.opening == part.opening):
        return part.but(id=f"{part.id}~{digest(part.started.isoformat())}")  # A new episode reuses the name.
    return earlier.but(
        steps=(*_answered(earlier.steps, recalled), *own),
        tools=earlier.tools or part.tools,
        faults=tuple(dict.fromkeys(earlier.faults + part.faults)),
        score=graded.score,
        feedback=graded.feedback,
        version=part.version,
        ending=part.ending,
        error=part.error,
    )


def _holds(trace: Trace, steps: Sequence[Step]) -> bool:
    """Say whether the trace already has these steps. Results are ignored, since a later part may have added them."""
    held, sought = ([step.but(observations=()) for step in some] for some in (trace.steps, steps))
    return bool(sought) and any(held[start : start + len(sought)] == sought for start in range(1, len(held)))


def _answered(steps: tuple[Step, ...], recalled: Step | None) -> tuple[Step, ...]:
    if recalled is None:
        return steps
    last = max((place for place, step in enumerate(steps) if step.calls or step.text), default=None)
    if last is None or list(map(str, steps[last].calls)) != list(map(str, recalled.calls)):
        return (*steps, recalled)  # A part between the two was lost.
    answered = steps[last].but(observations=steps[last].observations or recalled.observations)
    return (*steps[:last], answered, *steps[last + 1 :])
