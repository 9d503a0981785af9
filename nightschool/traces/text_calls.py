"""Calls and results that an agent writes as text, in the manner of ReAct and of agents that act in code."""

import re

from nightschool.traces.chat import Message

OBSERVATION = "Observation:"
"""Such an agent ends the model's reply at this word, so that the model cannot make up a result."""
CALLS_FOLLOW = "Calling tools:"
"""smolagents writes this in its history, followed by the calls that it made."""
PYTHON, SHELL = "python", "bash"

# The stop sequence often cuts off the mark that closes a block.
_CODE = re.compile(r"<code>(.*?)(?:</code>|\Z)|^```(py|python|bash|sh)\n(.*?)(?:^```|\Z)", re.DOTALL | re.MULTILINE)
_ACTION = re.compile(r"^Action: *([\w.-]+) *\n+Action Input:(.*)", re.DOTALL | re.MULTILINE)
_RESULT = re.compile(rf"(?:Call id: \S+\s+)?(?:{OBSERVATION}\s*|(?=Error:))")


def with_calls(reply: Message, text: str) -> Message:
    """The reply, with the calls in its text as `tool_calls`. They have no ids."""
    found: list[tuple[str, object]] = [
        (SHELL, {"command": fenced.strip()})
        if language.endswith("sh")
        else (PYTHON, {"code": (code or fenced).strip()})
        for code, language, fenced in _CODE.findall(text)
    ]
    if not found and (action := _ACTION.search(text)):
        given = action[2].strip()
        found = [(action[1], given if given.startswith("{") else {"input": given})]
    return reply | {"tool_calls": [{"function": {"name": name, "arguments": given}} for name, given in found]}


def result_in(text: str) -> str | None:
    """The result, if a message in the user's role reports one."""
    return text[mark.end() :] if (mark := _RESULT.match(text)) else None
