"""The retrieval policy: which skills are delivered, and when."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from nightschool.components.conditions import Condition
from nightschool.components.entry import Entry, unique
from nightschool.frozen import Frozen
from nightschool.traces.trace import Cue, Event


class Rule(Entry):
    event: Event
    when: Condition | None = None
    skills: tuple[str, ...] = ()
    """Delivered by name."""
    match: Literal["metadata", "goal"] | None = None
    """Also deliver the skills that name this tool or error, or those that best match the open goal."""
    limit: int = Field(default=2, ge=0, le=20)
    """The most skills that `match` may find."""

    @model_validator(mode="after")
    def _delivers(self) -> Self:
        if not self.skills and self.match is None:
            raise ValueError("a rule needs `skills` or `match`")
        return self


def _default_rules() -> tuple[Rule, ...]:
    return (
        Rule(name="before-write", event="drafted_write", match="metadata"),
        Rule(name="after-error", event="tool_error", match="metadata"),
    )


class Reminders(Frozen):
    """When the agent may get one short reminder, and who writes it."""

    cues: tuple[Cue, ...] = ()
    """After a tool error or a repeated call, on a drafted write, or when a goal has long been left alone."""
    every: int = Field(default=0, ge=0, le=100)
    """Also once in this many steps. 0 for never."""
    by: Literal["state", "model"] = "state"
    """`state` writes from the verified state, at no cost. `model` asks a side model, which keeps notes."""
    always: bool = False
    """Whether it must speak whenever it runs. By default it may stay silent."""


class Retrieval(Frozen):
    max_tokens: int = Field(default=600, ge=0)
    """The budget for skills in one request."""
    rules: Annotated[tuple[Rule, ...], AfterValidator(unique)] = Field(default_factory=_default_rules)
    reminders: Reminders | None = None
