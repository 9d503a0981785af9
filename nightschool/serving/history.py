"""Following a history that belongs to the caller, who may trim it, compact it, edit it or send it twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from nightschool.frozen import digest
from nightschool.harness.state.origins import mark_of
from nightschool.llm.formats.format import chat_view, merged, viewed
from nightschool.traces.boilerplate import asks_for_summary, is_summary, users_words
from nightschool.traces.chat import Message, as_message, calls_of, text_of

_HEARD = ("user", "tool", "function")


class Bookmark(NamedTuple):
    """What the last request's history was like."""

    length: int = 0
    position: int = -1
    reply: str = ""
    """The gist of the agent's last message, which was at `position`."""
    tail: tuple[str, ...] = ()
    """The gists of the messages after that."""
    said: tuple[str, ...] = ()
    """The marks of all the user's messages."""
    summary: bool = False
    """Whether the history had a summary that a known client wrote."""
    answer: tuple[str, ...] = ()
    """The signs of the reply that the caller was then given, if it got one."""


@dataclass
class News:
    """How a history differs from the one before it."""

    bookmark: Bookmark
    again: bool = False
    """The caller has sent the same history, although it was given a reply."""
    rewritten: bool = False
    kept: tuple[str, ...] | None = None
    """After a rewrite, the marks of the user's messages that still stand. None if they all do."""
    replacements: list[str] = field(default_factory=list)
    """What a rewrite has brought in the user's role: an edit, or a summary that cannot be told from one."""
    missed: list[Message] = field(default_factory=list)
    """What went by elsewhere, up to the agent's last reply."""
    messages: list[Message] = field(default_factory=list)
    """The results and the user's messages since that reply."""


def news_in(own: Sequence[Any], last: Bookmark) -> News:
    position, reply, tail = _ending(own)
    # This runs over the whole history in every step, so plain messages of other roles are passed over without a call.
    maybe = [place for place, item in enumerate(own) if type(item) is not dict or item.get("role") == "user"]
    contents = [(place, content) for place in maybe if (content := _user_content(own[place]))]
    said = [(place, text) for place, content in contents if (text := users_words(content))]
    marks, gists = tuple(mark_of(text) for _, text in said), tuple(gist([message]) for message in tail)
    now = Bookmark(len(own), position, gist(reply), gists, marks, any(is_summary(part) for _, part in contents))
    # Trimming moves the agent's last message up. One that has moved down is another with the same words.
    if last.length and position <= last.position and now.reply == last.reply:
        return _without_a_reply(last, now, [text for _, text in said], tail)
    extends = last.position < position and (last.position < 0 or gist(viewed(own[last.position])[:1]) == last.reply)
    inserted = bool(last.answer) and any(place == last.length for place, _ in said)
    if not last.length or (
        extends and position >= last.length and marks[: len(last.said)] == last.said and not inserted
    ):
        return News(now, missed=_missed(own[last.length : position + 1], bool(last.answer)), messages=tail)
    follows = bool(last.answer) and (extends or not set(last.answer).isdisjoint(signs_of(reply)))
    gone, new = _compared(last.said, [text for place, text in said if place < position or not follows])
    if follows and _is_front(gone) and not new:
        return News(now, messages=tail)
    return _rewritten(last, now, new, [message for message in tail if follows or message["role"] != "user"])


def _without_a_reply(last: Bookmark, now: Bookmark, said: Sequence[str], tail: list[Message]) -> News:
    """The agent's last message is the same as before: its draft was held, or its reply was lost or thrown away."""
    gone, new = _compared(last.said, said)
    added = tail[len(last.tail) :]
    only_added = sorted(new) == sorted(filter(None, map(_said_in, added)))
    if now.tail[: len(last.tail)] == last.tail and _is_front(gone) and only_added and not (added and last.answer):
        return News(now, again=bool(last.answer), messages=added)
    return _rewritten(last, now, new, [m for m in tail if m["role"] != "user" and gist([m]) not in last.tail])


def _rewritten(last: Bookmark, now: Bookmark, new: list[str], messages: list[Message]) -> News:
    """A summary that a known client has just written takes nothing back."""
    compacted = now.summary and not new and (now.length < last.length or not last.summary)
    return News(now, rewritten=True, kept=None if compacted else now.said, replacements=new, messages=messages)


def _is_front(gone: Sequence[int]) -> bool:
    """Whether only the oldest messages are gone, as when a window has moved on."""
    return list(gone) == list(range(len(gone)))


def is_about_itself(own: Sequence[Any]) -> bool:
    """Whether a request asks for a summary of its history, and so is no step of the agent."""
    triggers = any(as_message(item).get("type") == "compaction_trigger" for item in own[-1:])
    return triggers or any(asks_for_summary(m.get("content")) for m in _ending(own)[2] if m["role"] == "user")


def results_in(own: Sequence[Any]) -> list[Message]:
    """The results of the agent's last reply."""
    return [message for message in _ending(own)[2] if message["role"] != "user"]


def opening_of(own: Sequence[Any]) -> str:
    return next(filter(None, map(_said_in, own)), "")


def is_only(text: str, own: Sequence[Any]) -> bool:
    """Whether a history has this message of the user, and nothing else that was said."""
    return _ending(own)[0] < 0 and list(filter(None, map(_said_in, own))) == [text]


def signs_of(reply: Sequence[Message]) -> tuple[str, ...]:
    """By any of these a reply is known again in a history, whichever of its parts the client has put last."""
    texts = [text_of(message.get("content")).strip() for message in reply]
    calls = [f"{call.id} {call}" for message in reply for call in calls_of(message)]
    return tuple(digest(sign, 16) for sign in calls or texts)


def gist(messages: Sequence[Message]) -> str:
    """A hash of what chat messages say. It stays when a client moves a cache mark, or changes its own boilerplate."""

    def words(message: Message) -> str:
        return (users_words if message.get("role") == "user" else text_of)(message.get("content"))

    return digest([(m.get("role"), words(m), m.get("tool_call_id"), m.get("tool_calls")) for m in messages], 16)


def _ending(own: Sequence[Any]) -> tuple[int, list[Message], list[Message]]:
    """The place of the agent's last message, that message, and those after it."""
    tail = list[Message]()
    for index in reversed(range(len(own))):
        messages = viewed(own[index])
        if messages and messages[0].get("role") == "assistant":
            return index, messages[:1], tail[::-1]
        tail += [message for message in reversed(messages) if message.get("role") in _HEARD]
    return -1, [], tail[::-1]


def _user_content(item: Any) -> Any:
    role = item.get("role") if isinstance(item, dict) else getattr(item, "role", None)
    return as_message(item).get("content") if role == "user" else None


def _said_in(item: Any) -> str:
    return users_words(content) if (content := _user_content(item)) else ""


def _compared(old: Sequence[str], texts: Sequence[str]) -> tuple[list[int], list[str]]:
    """The places of the old messages that are gone, and the texts that are new. Equal ones are paired from the end."""
    left, new = list(enumerate(old)), []
    for text in reversed(texts):
        mark = mark_of(text)
        found = next((at for at in reversed(range(len(left))) if left[at][1] == mark), None)
        if found is None:
            new.append(text)
        else:
            del left[found]
    return [place for place, _ in left], new[::-1]


def _missed(added: Sequence[Any], answered: bool) -> list[Message]:
    """The messages up to the last reply, each reply as one. The first reply is our own, if we gave one."""
    messages: list[Message] = []
    for replies, run in groupby(chat_view(list(map(as_message, added))), lambda m: m.get("role") == "assistant"):
        own = list(run)
        if not (answered and replies):
            messages += [merged(own)] if replies else own
        answered = answered and not replies
    return messages
