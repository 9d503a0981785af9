"""Small values that every format spells in its own way."""

from datetime import UTC, datetime
from typing import Any

from nightschool.traces.records import embedded
from nightschool.traces.trace import Usage


def first(mapping: dict[str, Any], *keys: str) -> Any:
    """The first of these keys that has a value."""
    for key in keys:
        value = mapping.get(key)
        if value is not None and value != "":
            return value
    return None


def named(mapping: dict[str, Any], name: str) -> Any:
    """The value under a name that the user typed, in that letter case or else in any."""
    return first(mapping, name, *(key for key in mapping if key.casefold() == name.casefold()))


def mapping(value: Any) -> dict[str, Any]:
    """An object, also one that was written as a JSON string. Anything else is empty."""
    value = embedded(value)
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    value = embedded(value)
    return value if isinstance(value, list) else []


def number(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if 0 <= result < 1e20 else None


def moment(value: Any) -> datetime | None:
    """A time from ISO 8601 (UTC unless it says), or from a Unix time in any unit down to nanoseconds."""
    if (seconds := number(value)) is not None:
        while seconds > 1e11:
            seconds /= 1000
        return datetime.fromtimestamp(seconds, UTC)
    try:
        time = datetime.fromisoformat(value)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (TypeError, ValueError, OverflowError):
        return None


def usage(counts: Any, cost: Any = None) -> Usage | None:
    """One model call's usage, or None if the source recorded none."""
    counts = mapping(counts)
    read = number(first(counts, "input_tokens", "prompt_tokens", "input", "prompt"))
    written = number(first(counts, "output_tokens", "completion_tokens", "output", "completion"))
    if read is None and written is None:
        return None
    return Usage(calls=1, input_tokens=int(read or 0), output_tokens=int(written or 0), usd=number(cost))
