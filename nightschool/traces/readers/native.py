"""Nightschool's own trace format."""

from typing import Any

from pydantic import ValidationError

from nightschool.frozen import explain
from nightschool.traces.records import BadRecord
from nightschool.traces.trace import TRACE_FORMAT, Trace


def matches(record: dict[str, Any]) -> bool:
    return "id" in record and (type(record.get("format")) is int or "steps" in record)


def read(record: dict[str, Any]) -> Trace:
    version = record.get("format")
    if isinstance(version, int) and version > TRACE_FORMAT:
        raise BadRecord(
            f"The trace has format {version}, and this Nightschool reads up to {TRACE_FORMAT}. Upgrade it."
        )
    try:
        trace = Trace.model_validate(record)
    except ValidationError as error:
        raise BadRecord(f"Not a valid trace ({explain(error)}). Correct these fields.") from None
    if not trace.id.strip():
        raise BadRecord("The trace's `id` is empty. Give each episode its own.")
    return trace
