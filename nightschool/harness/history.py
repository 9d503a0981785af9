"""Following a history of messages that belongs to the caller, who may trim it or send it twice."""

from collections.abc import Sequence
from typing import Any

from nightschool.traces.chat import Message, as_message, text_of

_HEARD = ("user", "tool", "function")


def prefaced(messages: list[Any], preface: str) -> list[Any]:
    """With a text at the end of the instructions."""
    if not preface:
        return messages
    if messages and (first := as_message(messages[0])).get("role") in ("system", "developer"):
        return [first | {"content": f"{text_of(first.get('content'))}\n\n{preface}"}, *messages[1:]]
    return [{"role": "system", "content": preface}, *messages]


class History:
    def __init__(self) -> None:
        self._position, self._reply, self._tail = -1, Message(), list[Message]()
        self._added: tuple[int, Message] | None = None

    def own(self, messages: Sequence[Any]) -> list[Any]:
        """A copy, without memory's last message in case the caller has kept it."""
        own = list(messages)
        if self._added and len(own) > self._added[0] and own[self._added[0]] is self._added[1]:
            del own[self._added[0]]
        return own

    def with_context(self, own: list[Any], context: str) -> list[Any]:
        if context:
            self._added = len(own), {"role": "user", "content": context}
            own.append(self._added[1])
        return own

    def unread(self, own: Sequence[Any]) -> list[Message]:
        """What is new since the agent's last message. Nothing before that message is looked at."""
        position, reply, tail = -1, Message(), list[Message]()
        for index in reversed(range(len(own))):
            message = as_message(own[index])
            if message.get("role") == "assistant":
                position, reply = index, message
                break
            if message.get("role") in _HEARD:
                tail.append(message)
        tail.reverse()
        # Trimming moves that message up. One that has moved down is another with the same words.
        same_turn = position <= self._position and reply == self._reply
        unread = [m for m in tail if m not in self._tail] if same_turn else tail
        self._position, self._reply, self._tail = position, reply, tail
        return unread
