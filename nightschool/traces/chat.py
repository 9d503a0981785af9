"""Helpers for OpenAI chat messages, the form in which the harness reads every format."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from nightschool.contract import Tool
from nightschool.traces.trace import Call

Message = dict[str, Any]


def as_message(message: Any) -> Message:
    """Convert a dict, or a client library's pydantic object, to a message."""
    own: Message = dict(message) if isinstance(message, Mapping) else message.model_dump(exclude_none=True)
    for key in ("content", "tool_calls"):  # A caller often puts the library's own blocks into a dict.
        if isinstance(parts := own.get(key), list):
            own[key] = [part.model_dump(exclude_none=True) if hasattr(part, "model_dump") else part for part in parts]
    return own


def text_of(content: Any) -> str:
    """The text of a message's content, which may be absent, a string or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return json.dumps(content, ensure_ascii=False)


def parse_call(call_id: Any, name: Any, arguments: Any) -> Call:
    parsed = arguments or {}
    if isinstance(parsed, str):
        try:
            parsed = json.loads(parsed)
        except (ValueError, RecursionError):
            parsed = None
    if isinstance(parsed, dict):
        return Call(id=str(call_id or ""), name=str(name or ""), arguments=parsed)
    return Call(id=str(call_id or ""), name=str(name or ""), malformed=str(arguments))


def calls_of(message: Message) -> tuple[Call, ...]:
    """The tool calls of an assistant message, the legacy `function_call` included."""
    drafts = [(call.get("id"), call.get("function") or _custom(call)) for call in message.get("tool_calls") or ()]
    if message.get("function_call"):
        drafts.append(("", message["function_call"]))
    return tuple(parse_call(call_id, body.get("name"), body.get("arguments")) for call_id, body in drafts)


def _custom(call: Message) -> Message:
    """A custom tool takes free text in place of arguments."""
    custom = call.get("custom") or {}
    return {"name": custom.get("name"), "arguments": {"input": custom.get("input")}}


def is_cut_off(completion: Mapping[str, Any]) -> int:
    """1 if a completion, or a chunk of one, ended at the limit on output tokens, and otherwise 0."""
    return int(any(choice.get("finish_reason") == "length" for choice in (completion.get("choices") or ())[:1]))


def for_history(message: Message, calls: Sequence[Call]) -> Message:
    """Repairs a reply for the history, since providers refuse one with an empty turn or broken arguments."""
    if not calls:
        return {"content": ""} | message
    drafts = [
        draft if call.malformed is None else draft | {"function": {"name": call.name, "arguments": "{}"}}
        for draft, call in zip(message.get("tool_calls") or (), calls, strict=False)
    ]
    return message | {"tool_calls": drafts} if drafts else message


def tool_schema(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
