"""Converts the message dialects of OpenAI (Chat and Responses), Anthropic, OpenTelemetry and LangChain to one form.

Any log format can carry any of these dialects, so the dialect is recognised for each message.
"""

from typing import Any

from nightschool.traces.chat import Message
from nightschool.traces.readers.fields import first, mapping, sequence, usage
from nightschool.traces.records import BadRecord, clipped, embedded

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call")


def to_chat(items: Any) -> list[Message]:
    items = embedded(items)
    if not isinstance(items, list):
        raise BadRecord("The messages are not a list. Write them as a list of objects with a `role`.")
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise BadRecord(f"Message {number} is not an object. Give it a `role` and `content`.")
        label = str(item.get("role") or item.get("type") or "")
        if role := _ROLES.get(label.strip().lower()):
            messages += _message(role, item)
        elif item.get("role") or not label:
            raise BadRecord(
                f"Message {number} has the role {clipped(label, 30)!r}. Use system, user, assistant or tool."
            )
        elif label == "function_call" or (label.endswith("_call") and "call_id" in item):
            # The Responses API splits one reply into its text and each of its calls.
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None, "tool_calls": []})
            messages[-1]["tool_calls"].append(_call(item))
        elif label.endswith("_call_output"):
            messages.append(_result(item))
    return messages


def replies(response: Any) -> list[Message]:
    """Extract the reply from a provider's response, or from the part of it that a tracer kept."""
    response = embedded(response)
    if isinstance(response, list):
        return to_chat(response)
    if not isinstance(response, dict):
        return to_chat([{"role": "assistant", "content": response}]) if response else []
    if choices := sequence(response.get("choices")):
        messages = to_chat([{"role": "assistant", **mapping(mapping(choices[0]).get("message"))}])
    elif isinstance(response.get("output"), list):
        messages = to_chat(response["output"])
    elif response.keys() & {"role", "content", "tool_calls"}:
        messages = to_chat([{"role": "assistant", **response}])
    else:
        return to_chat([{"role": "assistant", "content": response}]) if response else []
    if messages:
        messages[0]["usage"] = usage(response.get("usage"))
    return messages


def call(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "function": {"name": name, "arguments": arguments}}


def result(call_id: Any, name: Any, content: Any, is_error: Any = False) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "name": name, "content": content, "is_error": is_error}


def _message(role: str, item: dict[str, Any]) -> list[Message]:
    content = item.get("content") or item.get("parts") or item.get("refusal")
    calls, results = [], []
    if isinstance(content, list):
        texts = []
        for part in content:
            kind = str(part.get("type", "text")) if isinstance(part, dict) else "text"
            if kind in _CALLS:
                calls.append(_call(part))
            elif kind.endswith(("tool_result", "tool_call_response")):
                results.append(_result(part))
            elif kind.endswith(("text", "refusal")):
                texts.append(first(part, "text", "content", "refusal") if isinstance(part, dict) else part)
        content = texts
    if role == "tool":
        return results or [_result(item)]
    if role != "assistant":
        return [*results, *([{"role": role, "content": content}] if content or not results else [])]
    if drafts := item.get("tool_calls") or mapping(item.get("additional_kwargs")).get("tool_calls"):
        # LangChain repeats here the calls that Anthropic's blocks already hold.
        calls = [_call(draft) for draft in embedded(drafts)]
    elif item.get("function_call"):
        calls = [_call(item["function_call"])]
    reply = {"role": role, "content": content, "tool_calls": calls}
    if item.get("usage"):
        reply["usage"] = usage(item["usage"], item.get("cost"))
    return [reply, *results]


def _call(draft: Any) -> dict[str, Any]:
    if not isinstance(draft, dict):
        raise BadRecord("A tool call is not an object. Write `tool_calls` as a list of objects.")
    body = mapping(draft.get("function") or draft.get("custom")) or draft
    arguments, kind = first(body, "arguments", "input", "args", "action", "operation"), str(draft.get("type"))
    if kind.startswith("custom") and isinstance(arguments, str):  # Such a tool takes free text.
        arguments = {"input": arguments}
    built_in = kind.removesuffix("_call") if "call_id" in draft else None
    return call(first(draft, "call_id", "id"), body.get("name") or built_in, arguments)


def _result(item: dict[str, Any]) -> Message:
    return result(
        first(item, "tool_call_id", "tool_use_id", "call_id", "id"),
        item.get("name"),
        first(item, "content", "output", "response", "result"),
        item.get("is_error") is True or item.get("error") is True or item.get("status") == "error",
    )
