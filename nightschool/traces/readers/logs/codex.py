"""Reads Codex's rollouts. Their `response_item` lines are items of the Responses API, and the rest repeats them."""

import re
from typing import Any

from nightschool.traces.chat import Message, text_of
from nightschool.traces.readers.dialects import to_chat
from nightschool.traces.readers.fields import mapping, moment
from nightschool.traces.readers.transcript import Transcript
from nightschool.traces.scores import parse_name

_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_CONTEXT = re.compile(r"(?s)\s*(# AGENTS\.md instructions|<([a-z]+_[a-z_]+)>.*</\2>\s*\Z)")
"""Codex sends its own context, such as `<environment_context>`, in the user's role."""
_FAILED = re.compile(r"^(?:Exit code:|Process exited with code) (?!0\b)-?\d+", re.MULTILINE)


def matches(record: dict[str, Any]) -> bool:
    is_early = record.keys() == {"record_type"} or _is_early_header(record)
    return is_early or ("payload" in record and record.get("type") in _LINES)


def begins(event: dict[str, Any], earlier: list[dict[str, Any]]) -> bool:
    """A forked session has its parent's `session_meta` straight after its own, and a resumed one repeats its own."""
    (kind, payload), (kind_before, _) = _opened(event), _opened(earlier[-1])
    return kind == "session_meta" != kind_before and payload.get("id") != _opened(earlier[0])[1].get("id")


def read(events: list[dict[str, Any]]) -> Transcript:
    def payloads(kind: str) -> list[dict[str, Any]]:
        return [payload for own, payload in map(_opened, events) if own == kind]

    session = next(iter(payloads("session_meta")), {})
    system = session.get("instructions") or mapping(session.get("base_instructions")).get("text")
    items = [_with_call_id(item, place) for place, item in enumerate(payloads("response_item"))]
    return Transcript(
        source="codex",
        messages=[{"role": "system", "content": system}, *map(_corrected, to_chat(items))],
        name=parse_name(session.get("id")),
        shares_name=True,
        model=next((str(turn["model"]) for turn in payloads("turn_context") if turn.get("model")), ""),
        started=moment(session.get("timestamp") or events[0].get("timestamp")),
    )


def _is_early_header(record: dict[str, Any]) -> bool:
    return {"id", "timestamp", "instructions"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}


def _opened(event: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A line's kind and its payload. Early releases wrote the payload alone."""
    if "payload" in event:
        return str(event.get("type")), mapping(event["payload"])
    return "session_meta" if _is_early_header(event) else "" if "record_type" in event else "response_item", event


def _with_call_id(item: dict[str, Any], place: int) -> dict[str, Any]:
    """A tool that the provider runs, such as its web search, has no `call_id`."""
    return {"call_id": f"item-{place}"} | item if str(item.get("type")).endswith("_call") else item


def _corrected(message: Message) -> Message:
    if message["role"] == "user":
        texts = message["content"] if isinstance(message["content"], list) else [message["content"]]
        said = [text for text in texts if not _CONTEXT.match(text_of(text))]
        return message | ({"content": said} if said else {"role": "system"})
    if message["role"] != "tool":
        return message
    body = mapping(message["content"])
    if body.keys() >= {"output", "metadata"}:
        return message | {"content": body["output"], "is_error": bool(mapping(body["metadata"]).get("exit_code"))}
    heading = text_of(message["content"])[:300].partition("\nOutput:")[0]
    return message | {"is_error": message["is_error"] or bool(_FAILED.search(heading))}
