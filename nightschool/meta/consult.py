"""Diagnosis and patching by a meta model. Nothing that it says is used before it is validated."""

import json
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from nightschool.components.memory import Component, Memory
from nightschool.components.patches import PATCH_TYPES, Patch, SkillsPatch, patch_between
from nightschool.frozen import Described, explain
from nightschool.meta.clusters import CITATIONS, Cluster
from nightschool.meta.evidence import Evidence
from nightschool.meta.requests import Request, request_for
from nightschool.meta.screen import Screen
from nightschool.records.diagnosis import Blame, Citation, Diagnosis, Outsider
from nightschool.traces.chat import Message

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


class Repair(Described, Generic[T]):
    rationale: str = Field(max_length=1000)
    patch: T


@dataclass(frozen=True)
class MetaModel:
    name: str
    ask: Ask
    context_tokens: int

    async def diagnose(self, cluster: Cluster, evidence: Evidence) -> Diagnosis:
        request = request_for("diagnose", cluster, evidence, _schema(Finding), {}, self.context_tokens)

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

    async def patch(
        self,
        component: Component,
        diagnosis: Diagnosis,
        cluster: Cluster,
        screen: Screen,
        tried: Sequence[Patch],
    ) -> tuple[Patch, str]:
        """The reply's type is that of the one component, so no text in the evidence can widen it."""
        shape: type[Repair[Patch]] = Repair.__class_getitem__(PATCH_TYPES[component])  # type: ignore[assignment]
        extra = {
            "diagnosis": {"component": component, "reasoning": diagnosis.reasoning},
            "pinned": screen.pinned,
            "already_tried": [_bare(patch) for patch in tried if patch.component == component],
        }
        schema, cited = _schema(shape), diagnosis.citations
        request = request_for("patch", cluster, screen.evidence, schema, extra, self.context_tokens, cited)

        def accept(reply: Any) -> tuple[Patch, str]:
            repair = shape.model_validate(reply)
            patch = _least(_with_provenance(repair.patch, cluster, screen.evidence), screen.evidence.memory)
            screen.repair(patch, cluster.traces)
            return patch, repair.rationale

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


def _schema(shape: type[Described]) -> dict[str, Any]:
    """Without pydantic's titles, which only cost tokens."""
    text = json.dumps(shape.model_json_schema())
    return dict(json.loads(text, object_hook=lambda node: {k: v for k, v in node.items() if k != "title"}))


def _citation(cited: Cited, request: Request) -> Citation:
    trace, steps = request.shown.get(cited.episode, (None, set()))
    if trace is None or cited.step not in steps:
        raise ValueError(f"no step {cited.step} of a failing episode {cited.episode!r} was shown")
    step = trace.steps[cited.step]
    did = "; ".join(f"{seen.call} -> {seen.content}" for seen in step.observations)
    quote = did or f"{step.action}: {', '.join(map(str, step.calls)) or step.text}"
    return Citation(trace=trace.id, task=trace.task, step=cited.step, quote=quote[:400])


def _bare(patch: Patch) -> dict[str, Any]:
    return patch.model_dump(mode="json", exclude_defaults=True, exclude={"put": {"__all__": {"sources", "extra"}}})


def _least(patch: Patch, memory: Memory) -> Patch:
    """Without what it restates, or a patch that was turned down could come back under another key."""
    patched = patch.apply(memory)
    return patch if patched == memory else patch_between(memory, patched)


def _with_provenance(patch: Patch, cluster: Cluster, evidence: Evidence) -> Patch:
    """A skill's sources and a person's front matter are not the model's to write."""
    if not isinstance(patch, SkillsPatch):
        return patch
    library, sources = evidence.memory.library, tuple(trace.id for trace in cluster.traces[:CITATIONS])
    put = (s.but(sources=sources, extra=library[s.name].extra if s.name in library else {}) for s in patch.put)
    return patch.but(put=tuple(put))
