"""The retrieval policy: which skills are delivered, and when."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nightschool.components.conditions import Condition
from nightschool.components.entry import Entry, unique
from nightschool.frozen import Described, Frozen, optional
from nightschool.traces.trace import Cue, Event

DEFAULT_STRENGTH = 0.5
"""A tool or error that a skill's own metadata names counts as a link of this strength."""
MIN_STRENGTH = 0.25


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


class Link(Entry):
    """How well a skill serves a situation. A rule with `match: metadata` delivers the strongest first."""

    tool: str
    error: str = Field(default="", max_length=200)
    """A phrase of the tool's error, with `#` for any value. Empty for a drafted write to the tool."""
    skill: str
    strength: float = Field(ge=0, le=1)
    """A skill's own metadata counts as 0.5. Under 0.25, the skill is not delivered there."""


class Reminders(Described):
    """When the agent may get one short reminder, and who writes it."""

    cues: tuple[Cue, ...] = ()
    """After a tool error or a repeated call, on a drafted write, or when a goal has long been left alone."""
    every: int = Field(default=0, ge=0, le=100)
    """Also once in this many steps. 0 for never."""
    by: Literal["state", "model"] = "state"
    """`state` writes from the verified state, at no cost. `model` asks a side model, which keeps notes."""
    always: bool = False
    """Whether it must speak whenever it runs. By default it may stay silent."""

    @property
    def on(self) -> bool:
        return bool(self.cues or self.every)


class Retrieval(Frozen):
    max_tokens: int = Field(default=600, ge=0)
    """The budget for skills in one request."""
    rules: tuple[Rule, ...] = Field(default_factory=_default_rules)
    links: tuple[Link, ...] = optional(())
    reminders: Annotated[Reminders, BeforeValidator(lambda value: value or {})] = optional(Reminders())

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        unique((*self.rules, *self.links))
        return self
