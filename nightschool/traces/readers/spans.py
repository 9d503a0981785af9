"""Rebuilds an episode from a tracer's spans, which arrive in any order and repeat each other's messages."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any, Literal

from nightschool.traces.chat import Message, text_of
from nightschool.traces.readers.dialects import call, result
from nightschool.traces.readers.transcript import Transcript
from nightschool.traces.records import MAX_RECORD, BadRecord, embedded
from nightschool.traces.trace import Usage

MAX_EPISODE = 4 * MAX_RECORD
"""An episode's spans may be larger than one record, because every span repeats the history."""

Kind = Literal["model", "tool", "other"]


@dataclass
class Span:
    source: str
    trace: str
    id: str
    parent: str
    kind: Kind
    name: str = ""
    """The tool's name, or the span's own."""
    conversation: str = ""
    task: str = ""
    start: datetime | None = None
    end: datetime | None = None
    error: str = ""
    """What went wrong in the traced program."""
    fault: str = ""
    """Why the span itself could not be read."""
    inputs: list[Message] = field(default_factory=list)
    outputs: list[Message] = field(default_factory=list)
    model: str = ""
    tools: Sequence[Any] = ()
    usage: Usage | None = None
    call_id: str = ""
    arguments: Any = None
    result: Any = None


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


def is_agent_work(spans: list[Span]) -> bool:
    return any(span.kind != "other" for span in spans)


def merge(spans: list[Span]) -> Transcript:
    if fault := next((span.fault for span in spans if span.fault), ""):
        raise BadRecord(fault)
    by_id = {span.id or str(place): span for place, span in enumerate(spans)}
    spans = sorted(by_id.values(), key=lambda span: (span.start.timestamp() if span.start else 0, span.id))
    models = [span for span in spans if span.kind == "model"]
    work = [span for span in spans if span.kind != "other"] or spans
    if not any(span.inputs or span.outputs for span in models) and not any(
        span.arguments is not None or span.result is not None for span in work if span.kind == "tool"
    ):
        raise BadRecord(
            f"Trace {spans[0].trace[:40]} has no messages, so content capture was off. Turn it on in the "
            "tracer, for example with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT."
        )
    # A framework and the client under it may each record the same model call.
    wrappers = {outer.id for span in models if span.outputs for outer in _ancestors(span, by_id, "tool")}
    history = _History()
    for span in spans:
        if span.kind != "model":
            history.ran(span)
        elif span.id not in wrappers:
            history.asked(span, delegated=any(outer.kind == "tool" for outer in _ancestors(span, by_id)))
    failed = bool(models and models[-1].error and not models[-1].outputs)
    return Transcript(
        source=work[0].source,
        messages=history.messages,
        name=work[0].trace,
        task=next((name for span in spans if (name := span.task)), "")
        or next((name for span in spans if (name := span.conversation)), ""),
        model=next((span.model for span in models if span.model), ""),
        tools=[tool for span in models for tool in span.tools],
        ending="infrastructure_error" if failed else None,
        error=models[-1].error if failed else "",
        started=spans[0].start,
    )


def _ancestors(span: Span, by_id: dict[str, Span], until: Kind | None = None) -> Iterator[Span]:
    # The limit also ends the walk if the parents form a cycle.
    for _ in range(100):
        if span.parent not in by_id or (span := by_id[span.parent]).kind == until:
            return
        yield span


class _History:
    """Collects an episode's messages. A message is new if a request holds more copies of it than we have so far."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._open: list[dict[str, Any]] = []
        self._ran: dict[str, str] = {}
        self._last: tuple[list[Message], list[Message]] | None = None

    def asked(self, span: Span, delegated: bool) -> None:
        counts: Counter[tuple[str, ...]] = Counter()

        def is_new(key: tuple[str, ...]) -> bool:
            counts[key] += 1
            return counts[key] > self._counts[key]

        for message in span.inputs:
            # A sub-agent's prompt comes from its caller's tool call, so it must not count as the user's words.
            if delegated and message["role"] in ("system", "user"):
                continue
            calls = [draft for draft in message.get("tool_calls") or () if is_new(_call_key(draft))]
            key = _key(message)
            content = message.get("content") if (fresh := key is not None and is_new(key)) else None
            if fresh or calls:
                self._add(message | {"content": content, "tool_calls": calls})
        if span.inputs and self._last == (span.inputs, span.outputs):
            return
        self._last = (span.inputs, span.outputs)
        seconds = max(0.0, (span.end - span.start).total_seconds()) if span.start and span.end else 0.0
        for place, message in enumerate(span.outputs):
            self._add(message if place else message | {"usage": span.usage, "seconds": seconds})

    def ran(self, span: Span) -> None:
        """Record a tool's result. A span of unknown kind counts as a tool only if an unanswered call has its name."""
        is_repeat = self._ran.get(span.parent) == span.name
        if span.kind == "tool":
            self._ran[span.id] = span.name
        named = [draft for draft in self._open if draft["function"]["name"] == span.name]
        if span.call_id:
            matches = [draft for draft in self._open if draft["id"] == span.call_id]
            matches = matches or [draft for draft in named if not draft["id"]]
            is_repeat = is_repeat or self._counts["call", span.call_id, span.name] > 0
        else:
            arguments = embedded(span.arguments)
            matches = [draft for draft in named if embedded(draft["function"]["arguments"]) == arguments]
            # Match by name only if there is one such call. A guess between parallel calls could swap their results.
            matches = matches or (named if len(named) == 1 and not is_repeat else [])
            is_repeat = is_repeat or bool(named)
        if not matches and span.kind == "tool" and not is_repeat:
            matches = [call(span.call_id, span.name, span.arguments)]
            self._add({"role": "assistant", "content": None, "tool_calls": matches})
        if matches and (span.result is not None or span.error):
            content = span.error if span.result is None else span.result
            self._add(result(matches[0]["id"], span.name, content, bool(span.error)))

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        calls = message.get("tool_calls") or ()
        self._open += calls
        self._counts.update(_call_key(draft) for draft in calls)
        if key := _key(message):
            self._counts[key] += 1
        if message["role"] == "tool":
            for draft in self._open:
                if (draft["id"] or "") == (message["tool_call_id"] or ""):
                    self._open.remove(draft)
                    break


def _key(message: Message) -> tuple[str, ...] | None:
    if message["role"] == "tool":
        return ("result", str(message["tool_call_id"] or ""))
    text = text_of(message.get("content")).strip()
    return (message["role"], text) if text else None


def _call_key(draft: dict[str, Any]) -> tuple[str, ...]:
    return ("call", str(draft["id"] or ""), str(draft["function"]["name"]))
