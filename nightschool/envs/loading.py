"""Imports the user's environment and functions from references of the form `module:name`."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from nightschool.config import CONFIG_FILE
from nightschool.contract import Environment, Task
from nightschool.errors import BadInput
from nightschool.workspace import WorkspaceFolder


class Bundled(NamedTuple):
    factory: str
    agent: dict[str, int | bool]
    """The `[agent]` settings that suit it."""


BUNDLED = {
    "order-desk": Bundled("nightschool.envs.order_desk:OrderDesk", {"max_steps": 10}),
    "db-upkeep": Bundled("nightschool.envs.db_upkeep:DbUpkeep", {"max_steps": 8, "conversation": True}),
}


_used_roots: dict[Path, bool] = {}
"""The workspace whose code was loaded last, and whether it was added to `sys.path` for that."""


def _import_from(root: Path) -> None:
    """Two workspaces in one process may each have a `my_env.py`, and neither must get the other's."""
    for other in _used_roots.keys() - {root}:
        forget_code_in(other)
        if _used_roots.pop(other) and str(other) in sys.path:
            sys.path.remove(str(other))
    _used_roots.setdefault(root, str(root) not in sys.path)
    sys.path[:] = [str(root), *(entry for entry in sys.path if entry != str(root))]
    importlib.invalidate_caches()


def forget_code_in(root: Path) -> None:
    """Makes the next import read this folder's modules again."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        if file.startswith(str(root / name.partition(".")[0])) and name.partition(".")[0] != "nightschool":
            del sys.modules[name]


def load_function(reference: str, root: Path, key: str) -> Callable[..., Any]:
    """Import the callable that `reference` names. `key` is the config setting to mention in an error."""
    module, _, name = reference.partition(":")
    if not module or not name:
        raise BadInput(f'{key}: {reference!r} must have the form "module:function".')
    _import_from(root)
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"{key}: cannot load {reference} ({type(error).__name__}: {error}). It must be importable from {root}."
        ) from None
    if not callable(function):
        raise BadInput(f"{key}: {reference} is a {type(function).__name__} object. Name a function or a class.")
    return function


def load_environment(workspace: WorkspaceFolder) -> tuple[Environment, list[Task]]:
    name = workspace.config.environment or ""
    reference = BUNDLED[name].factory if name in BUNDLED else name
    if ":" not in reference:
        names = ", ".join(f'"{name}"' for name in [*BUNDLED, "command", "recorded"])
        raise BadInput(f'{CONFIG_FILE}: set environment to "module:factory", or to one of {names}.')
    factory = load_function(reference, workspace.root, "environment")
    try:
        environment: Environment = factory(**workspace.config.options)
        tasks = list(environment.tasks())
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"environment: {reference} failed to give its tasks ({type(error).__name__}: {error}). "
            "Correct it, or its [options]."
        ) from None
    if not all(isinstance(task, Task) for task in tasks):
        raise BadInput(f"environment: tasks() of {reference} must give nightschool.Task objects.")
    return environment, tasks
