"""The bench, where a proposer tries its drafts. It holds training tasks only, so no held-out task can be reached."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from nightschool.components.memory import Memory
from nightschool.components.patches import Change
from nightschool.traces.trace import Trace

MAX_TRIED_TASKS = 8


class Attempt(NamedTuple):
    """An earlier proposal. Of the gate's work it shows the outcome alone, since figures would reveal held-out tasks."""

    change: Change
    rationale: str
    outcome: str


class Bench(Protocol):
    @property
    def tasks(self) -> Sequence[str]:
        """The ids of the training tasks."""

    @property
    def attempts(self) -> Sequence[Attempt]:
        """Oldest first."""

    @property
    def lessons(self) -> Sequence[str]:
        """What earlier nights wanted later ones to know, oldest first."""

    async def run(self, memory: Memory, tasks: Sequence[str]) -> list[Trace]:
        """Runs each training task once with this memory. An episode that was lost is left out."""
