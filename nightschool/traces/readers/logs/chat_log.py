"""Reads chat logs in any dialect. A record is a request with its whole history, and perhaps its response."""

from typing import Any

from nightschool.traces.readers import payloads
from nightschool.traces.readers.dialects import to_chat
from nightschool.traces.readers.fields import first, mapping, moment, named, sequence
from nightschool.traces.readers.transcript import Transcript
from nightschool.traces.scores import parse_name, parse_score, parse_trial

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking")
_LANGCHAIN = ("human", "ai", "tool", "system", "constructor")


def matches(record: dict[str, Any]) -> bool:
    return "messages" in record or _history_key(mapping(record.get("request")) | record) is not None


def is_message(record: Any) -> bool:
    """Say whether this is a bare chat message, and not a record that holds messages."""
    if not isinstance(record, dict) or "messages" in record:
        return False
    if record.get("type") in _LANGCHAIN and record.keys() & {"content", "data", "kwargs"}:
        return not record.keys() & {"sessionId", "session_id", "uuid", "traceId", "trace_id"}
    kind = str(record.get("type"))
    is_item = kind in ("function_call", "function_call_output", "reasoning") or (
        "_call" in kind and "call_id" in record
    )
    return "role" in record or is_item or record.keys() >= {"from", "value"}


def read(record: dict[str, Any], score_name: str | None) -> Transcript:
    fields = mapping(record.get("metadata")) | mapping(record.get("request")) | record
    key = _history_key(fields) or "messages"
    history = (
        [{"role": "user", "content": fields[key]}] if isinstance(fields[key], str) and key == "input" else fields[key]
    )
    system = payloads.instructions({"system": fields.get("system")} if key == "messages" else fields)
    is_answered = "choices" in record or "candidates" in record
    name = parse_name(first(fields, "episode_id", "trace_id", "id"))
    scores = fields | mapping(fields.get("scores"))
    score = named(scores, score_name) if score_name else first(fields, "score", "reward")
    feedback = fields.get("feedback")
    return Transcript(
        source=_source(fields, key),
        messages=system
        + to_chat(history)
        + payloads.replies(record if is_answered else mapping(record.get("response"))),
        name=name,
        task=parse_name(fields.get("task_id")) or name,
        trial=parse_trial(fields.get("trial")),
        model=str(fields.get("model") or ""),
        tools=payloads.tools(fields),
        score=None if score is None else parse_score(score),
        feedback=feedback if isinstance(feedback, str) else "",
        started=moment(first(fields, "timestamp", "created", "created_at")),
    )


def _history_key(fields: dict[str, Any]) -> str | None:
    if "messages" in fields:
        return "messages"
    if isinstance(fields.get("input"), str) and "output" in mapping(fields.get("response")):
        return "input"
    # A span has an `input` too.
    keys = payloads.HISTORY if "type" in fields else (*payloads.HISTORY, "input")
    return next((key for key in keys if any(map(payloads.is_message, sequence(fields.get(key))[:1]))), None)


def _source(fields: dict[str, Any], key: str) -> str:
    if key != "messages":
        return {"contents": "gemini", "conversations": "sharegpt"}.get(key, "openai")
    is_anthropic = "system" in fields or any(
        mapping(block).get("type") in _ANTHROPIC_BLOCKS
        for message in sequence(fields["messages"])
        if isinstance(message, dict) and isinstance(message.get("content"), list)
        for block in message["content"]
    )
    return "anthropic" if is_anthropic else "openai"
