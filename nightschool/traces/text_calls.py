"""Calls and results that an agent writes as text: in tags, in the manner of ReAct, or as blocks of code."""

import json
import re
from contextlib import suppress
from typing import Any

from nightschool.traces.chat import Message

OBSERVATION = "Observation:"
"""Such an agent ends the model's reply at this word, so that the model cannot make up a result."""
CALLS_FOLLOW = "Calling tools:"
"""smolagents writes this in its history, followed by the calls that it made."""
PYTHON, SHELL = "python", "bash"

Written = tuple[str, Any]
"""A tool's name and its arguments."""

# The stop sequence often cuts off the mark that closes a block.
_CODE = re.compile(
    r"<code>(.*?)(?:</code>|\Z)|^```(py|python|bash|sh|mswea_bash_command)[ \t]*\n(.*?)(?:^```|\Z)",
    re.DOTALL | re.MULTILINE,
)
_ACTION = re.compile(
    r"^(?:Action|Function Name): *([\w.-]+(?: [\w.-]+){0,9}) *\n+(?:Action|Function) Input:"
    r"(.*?)(?=^(?:Thought|Action|Function Name|Observation):|\Z)",
    re.DOTALL | re.MULTILINE,
)
_FUNCTION = re.compile(r"<function=([\w.-]{1,200})>(.*?)(?:</function>|\Z)", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([\w.-]{1,200})>\n?(.*?)\n?(?:</parameter>|\Z)", re.DOTALL)
_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_RESULT = re.compile(rf"(?:Call id: \S+\s+)?(?:(?i:{OBSERVATION})\s*|(?=Error:))")


def with_calls(reply: Message, text: str) -> Message:
    """The reply, with the calls in its text as `tool_calls`. They have no ids."""
    found = code_in(text) or calls_in(text)
    return reply | {"tool_calls": [{"function": {"name": name, "arguments": given}} for name, given in found]}


def code_in(text: str) -> list[Written]:
    """Each block of code as a call. Whether the agent meant to run it is for the caller to know."""
    return [
        (SHELL, {"command": fenced.strip()}) if "sh" in language else (PYTHON, {"code": (code or fenced).strip()})
        for code, language, fenced in _CODE.findall(text)
    ]


def calls_in(text: str) -> list[Written]:
    """The calls that the text marks as calls."""
    if functions := _FUNCTION.findall(text):
        return [(name, dict(_PARAMETER.findall(body)) or body.strip()) for name, body in functions]
    if tagged := [call for body in _TAGGED.findall(text) if (call := _tagged(body))]:
        return tagged
    actions = ((name, given.strip()) for name, given in _ACTION.findall(text))
    return [(name, given if given.startswith("{") else {"input": given}) for name, given in actions]


def result_in(text: str) -> str | None:
    """The result, if a message in the user's role reports one."""
    return text[mark.end() :] if (mark := _RESULT.match(text)) else None


def _tagged(body: str) -> Written | None:
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        call = json.loads(body)
        return str(call["name"]), call.get("arguments", call.get("parameters"))
    # The arguments are not JSON, which is the model's mistake and worth keeping.
    name = re.search(r"""["']name["']: *["']([\w.-]+)""", body)
    return (name[1], body.strip()) if name else None
