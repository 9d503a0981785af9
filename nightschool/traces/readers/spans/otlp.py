"""Finds the spans and log records in OpenTelemetry exports: in OTLP and Tempo resources, or one by one."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from nightschool.traces.readers.fields import first, mapping, moment, sequence
from nightschool.traces.readers.spans.span import Span
from nightschool.traces.scores import parse_name

_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_LOG_TIMES = ("timeUnixNano", "time_unix_nano", "timestamp", "observedTimeUnixNano", "observed_timestamp")


def matches(record: dict[str, Any]) -> bool:
    is_span = bool(first(record, "spanId", "span_id") or mapping(record.get("context")).get("span_id"))
    return is_span or any(key in record for key in _SCOPES)


def spans_in(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not any(key in record for key in _SCOPES):
        yield record
    for scope in sequence(first(record, *_SCOPES)):
        yield from map(mapping, sequence(first(mapping(scope), "spans", "logRecords", "log_records")))


def is_log(raw: dict[str, Any]) -> bool:
    return "name" not in raw and bool(raw.keys() & {"body", "eventName", "event_name", "timeUnixNano"})


def outline(raw: dict[str, Any], values: dict[str, Any]) -> Span:
    """Read the fields that every span has, whether its attributes follow GenAI or OpenInference."""
    raw = mapping(raw.get("context")) | raw
    status = mapping(raw.get("status"))
    code = str(first(status, "code", "status_code") or raw.get("status_code")).upper()
    failed = code in ("2", "ERROR", "STATUS_CODE_ERROR") or "error.type" in values
    problem = first(status, "message", "description") or values.get("error.type") or "Error"
    return Span(
        source="otel",
        trace=_id(first(raw, "traceId", "trace_id")),
        id=_id(first(raw, "spanId", "span_id")),
        parent=_id(
            first(raw, "parentSpanId", "parent_span_id", "parent_id") or mapping(raw.get("parent")).get("span_id")
        ),
        kind="other",
        name=str(raw.get("name") or ""),
        conversation=parse_name(first(values, "gen_ai.conversation.id", "session.id")),
        task=parse_name(first(values, "task_id", "task.id") or mapping(values.get("metadata")).get("task_id")),
        start=moment(first(raw, "startTimeUnixNano", "start_time_unix_nano", "start_time", *_LOG_TIMES)),
        end=moment(first(raw, "endTimeUnixNano", "end_time_unix_nano", "end_time")),
        error=str(problem) if failed else "",
    )


def attributes(raw: Any) -> dict[str, Any]:
    """Return attributes as a plain dict. OTLP writes them as a list of typed values."""
    if isinstance(raw, list):
        return {str(pair.get("key")): plain(pair.get("value")) for pair in map(mapping, raw)}
    return mapping(raw)


def under(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}


def listed(values: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Rebuild a list of objects that was flattened into keys of the form `prefix.N.key`."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in under(values, f"{prefix}.").items():
        index, _, rest = key.partition(".")
        if index.isdecimal():
            items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]


def plain(typed: Any) -> Any:
    """Return a value without the type that OTLP wraps it in."""
    if not isinstance(typed, dict):
        return typed
    kind, value = next(iter(typed.items()), ("Value", None))
    if not kind.endswith(("Value", "_value")):
        return typed
    if kind in ("arrayValue", "array_value"):
        return [plain(item) for item in sequence(mapping(value).get("values"))]
    if kind in ("kvlistValue", "kvlist_value"):
        return attributes(mapping(value).get("values"))
    return value


def _id(value: Any) -> str:
    """Return an id in hexadecimal, as a tracing UI shows it. Tempo and protobuf's JSON write ids in base64."""
    text = parse_name(value).removeprefix("0x")
    return base64.b64decode(text).hex() if re.fullmatch(r"[A-Za-z0-9+/]{11}(=|[A-Za-z0-9+/]{11}==)", text) else text
