"""Rewrites the spans of Jaeger's JSON export as plain OpenTelemetry spans."""

from collections.abc import Iterator
from typing import Any

from nightschool.traces.readers.fields import mapping, number, sequence
from nightschool.traces.readers.spans.otlp import attributes


def matches(record: dict[str, Any]) -> bool:
    return "traceID" in record and ("spans" in record or "spanID" in record)


def spans_in(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for span in map(mapping, sequence(record["spans"]) if "spans" in record else [record]):
        tags, start = attributes(span.get("tags")), number(span.get("startTime"))
        links = [mapping(link) for link in sequence(span.get("references"))]
        failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
        logs = [attributes(mapping(log).get("fields")) for log in sequence(span.get("logs"))]
        yield {
            "trace_id": span.get("traceID"),
            "span_id": span.get("spanID"),
            "parent_span_id": next((link.get("spanID") for link in links if link.get("refType") == "CHILD_OF"), None),
            "name": span.get("operationName"),
            "start_time": start,
            "end_time": start and start + (number(span.get("duration")) or 0),
            "status": {"code": "ERROR" if failed else "OK", "message": tags.get("otel.status_description")},
            "attributes": tags,
            "events": [{"name": fields.get("event"), "attributes": fields} for fields in logs],
        }
