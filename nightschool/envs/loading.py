"""Finding the user's code by `module:name`."""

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


def load_function(reference: str, root: Path, key: str) -> Callable[..., Any]:
    """`key` is the setting that named it, for the error."""
    module, _, name = reference.partition(":")
    if not module or not name:
        raise BadInput(f'{key}: {reference!r} must have the form "module:function".')
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    importlib.invalidate_caches()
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
        names = ", ".join(f'"{name}"' for name in [*BUNDLED, "command"])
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
