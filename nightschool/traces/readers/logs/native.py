"""Reads traces that are already in Nightschool's own format."""

from typing import Any

from pydantic import ValidationError

from nightschool.errors import BadInput
from nightschool.frozen import explain
from nightschool.traces.records import BadRecord
from nightschool.traces.trace import LateScore, Trace, parse_trace


def matches(record: dict[str, Any]) -> bool:
    return "id" in record and (type(record.get("format")) is int or "steps" in record)


def read(record: dict[str, Any]) -> Trace:
    try:
        trace = parse_trace(record)
    except BadInput as error:
        raise BadRecord(str(error)) from None
    except ValidationError as error:
        raise BadRecord(f"Not a valid trace ({explain(error)}). Correct these fields.") from None
    if not trace.id.strip():
        raise BadRecord("The trace's `id` is empty. Give each episode its own.")
    return trace


def read_score(record: dict[str, Any]) -> LateScore:
    """Read a score that waits in a spool."""
    try:
        return LateScore.model_validate(record)
    except ValidationError as error:
        raise BadRecord(f"Not a valid score ({explain(error)}). Correct these fields.") from None
