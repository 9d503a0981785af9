"""The immutable pydantic base class for data that we parse or store, and helpers for such data."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: Any) -> Self:
        """Return a copy with some fields changed. The new values are not validated."""
        return self.model_copy(update=changes)


class Described(Frozen):
    """Puts its fields' docstrings in its JSON Schema, for an LLM to read. That slows start-up, so use it sparingly."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def optional(default: Any, **limits: Any) -> Any:
    """Declare a field that is left out of files and records while it has its default value."""
    return Field(default=default, exclude_if=lambda value: value == default, **limits)


def digest(value: Any, length: int = 12) -> str:
    """Return a short hash of a JSON value. It is the same in every process, whatever the order of the keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]


def explain(error: ValidationError) -> str:
    """Describe a validation error as `key: problem` phrases. The values are left out, because they may be secret."""
    problems = []
    for item in error.errors()[:5]:
        key = ".".join(str(part) for part in item["loc"])
        message = item["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)
