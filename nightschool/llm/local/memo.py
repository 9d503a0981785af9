"""At temperature 0 a local model's reply depends only on its request, so each reply is computed once and kept.

The two arms of a pair send the same requests until the patch fires, and so do a night and the one before it.
"""

import asyncio
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from nightschool.frozen import digest
from nightschool.llm.local.weights import cache_folder

MAX_REPLIES = 100_000


class Memo:
    """One file serves every process of a user. If it cannot be read or written, the model is simply asked."""

    def __init__(self, weights: Path) -> None:
        stamp = weights.stat()  # New weights under the same name must not get the old ones' replies.
        self._weights = [weights.name, stamp.st_size, stamp.st_mtime_ns]
        self._path = cache_folder() / "replies.sqlite"
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def turn(self, body: dict[str, Any]) -> asyncio.Lock:
        """Held while a reply is computed, so that the same request from another episode waits for that reply."""
        return self._turns.setdefault(self._key(body), asyncio.Lock())

    def recall(self, body: dict[str, Any]) -> dict[str, Any] | None:
        with suppress(sqlite3.Error, OSError), self._opened() as memo:
            for (stored,) in memo.execute("SELECT response FROM replies WHERE request = ?", [self._key(body)]):
                return dict(json.loads(stored))
        return None

    def remember(self, body: dict[str, Any], response: dict[str, Any]) -> None:
        if body.get("temperature") == 0:
            with suppress(sqlite3.Error, OSError), self._opened() as memo:
                memo.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", [self._key(body), json.dumps(response)])
                memo.execute("DELETE FROM replies WHERE rowid <= (SELECT max(rowid) FROM replies) - ?", [MAX_REPLIES])

    def _opened(self) -> closing[sqlite3.Connection]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch(0o600)
        memo = sqlite3.connect(self._path, isolation_level=None)
        memo.execute("CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, response TEXT)")
        return closing(memo)

    def _key(self, body: dict[str, Any]) -> str:
        """The seed and the random ids of tool calls make no difference to a reply."""
        messages = [
            message | {"tool_call_id": None, "tool_calls": [c.get("function") for c in message.get("tool_calls") or ()]}
            for message in body["messages"]
        ]
        return digest([self._weights, body | {"seed": None, "messages": messages}], 32)
