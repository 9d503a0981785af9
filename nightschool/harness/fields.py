"""Filling the schema's typed fields from tool results and from the user's messages."""

import json
import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from nightschool.components.conditions import plain
from nightschool.components.working_memory import StateField, compiled

MAX_VALUE_LENGTH = 500
MAX_ITEMS = 100


def parsed(content: str) -> Any:
    """A result as JSON, or None."""
    try:
        return plain(json.loads(content))
    except (ValueError, RecursionError):
        return None


def filled(fields: Sequence[StateField], tool: str, content: str) -> dict[str, Any]:
    """A value that is absent or of the wrong type fills nothing. The user's messages have no `tool`."""
    values = {f.name: _typed(_matched(_found(content, f.path), f), f.type) for f in fields if f.tool == tool}
    return {name: value for name, value in values.items() if value is not None}


def _found(content: str, path: str) -> Any:
    value = parsed(content)
    if not path:
        return plain(content) if value is None else value
    if value is None:
        match = re.search(rf"(?i)\b{re.escape(path)}\s*[:=]\s*([^,;\n]+)", content)
        return match and plain(match[1].strip(" ."))
    for key in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _matched(value: Any, field: StateField) -> Any:
    if value is None or not field.pattern:
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    caught = (next(filter(None, match.groups()), match[0]) for match in compiled(field.pattern).finditer(text))
    found = [own[:MAX_VALUE_LENGTH] for own in islice(filter(None, caught), MAX_ITEMS if field.type == "list" else 1)]
    return (found if field.type == "list" else found[0]) if found else None


def _typed(value: Any, kind: str) -> Any:
    if value is None:
        return None
    if kind == "string":
        return (value if isinstance(value, str) else json.dumps(value))[:MAX_VALUE_LENGTH]
    if kind == "boolean":
        return {"true": True, "yes": True, "false": False, "no": False}.get(str(value).lower())
    if kind == "list":
        return value[:MAX_ITEMS] if isinstance(value, list) else None
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None
