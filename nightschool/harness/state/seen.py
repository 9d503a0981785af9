"""What the agent has been shown in one episode, so that a condition can ask where a value came from."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from nightschool.components.conditions import plain
from nightschool.components.words import has_phrase, phrases_of
from nightschool.harness.state.fields import parsed
from nightschool.traces.trace import Call

RECENT_RESULTS = 20


class Seen:
    def __init__(self) -> None:
        self.said: list[str] = []
        self._results: list[tuple[Call, str, bool]] = []

    def hear(self, text: str) -> None:
        self.said.append(text)

    def observe(self, call: Call, content: str, ok: bool) -> None:
        self._results.append((call, content, ok))

    def facts(self, call: Call | None) -> dict[str, Callable[[], Any]]:
        """Each is a function, because it reads the whole episode and few conditions need it."""
        return {
            "in_user": lambda: _shown(call, self.said),
            "in_results": lambda: self._in_results(call),
            "unseen": lambda: self.unseen(call),
            "results": self._recent,
        }

    def unseen(self, call: Call | None) -> list[str]:
        """The arguments whose values stand in no message of the user and in no successful result."""
        shown = {*_shown(call, self.said), *self._in_results(call)}
        return [name for name in _values(call) if name not in shown]

    def _in_results(self, call: Call | None) -> list[str]:
        # An error does not count, because it often repeats the very value that was made up.
        return _shown(call, [_searchable(content) for _, content, ok in reversed(self._results) if ok])

    def _recent(self) -> list[dict[str, Any]]:
        return [
            plain({"tool": call.name, "args": call.arguments, "writes": call.writes, "ok": ok, "text": content})
            | {"data": parsed(content)}
            for call, content, ok in reversed(self._results[-RECENT_RESULTS:])
        ]


@lru_cache(maxsize=256)
def _searchable(result: str) -> str:
    """Adds the values of a JSON result, which it may spell with escapes or with trailing zeros."""
    return "\n".join([result, *phrases_of(parsed(result))])


def _values(call: Call | None) -> dict[str, list[str]]:
    """Each argument's values as text. Booleans and empty values have no source, and are left out."""
    arguments = plain(call.arguments) if call else {}
    return {name: phrases for name, value in arguments.items() if (phrases := phrases_of(value))}


def _shown(call: Call | None, texts: Sequence[str]) -> list[str]:
    def shows(phrase: str) -> bool:
        spellings = {phrase.replace("_", joint) for joint in "_ -"}  # People write "one way" for `one_way`.
        return any(has_phrase(_folded(text), _folded(spelling)) for text in texts for spelling in spellings)

    return [name for name, phrases in _values(call).items() if all(map(shows, phrases))]


def _folded(text: str) -> str:
    """In lower case, and with the digits of every script as 0 to 9."""
    return text.lower() if text.isascii() else re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text.lower())
