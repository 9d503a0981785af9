"""The investigator's tools. Each class is one tool, and its docstrings are what the model reads about it."""

from typing import Any, Literal

from pydantic import Field

from nightschool.components.patches import MAX_SERIES, Patch
from nightschool.frozen import Described
from nightschool.meta.bench import MAX_TRIED_TASKS
from nightschool.meta.consult import Cited, schema_of


class Paged(Described):
    page: int = Field(default=1, ge=1)


class ReadSetup(Paged):
    """Read the agent's whole instructions, its tool schemas, today's memory, or earlier attempts and lessons."""

    part: Literal["instructions", "tools", "memory", "history"]


class ListEpisodes(Paged):
    """Count and list episodes, one line each, with the request, the calls and the grader's feedback."""

    outcome: Literal["failed", "passed", "any"] = "any"
    contains: str = ""
    """Only episodes that have this text somewhere, in any case."""
    cluster: int | None = None
    """Only the episodes of the cluster with this number."""


class ReadEpisodes(Paged):
    """Read episodes step by step, with what memory added to each request. Read a pass beside a failure to compare."""

    episodes: tuple[str, ...] = Field(min_length=1, max_length=20)


class Step(Described):
    diagnosis: str = Field(min_length=1, max_length=300)
    """The one fault that this patch answers, in a sentence for the person who approves it."""
    evidence: tuple[Cited, ...] = Field(min_length=1, max_length=5)
    """Steps of failing episodes that show the fault. Episodes of an earlier draft count."""
    patch: Patch
    """Always give its `component`."""


class WriteDraft(Described):
    """Write a whole series of patches to today's memory. It is screened, and replayed to show where it would act."""

    steps: tuple[Step, ...] = Field(min_length=1, max_length=MAX_SERIES)


class TryDraft(Described):
    """Run the real agent with a draft on training tasks. Each task costs one episode."""

    draft: str
    tasks: tuple[str, ...] = Field(min_length=1, max_length=MAX_TRIED_TASKS)


class Conclusion(Described):
    reasoning: str = Field(min_length=1, max_length=1000)
    """For the person who reads about this night."""
    lesson: str = Field(default="", max_length=500)
    """What a later night should know about this agent, such as what it heeds and what it ignores."""


class Submit(Conclusion):
    """End by sending a draft to the gate."""

    draft: str


class GiveUp(Conclusion):
    """End without a patch, because the fault is not in memory or because no draft helped."""


ACTIONS: dict[str, type[Described]] = {
    "read_setup": ReadSetup,
    "list_episodes": ListEpisodes,
    "read_episodes": ReadEpisodes,
    "write_draft": WriteDraft,
    "try_draft": TryDraft,
    "submit": Submit,
    "give_up": GiveUp,
}


def tool_schemas() -> list[dict[str, Any]]:
    schemas = {name: schema_of(action) for name, action in ACTIONS.items()}
    return [
        {"type": "function", "function": {"name": name, "description": own.pop("description"), "parameters": own}}
        for name, own in schemas.items()
    ]
