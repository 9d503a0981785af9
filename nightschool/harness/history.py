"""Following a history that belongs to the caller, who may trim it or send it twice."""

from collections.abc import Sequence
from typing import Any

from nightschool.formats.format import viewed
from nightschool.traces.chat import Message, text_of

_HEARD = ("user", "tool", "function")


class History:
    def __init__(self) -> None:
        self._position, self._reply, self._tail = -1, Message(), list[Message]()

    def unread(self, own: Sequence[Any]) -> list[Message]:
        """What is new since the agent's last message, as chat messages. Nothing before that message is looked at."""
        position, reply, tail = -1, Message(), list[Message]()
        for index in reversed(range(len(own))):
            messages = viewed(own[index])
            if messages and messages[0].get("role") == "assistant":
                position, reply = index, messages[0]
                break
            tail += [message for message in reversed(messages) if message.get("role") in _HEARD]
        tail.reverse()
        # Trimming moves that message up. One that has moved down is another with the same words.
        same_turn = position <= self._position and gist([reply]) == gist([self._reply])
        known = gist(self._tail) if same_turn else []
        unread = [message for message in tail if gist([message])[0] not in known] if known else tail
        self._position, self._reply, self._tail = position, reply, tail
        return unread


def gist(messages: Sequence[Message]) -> list[object]:
    """What chat messages say. It is the same when a client moves a cache mark, or turns a text into a block."""
    return [(m.get("role"), text_of(m.get("content")), m.get("tool_call_id"), m.get("tool_calls")) for m in messages]
