"""Checkers: may this write run, and does this result prove this goal?"""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from nightschool.components.conditions import Condition
from nightschool.components.entry import Entry, unique
from nightschool.frozen import Frozen

Kind = Literal["pre_write", "completion"]


class Check(Entry):
    kind: Kind
    """`pre_write` holds a drafted write. `completion` keeps a goal open after a successful call."""
    tools: tuple[str, ...] = ()
    """The tools that it rules on. Empty for all."""
    require: Condition
    """Must be true for the write to run, or for the goal to close."""
    message: str = Field(default="", max_length=500)
    """What the agent is told of a held write. `{name}` is replaced by that argument of the call."""

    @model_validator(mode="after")
    def _explains(self) -> Self:
        if self.kind == "pre_write" and not self.message.strip():
            raise ValueError("a pre_write check needs a message for the agent")
        return self


class Checkers(Frozen):
    checks: Annotated[tuple[Check, ...], AfterValidator(unique)] = ()

    def on(self, kind: Kind, tool: str) -> list[Check]:
        return [*self._index.get((kind, None), ()), *self._index.get((kind, tool), ())]

    @cached_property
    def _index(self) -> dict[tuple[Kind, str | None], list[Check]]:
        index: dict[tuple[Kind, str | None], list[Check]] = {}
        for check in self.checks:
            for tool in dict.fromkeys(check.tools or (None,)):
                index.setdefault((check.kind, tool), []).append(check)
        return index
