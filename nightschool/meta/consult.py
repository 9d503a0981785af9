"""One diagnosis of a cluster by a meta model. Nothing that it says is used before it is validated."""

import json
import textwrap
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from nightschool.frozen import Described, explain
from nightschool.meta.clusters import Cluster
from nightschool.meta.evidence import Evidence
from nightschool.meta.requests import Request, request_for
from nightschool.records.diagnosis import Blame, Citation, Diagnosis, Outsider
from nightschool.traces.chat import Message
from nightschool.traces.trace import Trace

TRIES = 3
MAX_REPLY_CHARACTERS = 50_000

T = TypeVar("T")
Ask = Callable[[list[Message], dict[str, Any]], Awaitable[str]]


class NoValidReply(Exception):
    """The message is the last reply's error."""


class Cited(Described):
    episode: str
    step: int


class Finding(Described):
    reasoning: str = Field(max_length=1500)
    component: Blame
    cause: Outsider | None = None
    citations: tuple[Cited, ...] = Field(min_length=1, max_length=10)

    @model_validator(mode="after")
    def _names_the_outsider(self) -> Self:
        if self.component == "not memory" and self.cause is None:
            raise ValueError('"not memory" needs a cause')
        return self


@dataclass(frozen=True)
class MetaModel:
    name: str
    ask: Ask
    context_tokens: int

    async def diagnose(self, cluster: Cluster, evidence: Evidence) -> Diagnosis:
        request = request_for(cluster, evidence, schema_of(Finding), self.context_tokens)

        def accept(reply: Any) -> Diagnosis:
            finding = Finding.model_validate(reply)
            guess = cluster.diagnosis()
            # The detectors' summary names their own culprit, and would contradict another.
            overruled = finding.component != guess.component and finding.reasoning.strip()
            return guess.but(
                summary=textwrap.shorten(finding.reasoning, 200, placeholder="…") if overruled else guess.summary,
                component=finding.component,
                cause=finding.cause if finding.component == "not memory" else None,
                reasoning=finding.reasoning,
                citations=tuple(_citation(cited, request) for cited in finding.citations),
                author=self.name,
            )

        return await self._until_valid(request, accept)

    async def _until_valid(self, request: Request, accept: Callable[[Any], T]) -> T:
        corrections: list[Message] = []
        for attempt in range(1, TRIES + 1):
            reply = await self.ask([*request.messages, *corrections], request.schema)
            try:
                return accept(_object_in(reply))
            except ValueError as error:
                problem = explain(error) if isinstance(error, ValidationError) else str(error)
            again = f"Reply {attempt} was refused: {problem[:1000]}. Answer again with one JSON object."
            corrections = [
                {"role": "assistant", "content": reply[:2000] or "{}"},
                {"role": "user", "content": again},
            ]
        raise NoValidReply(problem)


def _object_in(reply: str) -> Any:
    """The first JSON object, with or without a fence or a remark around it."""
    if "{" not in reply or len(reply) > MAX_REPLY_CHARACTERS:
        raise ValueError(f"it is not a JSON object of at most {MAX_REPLY_CHARACTERS} characters")
    try:
        return json.JSONDecoder().raw_decode(reply, reply.index("{"))[0]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON ({error})") from None


def schema_of(shape: type[Described]) -> dict[str, Any]:
    """A JSON Schema without pydantic's titles and discriminators, which only cost tokens."""
    text = json.dumps(shape.model_json_schema())
    return dict(
        json.loads(
            text, object_hook=lambda node: {k: v for k, v in node.items() if k not in ("title", "discriminator")}
        )
    )


def _citation(cited: Cited, request: Request) -> Citation:
    trace, steps = request.shown.get(cited.episode, (None, set()))
    if trace is None or cited.step not in steps:
        raise ValueError(f"no step {cited.step} of a failing episode {cited.episode!r} was shown")
    return citation(trace, cited.step)


def citation(trace: Trace, index: int) -> Citation:
    step = trace.steps[index]
    did = "; ".join(f"{seen.call} -> {seen.content}" for seen in step.observations)
    quote = did or f"{step.action}: {', '.join(map(str, step.calls)) or step.text}"
    return Citation(trace=trace.id, task=trace.task, step=index, quote=quote[:400])
