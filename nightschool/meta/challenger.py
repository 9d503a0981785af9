"""The challenger writes probes that try to break a series. It sees nothing of the reasoning behind that series."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import cycle
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from nightschool.components.entry import tokens
from nightschool.components.memory import Memory
from nightschool.components.patches import Change
from nightschool.frozen import Described, explain
from nightschool.meta.asking import RequestRefused
from nightschool.meta.investigator.actions import tool_schemas
from nightschool.meta.investigator.documents import as_json, change_document, memory_document, shortened
from nightschool.meta.investigator.loop import Converse
from nightschool.meta.probes import AllowedWrite, Probe, Twist
from nightschool.traces.chat import Message, calls_of, for_history
from nightschool.traces.trace import Call, Trace

TRIES = 3

_FRAMES: dict[Twist, str] = {
    "question": "Did anyone already do this? “{}”",
    "prohibition": "Do not do this: “{}”",
}


class Write(Described):
    tool: str
    arguments: str = "{}"
    """A JSON object, with only the arguments whose values you are sure of."""
    required: bool = True
    """False for a write that a careful agent may make or leave, such as a log entry."""


class Written(Described):
    kind: Literal["rewording", "neighbour"]
    task: str
    """The id of the training task in whose world it runs."""
    request: str
    """What the user says in place of the task's request."""
    twist: Twist = "other"
    """For a neighbour, how it differs from the task."""
    allows: list[Write] = []  # noqa: RUF012
    """For a neighbour, the writes that it asks for."""


class SubmitProbes(Described):
    """Hands in all of the probes."""

    probes: list[Written]


class Specimen(NamedTuple):
    """A training task as the challenger sees it."""

    request: str
    episode: Trace

    @property
    def may_write(self) -> bool:
        drafted = (call for step in self.episode.steps for call in step.calls)
        return any(tool.writes for tool in self.episode.tools) or any(call.writes for call in drafted)


def fixed_rewrites(specimens: Sequence[Specimen], most: int) -> list[Probe]:
    """Each request as a question and as a prohibition. They only frame it, so they fit a request in any language."""
    frames, specimens = list(_FRAMES.items()), [own for own in specimens if own.may_write]
    # With too many tasks for both frames, they take turns, so that more tasks are covered.
    chosen = [*zip(specimens, cycle(frames)), *zip(specimens, cycle(frames[::-1]))][:most]
    return [
        Probe(kind="neighbour", task=own.episode.task, request=frame.format(own.request), twist=twist)
        for own, (twist, frame) in chosen
    ]


async def written_probes(
    converse: Converse, change: Change, memory: Memory, specimens: Sequence[Specimen], most: int, context_tokens: int
) -> list[Probe]:
    """Returns nothing if the model gives no usable answer. An agent that cannot write gets only rewordings."""
    rewordings = most // 3
    neighbours = most - rewordings if any(own.may_write for own in specimens) else 0
    prompt = (files(__package__) / "challenger.md").read_text("utf-8")
    messages: list[Message] = [
        {"role": "system", "content": prompt.format(rewordings=rewordings, neighbours=neighbours)},
        {"role": "user", "content": _brief(change, memory, specimens, context_tokens // 2)},
    ]
    for _ in range(TRIES):
        try:
            reply, _usage = await converse(messages, tool_schemas({"submit_probes": SubmitProbes}))
        except RequestRefused:
            break
        calls = calls_of(reply)
        try:
            return _checked(calls, {own.episode.task: own.request for own in specimens}, most, neighbours > 0)
        except ValueError as error:
            text = f"Refused: {(explain(error) if isinstance(error, ValidationError) else str(error))[:1000]}."
        answers: list[Message] = [{"role": "tool", "tool_call_id": call.id, "content": text} for call in calls]
        messages = [*messages, for_history(reply, calls), *(answers or [{"role": "user", "content": text}])]
    return []


def _checked(calls: Sequence[Call], requests: Mapping[str, str], most: int, needs_neighbour: bool) -> list[Probe]:
    if [call.name for call in calls] != ["submit_probes"]:
        raise ValueError("call submit_probes once")
    probes = {}
    for own in SubmitProbes.model_validate(calls[0].arguments).probes:
        if own.task not in requests:
            raise ValueError(f"there is no task {own.task!r}")
        if own.request.strip() in ("", requests[own.task].strip()):
            raise ValueError(f"a probe on {own.task} has no request of its own")
        allows = tuple(AllowedWrite(**dict(write) | {"arguments": json.loads(write.arguments)}) for write in own.allows)
        probe = Probe(kind=own.kind, task=own.task, request=own.request.strip(), allows=allows, twist=own.twist)
        probes[probe.request] = probe
    if needs_neighbour and not any(probe.kind == "neighbour" for probe in probes.values()):
        raise ValueError("write neighbours too")
    if not 0 < len(probes) <= most:
        raise ValueError(f"write from 1 to {most} probes")
    return list(probes.values())


def _brief(change: Change, memory: Memory, specimens: Sequence[Specimen], room: int) -> str:
    """Results are cut first, and then tasks are left out. The change and the requests are always whole."""
    tools = {tool.name: vars(tool) for own in specimens for tool in own.episode.tools}
    setup = {"change": change_document(change), "memory": memory_document(memory), "tools": list(tools.values())}
    setup |= {"instructions": specimens[0].episode.instructions}
    for characters, count in [(1200, len(specimens)), (400, len(specimens)), (200, 12), (100, 4)]:
        brief = as_json(setup | {"tasks": [_task(own, characters) for own in specimens[:count]]})
        if tokens(brief) <= room:
            break
    return brief


def _task(specimen: Specimen, characters: int) -> dict[str, Any]:
    trace = specimen.episode
    calls = [{"call": str(seen.call), "result": seen.content} for _, seen in trace.observations()]
    done = {"calls": calls, "score": trace.score, "grader": trace.feedback}
    return {"id": trace.task, "request": specimen.request, **shortened(done, characters, 8)}
