"""Reads OpenAI and Anthropic chat logs. A record is a request with its whole history, and perhaps its response."""

from typing import Any

from nightschool.traces.readers.dialects import replies, to_chat
from nightschool.traces.readers.fields import first, mapping, moment, named, sequence
from nightschool.traces.readers.transcript import Transcript
from nightschool.traces.scores import parse_name, parse_score, parse_trial

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking")


def matches(record: dict[str, Any]) -> bool:
    return "messages" in record or "messages" in mapping(record.get("request"))


def is_message(record: Any) -> bool:
    """Say whether this is a bare chat message, and not a record that holds messages."""
    if not isinstance(record, dict) or "messages" in record:
        return False
    return "role" in record or record.get("type") in ("function_call", "function_call_output", "reasoning")


def read(record: dict[str, Any], score_name: str | None) -> Transcript:
    fields = mapping(record.get("metadata")) | mapping(record.get("request")) | record
    system = to_chat([{"role": "system", "content": fields.get("system")}])
    response = record if "choices" in record else mapping(record.get("response"))
    name = parse_name(first(fields, "episode_id", "trace_id", "id"))
    scores = fields | mapping(fields.get("scores"))
    score = named(scores, score_name) if score_name else first(fields, "score", "reward")
    feedback = fields.get("feedback")
    return Transcript(
        source="anthropic" if _is_anthropic(fields) else "openai",
        messages=system + to_chat(fields["messages"]) + replies(response),
        name=name,
        task=parse_name(fields.get("task_id")) or name,
        trial=parse_trial(fields.get("trial")),
        model=str(fields.get("model") or ""),
        tools=sequence(first(fields, "tools", "functions")),
        score=None if score is None else parse_score(score),
        feedback=feedback if isinstance(feedback, str) else "",
        started=moment(first(fields, "timestamp", "created", "created_at")),
    )


def _is_anthropic(fields: dict[str, Any]) -> bool:
    return "system" in fields or any(
        mapping(block).get("type") in _ANTHROPIC_BLOCKS
        for message in sequence(fields["messages"])
        if isinstance(message, dict) and isinstance(message.get("content"), list)
        for block in message["content"]
    )
