"""Reads Langfuse exports: whole traces with their observations, or observations that were exported one by one."""

from dataclasses import replace
from typing import Any

from nightschool.traces.readers.dialects import replies, to_chat
from nightschool.traces.readers.fields import first, mapping, moment, named, sequence, usage
from nightschool.traces.readers.spans import Span, is_agent_work, merge
from nightschool.traces.readers.transcript import Transcript
from nightschool.traces.records import BadRecord, embedded
from nightschool.traces.scores import parse_name, parse_score


def matches(record: dict[str, Any]) -> bool:
    return "observations" in record


def is_observation(record: dict[str, Any]) -> bool:
    has_trace = "traceId" in record or "trace_id" in record
    return has_trace and "type" in record and ("startTime" in record or "start_time" in record)


def read(record: dict[str, Any], score_name: str | None) -> Transcript:
    trace = record | mapping(record.get("trace"))
    spans = [observation(item) for item in sequence(record["observations"]) if isinstance(item, dict)]
    if not is_agent_work(spans):
        raise BadRecord("The trace has no generation. Export it with its observations, not only their ids.")
    # We only use a score that the user has named, because for some Langfuse scores higher is not better.
    scores = sorted(map(mapping, sequence(trace.get("scores"))), key=lambda score: str(score.get("timestamp")))
    newest = {str(score.get("name")): score for score in scores}
    score = mapping(named(newest, score_name) if score_name else None)
    transcript = merge(spans)
    task = mapping(trace.get("metadata")).get("task_id")
    return replace(
        transcript,
        name=parse_name(trace.get("id")) or transcript.name,
        task=parse_name(first(trace, "sessionId", "session_id") if task is None else task),
        score=None if score.get("value") is None else parse_score(score["value"]),
        feedback=str(score.get("comment") or ""),
    )


def observation(item: dict[str, Any]) -> Span:
    kind = str(item.get("type")).upper()
    span = Span(
        source="langfuse",
        trace=parse_name(first(item, "traceId", "trace_id")),
        id=parse_name(item.get("id")),
        parent=parse_name(first(item, "parentObservationId", "parent_observation_id")),
        kind="tool" if kind == "TOOL" else "other",
        name=str(item.get("name") or ""),
        task=parse_name(mapping(item.get("metadata")).get("task_id")),
        start=moment(first(item, "startTime", "start_time")),
        end=moment(first(item, "endTime", "end_time")),
        error=str(first(item, "statusMessage", "status_message") or "Error") if item.get("level") == "ERROR" else "",
    )
    request, response = embedded(item.get("input")), mapping(item.get("output"))
    if kind != "GENERATION":
        # LangChain records the tool's message where others record its content.
        output = response.get("content") if "tool_call_id" in response else item.get("output")
        return replace(span, arguments=request, result=output)
    body = mapping(request)
    items = first(body, "messages", "input") or request
    if not isinstance(items, list):
        items = [{"role": "user", "content": items}] if items else []
    system = first(body, "system", "instructions") or response.get("instructions")
    # LangChain's callback lists the tool schemas among the messages.
    schemas = [message["content"] for message in items if _is_schema(message)]
    messages = [message for message in items if not _is_schema(message)]
    cost = first(mapping(item.get("costDetails")), "total") or first(item, "totalCost", "calculatedTotalCost")
    return replace(
        span,
        kind="model",
        inputs=to_chat([{"role": "system", "content": system}] * bool(system) + messages),
        outputs=replies(item.get("output")),
        model=str(first(item, "model", "provided_model_name") or ""),
        tools=schemas or sequence(body.get("tools") or response.get("tools")),
        usage=usage(item.get("usageDetails") or first(item, "usage_details", "usage"), cost),
    )


def _is_schema(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "tool" or "tool_call_id" in message:
        return False
    content = message.get("content")
    return isinstance(content, dict) and ("function" in content or "input_schema" in content)
