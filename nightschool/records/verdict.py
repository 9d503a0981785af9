"""What the gate is given and what it answers."""

from typing import Literal, NamedTuple

from pydantic import Field

from nightschool.frozen import Frozen

Plan = Literal["sequential", "single", "explore"]
Outcome = Literal["pass", "reject", "inconclusive"]


class Trial(NamedTuple):
    """One pair of episodes of a task, an episode in each arm, that share a seed.

    A tuple, because every verdict looks up thousands of these and a model hashes slowly.
    """

    task: str
    round: int
    """From 1. The regression guard's fresh pairs count from 101."""


class Pair(Frozen):
    """The scores of a trial. None is an episode still lost to infrastructure after its retries."""

    incumbent: float | None = Field(ge=0, le=1)
    candidate: float | None = Field(ge=0, le=1)


class Needed(Frozen):
    """No verdict yet: run these trials and ask again."""

    trials: tuple[Trial, ...]
    reason: str


class Look(Frozen):
    """The arithmetic of one look at the evidence."""

    round: int
    sum: float
    """Candidate minus incumbent over all tasks and rounds, with the margin of a non-inferiority test."""
    p: float
    z: float
    pass_p: float | None
    """The look passes at or under this p. None: it never passes."""
    reject_z: float
    """Otherwise it rejects under this z."""


class Verdict(Frozen):
    """The defaults describe a verdict that rests on no episodes."""

    outcome: Outcome
    reason: str
    plan: Plan
    p_value: float = 1.0
    z: float = 0.0
    gain: float = 0.0
    """Candidate minus incumbent, as a fraction."""
    interval: tuple[float, float] = (-1.0, 1.0)
    """95%, over tasks. Optimistic after an early stop or after picking the best candidate."""
    tasks: int = 0
    rounds: int = 0
    incumbent: float = 0.0
    """The mean score."""
    candidate: float = 0.0
    """The mean score."""
    fixed: tuple[str, ...] = ()
    """Tasks whose mean rose by 0.5 or more, best first."""
    broken: tuple[str, ...] = ()
    """Tasks whose mean fell by 0.5 or more, worst first."""
    missing: int = 0
    """Pairs that lack a score in either arm."""
    final: bool = True
    """False when the test stopped only for lack of budget, and may resume."""
    looks: tuple[Look, ...] = ()
    warnings: tuple[str, ...] = ()
