"""A fault: a setup that works, and the same setup with one part broken."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, get_args

from nightschool.components.memory import Component, Memory

NOT_MEMORY = "not memory"
COMPONENTS: tuple[str, ...] = get_args(Component)
LABELS = (*COMPONENTS, NOT_MEMORY)

Script = Callable[[dict[str, Any]], dict[str, Any]]
"""A scripted model: from a request's body to the reply."""


@dataclass(frozen=True)
class Setup:
    environment: str
    """A bundled name or `module:factory`. The factory takes the options of `GeneratedTasks`."""
    script: Script
    memory: Memory
    max_steps: int = 10
    conversation: bool = False


@dataclass(frozen=True)
class Fault:
    name: str
    working: Setup
    part: str
    """What is replaced: a component, `script` (the model) or `environment`."""
    replacement: Any
    local: bool = False
    """Whether it suits the real local model."""
    repair: bool = False
    """Whether `--repair` gives it a night."""

    @property
    def label(self) -> str:
        """The right answer follows from what was broken, so no fault can be mislabelled."""
        return self.part if self.part in COMPONENTS else NOT_MEMORY

    @property
    def broken(self) -> Setup:
        change = {self.part: self.replacement}
        if self.part in COMPONENTS:
            change = {"memory": replace(self.working.memory, **change)}
        return replace(self.working, **change)
