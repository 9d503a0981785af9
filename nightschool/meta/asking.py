"""One call to the meta model. Secrets are masked in what it is sent and in what it answers."""

import json
from typing import Any

from nightschool.errors import RunFailed
from nightschool.llm.failures import CallFailed
from nightschool.llm.model import Model
from nightschool.traces.chat import Message
from nightschool.traces.redact import Redactor
from nightschool.traces.trace import Usage


class RequestRefused(RunFailed):
    """The provider will not take this request, however often it is sent."""


async def ask(
    model: Model, redactor: Redactor, messages: list[Message], tools: list[dict[str, Any]]
) -> tuple[Message, Usage]:
    # A trace may have been stored before its secrets could be recognised.
    messages = [_masked(redactor, message) for message in messages]
    try:
        reply = await model.complete({"messages": messages} | ({"tools": tools} if tools else {}))
    except CallFailed as error:
        failure = RequestRefused if error.status_code == 400 else RunFailed
        raise failure(f"The meta model failed: {error}\nCheck [meta], and run again.") from None
    text = json.dumps(reply.message, ensure_ascii=False).encode(errors="replace").decode()
    return _masked(redactor, json.loads(text)), reply.usage


def _masked(redactor: Redactor, message: Message) -> Message:
    """Thinking and its signatures must go back as they came. They were written from masked text alone."""

    def masked(value: Any) -> Any:
        return json.loads(redactor.json(json.dumps(value, ensure_ascii=False)))

    own = message | {key: masked(message[key]) for key in ("content", "reasoning_content") if key in message}
    calls = [call | {"function": masked(call.get("function"))} for call in message.get("tool_calls") or ()]
    return own | {"tool_calls": calls} if calls else own
