"""Nightschool improves a frozen LLM agent by evolving its memory.

The names in `__all__` are the public Python API. Everything else in the package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nightschool.contract import Environment, Score, Task, Tool, ToolResult, World
    from nightschool.harness.episode import Episode

__all__ = ["Environment", "Episode", "Score", "Task", "Tool", "ToolResult", "World"]


def __getattr__(name: str) -> Any:
    # On first use, so that `nightschool --help` imports none of it.
    if name not in __all__:
        raise AttributeError(f"module 'nightschool' has no attribute {name!r}")
    return getattr(import_module("nightschool.harness.episode" if name == "Episode" else "nightschool.contract"), name)
