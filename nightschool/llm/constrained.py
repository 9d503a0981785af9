"""Tool calls for models that have none: the request is rewritten, and the reply is read back.

Under `grammar` a call is `refund(20)`, which costs a small model a third of the tokens of JSON.
Under `schema` it is a JSON object. Either way the caller sees native tool calls.
"""

import json
import re
from typing import Any, Literal

from nightschool.frozen import digest
from nightschool.traces.chat import Message, calls_of, text_of

Style = Literal["schema", "grammar"]
Function = dict[str, Any]

_SAY: Function = {
    "name": "say",
    "description": "talk to the user",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
}
_DONE: Function = {"name": "done", "description": "when every request is handled"}
_VALUES = r"""
string ::= "\"" ([^"\\\x00-\x1f] | "\\" ["\\nt]){0,300} "\""
integer ::= "-"? ("0" | [1-9] [0-9]{0,15})
number ::= integer ("." [0-9]{1,8})?
boolean ::= "true" | "false"
array ::= "[" (value (", " value)*)? "]"
object ::= "{" (string ": " value (", " string ": " value)*)? "}"
value ::= string | number | boolean | array | object | "null"
"""
_TYPES = ("string", "integer", "number", "boolean", "array", "object")


class Constrained:
    """One request's tools, as text and as a constraint."""

    def __init__(self, tools: list[dict[str, Any]], style: Style, conversation: bool) -> None:
        self._style = style
        self._tools: dict[str, Function] = {tool["function"]["name"]: tool["function"] for tool in tools}
        own = [_SAY, _DONE] if conversation else [_DONE]
        self._functions = self._tools | {f["name"]: f for f in own if f["name"] not in self._tools}

    def request(self, body: dict[str, Any]) -> dict[str, Any]:
        kept = {k: v for k, v in body.items() if k not in ("tools", "tool_choice", "parallel_tool_calls")}
        kept["messages"] = self._messages(body["messages"])
        if self._style == "grammar":
            return kept | {"extra_body": {"grammar": self._grammar()}}
        schema = {"anyOf": [_call_schema(function) for function in self._functions.values()]}
        # A tool's `$ref`s are resolved from the root, which is now the wrapper.
        shared = {k: v for f in self._tools.values() for k, v in (f.get("parameters") or {}).get("$defs", {}).items()}
        wrapped = _object({"call": schema}) | ({"$defs": shared} if shared else {})
        return kept | {"response_format": {"type": "json_schema", "json_schema": {"name": "call", "schema": wrapped}}}

    def reply(self, message: Message, request: dict[str, Any]) -> Message:
        text = text_of(message.get("content")).strip()
        try:
            name, arguments = self._parse(text)
        except (ValueError, KeyError, TypeError):
            return {"role": "assistant", "content": text}
        if name not in self._tools:
            return {"role": "assistant", "content": str(arguments.get("text", "Done."))}
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{digest(request['messages'])}", "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [call]}

    def _parse(self, text: str) -> tuple[str, dict[str, Any]]:
        if self._style == "schema":
            call = json.loads(text)["call"]
            return self._functions[call["name"]]["name"], dict(call["arguments"])
        match = re.fullmatch(r"([^(]+)\((.*)\)", text, re.DOTALL)
        if match is None:
            raise ValueError(text)
        values = zip(_properties(self._functions[match[1]]), json.loads(f"[{match[2]}]"), strict=False)
        return match[1], {key: value for key, value in values if value is not None}

    def _written(self, name: str, arguments: dict[str, Any]) -> str:
        if self._style == "schema":
            return json.dumps({"call": {"name": name, "arguments": arguments}}, ensure_ascii=False)
        order = _properties(self._functions.get(name, {})) or arguments
        return f"{name}({', '.join(json.dumps(arguments.get(key), ensure_ascii=False) for key in order)})"

    def _menu(self) -> list[str]:
        if self._style == "schema":
            form = 'Answer with one call, as {"call": {"name": …, "arguments": {…}}}.'
            return ["Functions:", *map(json.dumps, self._functions.values()), form]
        # Of six layouts tried, a small model picked the right function most often from Python stubs.
        stubs = [
            f"def {name}({', '.join(_properties(function))}): # {function.get('description', '')}"
            for name, function in self._functions.items()
        ]
        return ["```python", *stubs, "```", "Answer with one function call and nothing else."]

    def _messages(self, messages: list[Message]) -> list[Message]:
        system = [text_of(m.get("content")) for m in messages if m["role"] in ("system", "developer")]
        turns = [{"role": "system", "content": "\n".join([*system, *self._menu()])}]
        for message in messages:
            if message["role"] in ("system", "developer"):
                continue
            role, text = "user", text_of(message.get("content"))
            if message["role"] == "assistant":
                role, text = "assistant", self._assistant(message, text)
            if turns[-1]["role"] == role:
                turns[-1]["content"] += f"\n{text}"
            else:
                turns.append({"role": role, "content": text})
        return turns

    def _assistant(self, message: Message, text: str) -> str:
        if calls := calls_of(message):
            return "\n".join(self._written(call.name, call.arguments) for call in calls)
        said = text != "Done." and "say" in self._functions
        return self._written("say", {"text": text}) if said else self._written("done", {})

    def _grammar(self) -> str:
        calls = []
        for name, function in self._functions.items():
            required = (function.get("parameters") or {}).get("required", ())
            values = [_rule(schema, key in required) for key, schema in _properties(function).items()]
            calls.append(" ".join([json.dumps(f"{name}("), ' ", " '.join(values), '")"']))
        return f"root ::= {' | '.join(calls)}{_VALUES}"


def _properties(function: Function) -> dict[str, Any]:
    properties = (function.get("parameters") or {}).get("properties") or {}
    return {key: schema if isinstance(schema, dict) else {} for key, schema in properties.items()}


def _rule(schema: dict[str, Any], required: bool) -> str:
    options = [json.dumps(json.dumps(v, ensure_ascii=False), ensure_ascii=False) for v in schema.get("enum", ())]
    options = options or [schema["type"] if schema.get("type") in _TYPES else "value"]
    return "(" + " | ".join(options if required else [*options, '"null"']) + ")"


def _call_schema(function: Function) -> dict[str, Any]:
    return _object({"name": {"const": function["name"]}, "arguments": function.get("parameters") or _object({})})


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
