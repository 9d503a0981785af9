"""A cluster of failures, and what is to blame for it."""

from typing import Literal

from nightschool.components.memory import Component
from nightschool.frozen import Frozen

Blame = Component | Literal["not memory", "undetermined"]
Outsider = Literal["model", "environment"]

DETECTORS = "detectors"


class Citation(Frozen):
    trace: str
    step: int
    """From 0."""
    quote: str
    task: str = ""


class Diagnosis(Frozen):
    key: str
    """The same for the same kind of failure on any night."""
    summary: str
    component: Blame
    cause: Outsider | None = None
    """For `not memory`."""
    episodes: int
    """Failing episodes that show it."""
    first_in: int = 0
    """Those in which nothing else went wrong earlier. Each failure counts in one cluster only."""
    passing: int = 0
    """Passing episodes that show it too."""
    lost: float = 0.0
    """The score that its failing episodes lost."""
    citations: tuple[Citation, ...] = ()
    reasoning: str = ""
    author: str = DETECTORS
    """`detectors`, or the meta model's name."""
