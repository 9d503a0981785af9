"""The base of every value that is parsed at an edge."""

import hashlib
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed. The new values are not validated."""
        return self.model_copy(update=changes)


class Described(Frozen):
    """Its fields' docstrings are in its JSON Schema, for a model to read. Finding them slows every start."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def optional(default: Any) -> Any:
    """A field that is left out of files and records while it has its default."""
    return Field(default=default, exclude_if=lambda value: value == default)


def digest(value: Any, length: int = 12) -> str:
    """A stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:length]


def explain(error: ValidationError) -> str:
    """A validation error as `key: problem` phrases, without the values, which may be secret."""
    problems = []
    for item in error.errors()[:5]:
        key = ".".join(str(part) for part in item["loc"])
        message = item["msg"].removeprefix("Value error, ")
        problems.append(f"{key}: {message}" if key else message)
    return "; ".join(problems)
