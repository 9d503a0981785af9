"""What the kernel needs from a tracker, which is the part of working memory that interprets language."""

from collections.abc import Iterable
from typing import Protocol

from nightschool.harness.side import Ask
from nightschool.traces.trace import Call, Goal, GoalStatus, Reading, Usage

MAX_GOALS = 50
MAX_GOAL_LENGTH = 300

Goals = tuple[Goal, ...]


class Unsure(Exception):
    """A message of the user could not be turned into goals. Its text says why, for the trace."""


class Tracker(Protocol):
    """`hear` and `say` return all the goals as the tracker would have them. Only the kernel marks one as done."""

    def asks(self) -> bool:
        """Whether the user's next message should go to the side model."""

    async def read(self, ask: Ask, goals: Goals, text: str) -> tuple[Reading | None, Usage]:
        """Asks the side model about a message. The reading is None if the answer cannot be used."""

    def hear(self, goals: Goals, text: str, reading: Reading | None) -> Goals:
        """Takes in a message of the user. It may raise `Unsure`."""

    def say(self, goals: Goals, text: str) -> Goals:
        """Takes in the agent's words to the user."""

    def observe(self, call: Call, content: str) -> None:
        """Takes in a call that ran, and its result."""

    def is_stop(self, goals: Goals, text: str) -> bool:
        """Whether these words, in a conversation, are the agent's attempt to end the work."""

    def bind(self, goals: Goals, call: Call) -> Goal | None:
        """The goal that a call is working on."""

    def fulfils(self, goal: Goal, call: Call) -> bool:
        """Whether the call is what its goal asks for, and not just a step on the way."""

    def is_agreed(self, goal: Goal, call: Call) -> bool:
        """Whether the user's consent to a goal covers this call."""


def unsettled(goals: Iterable[Goal]) -> list[Goal]:
    return [goal for goal in goals if goal.status in ("pending", "waiting", "blocked")]


def pending(goals: Iterable[Goal]) -> list[Goal]:
    return [goal for goal in goals if goal.status == "pending"]


def marked(goals: Goals, chosen: Iterable[Goal], status: GoalStatus, evidence: str) -> Goals:
    """All the goals, with a new status for the chosen ones."""
    ids = {goal.id for goal in chosen}
    return tuple(g.but(status=status, evidence=evidence[:300], ready=False) if g.id in ids else g for g in goals)


def resumed(goals: Goals) -> Goals:
    """The user has spoken, so no action is waiting for them any longer."""
    return marked(goals, (g for g in goals if g.status == "waiting" and g.kind == "action"), "pending", "")
