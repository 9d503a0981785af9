"""What the watch on production compares, and what it raises."""

from typing import Literal, NamedTuple

from nightschool.frozen import Frozen


class Sample(NamedTuple):
    """One version's scored production episodes."""

    episodes: int
    mean: float
    variance: float


class Alert(Frozen):
    kind: Literal["worse", "model changed"]
    message: str
    rollback: str
    """The command that returns to the parent version."""

    def __str__(self) -> str:
        return f"{self.message} To roll back: `{self.rollback}`."
