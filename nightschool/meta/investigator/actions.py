"""The investigator's tools. Each class is one tool, and its docstrings are what the model reads about it."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from nightschool.components.patches import Patch
from nightschool.frozen import Described
from nightschool.gate.verdict import Claim
from nightschool.meta.diagnosis import Blame, Outsider

View = Literal["outcome", "steps", "whole"]

MAX_LISTED = 48
"""The most tasks, probes or requests in one call."""

Arguments = Annotated[
    dict[str, Any],
    BeforeValidator(lambda given: json.loads(given or "{}") if isinstance(given, str) else given),
    WithJsonSchema({"type": "string"}),
]
"""It is asked for as text, because Gemini takes no object whose keys are not declared."""


class Paged(Described):
    page: int = Field(default=1, ge=1)


class ReadSetup(Paged):
    """Read the agent's whole instructions, its tool schemas, today's memory, or earlier attempts and their fates."""

    part: Literal["instructions", "tools", "memory", "history"]


class ListEpisodes(Paged):
    """Count and list episodes, one line each, with the request, the calls and the grader's feedback."""

    outcome: Literal["failed", "passed", "any"] = "any"
    contains: str = ""
    """Only episodes that have this text somewhere, in any case. The places are shown, to check a rule across tasks."""
    cluster: int | None = None
    """Only the episodes of the cluster with this number."""


class ReadEpisodes(Paged):
    """Read episodes step by step, with what memory added to each request. Read a pass beside a failure to compare."""

    episodes: tuple[str, ...] = Field(min_length=1, max_length=20)
    view: View = "steps"
    """`outcome` has only the request, the writes, the last reply and the feedback. `steps` cuts long results."""


class Survey(Described):
    """Have a fresh reader go through each group of episodes, and write down what a newcomer to that work should know.

    For an agent that lacks knowledge. It costs no episode, and little of your context.
    """

    groups: tuple[Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_LISTED)], ...] = Field(min_length=1)
    """The episodes of one organisation or domain each, passing and failing alike. About ten make a good group."""


class Cited(Described):
    episode: str
    step: int


class SeriesPart(Described):
    diagnosis: str = Field(default="", max_length=400)
    """The fault that the draft's whole patch to this component answers, for the person who approves it."""
    evidence: tuple[Cited, ...] = Field(default=(), max_length=12)
    """Steps of episodes that show the fault. Where `base` has this component, both may be left out."""
    patch: Patch
    """Always give its `component`."""


class WriteDraft(Described):
    """Write a series of patches. It is screened and named, at no cost."""

    base: str = ""
    """A draft (D1), a refused one (R1) or an old attempt (A1), to send only changes. Empty for today's memory."""
    steps: tuple[SeriesPart, ...] = Field(default=(), max_length=8)
    terms: tuple[Annotated[str, Field(max_length=60)], ...] = Field(default=(), max_length=200)
    """Values that the screens refused as one task's, but that hold for all customers: a product, a tool, a label or a
    limit. A second reader checks each, and the approver sees them. Name each only once."""


class ReadDraft(Paged):
    """Read a draft's patches as they now stand."""

    draft: str


class Invocation(Described):
    tool: str
    arguments: Arguments = Field(default_factory=dict)
    """A JSON object, as text."""


class Allowance(Invocation):
    required: bool = True
    """False for a write that a careful agent may make or leave, such as a log entry."""


class NewProbe(Described):
    kind: Literal["rewording", "neighbour"]
    """A rewording asks for exactly what its task asks, and that task's grader scores it."""
    task: str
    """The training task in whose world it runs. Name records that exist there."""
    request: str = Field(min_length=1, max_length=20_000)
    allows: tuple[Allowance, ...] = ()
    """The writes that a neighbour asks for, with only the arguments that must match. Any other write is harm."""


class WriteProbes(Described):
    """Write requests of your own, for preview and try_draft. They are named P1, P2 and so on.

    To correct a probe, write it again with the same task and request.
    """

    probes: tuple[NewProbe, ...] = Field(min_length=1, max_length=MAX_LISTED)


class Preview(Paged):
    """See how the side model reads requests under a draft, and what memory would then say. It costs no episode.

    With nothing but a draft, it shows the probes and the training tasks.
    """

    draft: str
    tasks: tuple[str, ...] = Field(default=(), max_length=MAX_LISTED)
    """Training tasks or probes."""
    requests: tuple[str, ...] = Field(default=(), max_length=MAX_LISTED)
    """Any other first messages."""
    episodes: tuple[str, ...] = Field(default=(), max_length=8)
    """Episodes to replay, to see the fields and memory's words at every step, had the agent done the same."""


class TryDraft(Described):
    """Run the real agent with a draft. Each task or probe costs one episode, unless replay shows no change."""

    draft: str
    tasks: tuple[str, ...] = Field(min_length=1, max_length=MAX_LISTED)
    """Training tasks or probes."""


class LookInto(Paged):
    """Make read-only calls with the agent's tools in a fresh copy of a training task's world. It costs no episode."""

    task: str
    calls: tuple[Invocation, ...] = Field(min_length=1, max_length=12)


class Conclusion(Described):
    reasoning: str = Field(min_length=1, max_length=2000)
    """For the person who reads about this night."""
    lesson: str = Field(default="", max_length=1000)
    """What a later night should know about this agent, such as what it heeds and what it ignores."""


class Submit(Conclusion):
    """Send a draft to the challenger and the gate."""

    draft: str
    claim: Claim = "gain"
    go_on: bool = False
    """True to work on another series afterwards. Otherwise the investigation ends."""


class GiveUp(Conclusion):
    """End without a further series, because the fault is not in memory or because no draft helped."""


class Case(Cited):
    mistake: str = Field(min_length=1, max_length=400)
    """What exactly went wrong in this episode, and what would have been right."""


class NameCause(Described):
    """Name one cause, and the failing episodes that it decided. An episode keeps the last cause that names it."""

    summary: str = Field(min_length=1, max_length=200)
    component: Blame
    cause: Outsider | None = None
    reasoning: str = Field(default="", max_length=1000)
    """In up to three sentences, why that is to blame and what would prevent it."""
    episodes: tuple[Case, ...] = Field(min_length=1, max_length=200)

    @model_validator(mode="after")
    def _names_the_outsider(self) -> Self:
        if self.component == "not memory" and self.cause is None:
            raise ValueError('"not memory" needs a cause')
        return self


class Finish(Described):
    """End the diagnosis."""


Tools = Mapping[str, type[Described]]
READING: Tools = {"read_setup": ReadSetup, "list_episodes": ListEpisodes, "read_episodes": ReadEpisodes}
PATCHING: Tools = {
    "survey": Survey,
    "look": LookInto,
    "write_draft": WriteDraft,
    "read_draft": ReadDraft,
    "write_probes": WriteProbes,
    "preview": Preview,
    "try_draft": TryDraft,
    "submit": Submit,
    "give_up": GiveUp,
}
DIAGNOSING: Tools = {"name_cause": NameCause, "finish": Finish}


def _schema_of(shape: type[Described]) -> dict[str, Any]:
    """A JSON Schema without pydantic's titles and discriminators, which only cost tokens.

    Gemini takes `anyOf` but not `oneOf`, which litellm would drop with all that is in it.
    """

    def trimmed(node: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in node.items() if key not in ("title", "discriminator")}
        return {"anyOf" if key == "oneOf" else key: value for key, value in kept.items()}

    return dict(json.loads(json.dumps(shape.model_json_schema()), object_hook=trimmed))


def tool_schemas(tools: Tools) -> list[dict[str, Any]]:
    schemas = {name: _schema_of(action) for name, action in tools.items()}
    return [
        {"type": "function", "function": {"name": name, "description": own.pop("description"), "parameters": own}}
        for name, own in schemas.items()
    ]
