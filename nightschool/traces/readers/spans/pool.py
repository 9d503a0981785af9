"""Holds a file's spans until all have arrived, since those of one episode may be anywhere in it."""

import pickle
import sqlite3
from collections.abc import Iterator
from itertools import groupby

from nightschool.traces.readers.spans.span import Span
from nightschool.traces.records import MAX_EPISODE, BadRecord


class SpanPool:
    """Groups spans into episodes. It uses a temporary SQLite database, which moves to disk when it grows large."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection | None = None

    def add(self, span: Span, line: int) -> None:
        if self._database is None:
            self._database = sqlite3.connect("", check_same_thread=False)
            self._database.execute("CREATE TABLE spans (trace, conversation, line, span)")
        row = (span.trace, span.conversation, line, pickle.dumps(span))
        self._database.execute("INSERT INTO spans VALUES (?, ?, ?, ?)", row)

    def episodes(self) -> Iterator[tuple[int, Iterator[Span]]]:
        """Yield each episode's first line number and its spans. The traces of one conversation form one episode."""
        if (database := self._database) is None:
            return
        rows = database.execute("""
            SELECT episode, line, spans.rowid FROM spans JOIN (
                SELECT trace, coalesce(max(nullif(conversation, '')), trace) AS episode
                FROM spans GROUP BY trace
            ) USING (trace) ORDER BY episode, spans.rowid""")
        for _, group in groupby(rows, key=lambda row: row[0]):
            members = list(group)
            yield members[0][1], _load(database, [row[2] for row in members])

    def close(self) -> None:
        if self._database is not None:
            self._database.close()


def _load(database: sqlite3.Connection, rows: list[int]) -> Iterator[Span]:
    size = 0
    for row in rows:
        (data,) = database.execute("SELECT span FROM spans WHERE rowid = ?", (row,)).fetchone()
        if (size := size + len(data)) > MAX_EPISODE:
            raise BadRecord(f"The episode's spans are over the limit of {MAX_EPISODE:,} bytes. Split it.")
        yield pickle.loads(data)
