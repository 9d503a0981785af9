"""Checks on a write before it runs, on the agent's words before they are sent, and on a result that closes a goal."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from nightschool.components.conditions import Condition
from nightschool.components.entry import Entry, unique
from nightschool.components.words import has_phrase
from nightschool.frozen import Frozen, optional

Kind = Literal["pre_write", "pre_reply", "completion"]


class Check(Entry):
    kind: Kind
    """`pre_write` holds a drafted write, `pre_reply` holds a reply in words, and `completion` keeps a goal open."""
    tools: tuple[str, ...] = ()
    """The tools that it rules on. Empty for all."""
    require: Condition
    """Must be true for the write to run, the reply to be sent, or the goal to close."""
    message: str = Field(default="", max_length=500)
    """What the agent is told of a held write. `{name}` is replaced by that argument of the call."""
    first: str = optional("")
    """For `pre_write`, the read to make first. The agent is told its name, and the reads in a held reply still run."""

    @model_validator(mode="after")
    def _explains(self) -> Self:
        if self.kind != "completion" and not self.message.strip():
            raise ValueError(f"a {self.kind} check needs a message for the agent")
        if self.kind == "pre_reply" and self.tools:
            raise ValueError("a pre_reply check rules on words, so it takes no tools")
        if self.first and self.kind != "pre_write":
            raise ValueError("only a pre_write check can name a read to make first")
        return self

    @property
    def objection(self) -> str:
        """All that the agent is told when the check holds its draft."""
        named = not self.first or has_phrase(self.message, self.first)
        return self.message if named else f"{self.message} Call {self.first} first."


class Checkers(Frozen):
    checks: Annotated[tuple[Check, ...], AfterValidator(unique)] = ()

    def on(self, kind: Kind, *names: str) -> list[Check]:
        """The checks on a call that goes by these names."""
        return list({c.name: c for name in (None, *names) for c in self._index.get((kind, name), ())}.values())

    @cached_property
    def _index(self) -> dict[tuple[Kind, str | None], list[Check]]:
        index: dict[tuple[Kind, str | None], list[Check]] = {}
        for check in self.checks:
            for tool in dict.fromkeys(check.tools or (None,)):
                index.setdefault((check.kind, tool), []).append(check)
        return index
