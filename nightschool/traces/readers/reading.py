"""Finds the trace files, recognises the format of each record, and reports the records that cannot be used."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from nightschool.errors import BadInput, RunFailed
from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import (
    atif,
    chat_log,
    genai,
    langfuse,
    native,
    openinference,
    otlp,
    tau2,
    tau_bench,
)
from nightschool.traces.readers.spans import Span, SpanPool, is_agent_work, merge
from nightschool.traces.readers.transcript import to_trace
from nightschool.traces.records import MAX_RECORD, TOO_LARGE, BadRecord, Record, Rejected, clipped, records
from nightschool.traces.trace import Trace

MAX_REJECTIONS = 10_000
"""After this many bad records in a row, we assume that the rest of the file is not traces and stop reading."""

_ROTATED = r"([._-]\d[\dTZ._:-]*)?(\.gz)?$"
_TRACE_FILE = re.compile(rf"(?i)\.(json|jsonl|ndjson){_ROTATED}")
LINE_FILE = re.compile(rf"(?i)\.(jsonl|ndjson){_ROTATED}")
_UNKNOWN = (
    "The format is not recognised. Give records with `messages`, or τ-bench, τ², ATIF, OpenTelemetry, "
    "OpenInference, Langfuse or Nightschool traces."
)
_EMPTY = "It holds no episode. Check that it is the right file."


def read(
    paths: Sequence[Path], conventions: Conventions, *, score_name: str | None = None
) -> Iterator[Trace | Rejected]:
    """Every episode in these files and folders. A missing path raises `BadInput` before any is read."""
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises when access is denied.
            raise BadInput(f"{path} does not exist or cannot be opened. Check the path.")
    return _read(paths, conventions, score_name)


def _read(paths: Sequence[Path], conventions: Conventions, score_name: str | None) -> Iterator[Trace | Rejected]:
    for path in dict.fromkeys(map(_entrance, paths)):
        in_folder, found = path.is_dir(), False
        for file in _files(path) if in_folder else [path]:
            items = _File(file, conventions, score_name).items()
            for item in _judge(items, str(file), in_folder):
                found = True
                yield item
        if not found:
            reason = "The folder holds no traces. They must be .json, .jsonl or .ndjson files, or their .gz."
            yield Rejected(file=str(path), line=None, reason=reason, whole_file=True)


def _entrance(path: Path) -> Path:
    """Return the file or folder to start from. Some formats spread their episodes over several files."""
    return (tau2.simulations_folder(path) or atif.first_part(path)) if path.is_file() else path


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            path = Path(parent, name)
            wanted = _TRACE_FILE.search(name) and not name.startswith(".") and path.is_file()
            if wanted and atif.first_part(path) == path:
                yield path


def _judge(items: Iterator[Trace | Rejected], file: str, in_folder: bool) -> Iterator[Trace | Rejected]:
    """Passes a file's items on, or one rejection of the whole file if none is a trace."""
    rejected: list[Rejected] = []
    usable = False
    for item in items:
        if isinstance(item, Trace):
            yield from rejected
            yield item
            rejected, usable = [], True
        elif len(rejected) < MAX_REJECTIONS:
            rejected.append(item)
        else:
            reason = f"After {MAX_REJECTIONS:,} bad records in a row, the rest was not read. Remove them."
            rejected.append(item.but(reason=reason))
            break
    if usable:
        yield from rejected
        return
    problem = next((item for item in rejected if item.reason != _UNKNOWN), None)
    # A folder often holds settings and results beside its traces, so valid JSON of another kind is skipped silently.
    if problem is None and in_folder:
        return
    problem = problem or next(iter(rejected), Rejected(file=file, line=None, reason=_EMPTY))
    where = f"No usable record. Line {problem.line}: " if problem.line else ""
    yield problem.but(line=None, reason=where + problem.reason, whole_file=True)


def _is_envelope(key: str, before: dict[str, Any]) -> bool:
    if key in ("simulations", "resourceSpans", "resource_spans", "batches"):
        return True
    # These keys may also be fields of a single episode. We recognise that by an id or another list before them.
    return key in ("data", "traces", "episodes", "spans") and not (
        "id" in before or any(isinstance(value, list) for value in before.values())
    )


def _list_of_messages(item: Record | Rejected) -> int | None:
    """Return a key that groups the bare messages of one list into an episode. A file of bare messages is one list."""
    if isinstance(item, Record) and chat_log.is_message(item.value):
        return id(item.header)
    return None


class _File:
    def __init__(self, path: Path, conventions: Conventions, score_name: str | None) -> None:
        self.path, self.conventions, self.score_name = path, conventions, score_name
        self.pool = SpanPool()

    def items(self) -> Iterator[Trace | Rejected]:
        try:
            with closing(self.pool):
                for messages, group in groupby(records(self.path, _is_envelope), _list_of_messages):
                    for item in group if messages is None else [self._episode_of(group)]:
                        if isinstance(item, Rejected):
                            yield item
                        else:
                            yield from self._attempt(partial(self._record, item), item.line, item.excerpt)
                for line, spans in self.pool.episodes():
                    yield from self._attempt(partial(self._spans, spans), line, "")
        except sqlite3.Error as error:
            raise RunFailed(f"Cannot sort the spans of {self.path}: {error}. Free space in TMPDIR.") from None

    def _episode_of(self, messages: Iterator[Any]) -> Record | Rejected:
        head: Record = next(messages)
        values, size = [head.value], head.size
        for message in messages:
            values.append(message.value)
            if (size := size + message.size) > MAX_RECORD:
                return Rejected(file=str(self.path), line=head.line, reason=TOO_LARGE, record=head.excerpt)
        return head._replace(value={"messages": values})

    def _attempt(self, convert: Callable[[], Trace | None], line: int, text: str) -> Iterator[Trace | Rejected]:
        try:
            trace = convert()
        except BadRecord as error:
            yield Rejected(file=str(self.path), line=line, reason=str(error), record=text)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, OSError) as error:
            # Other programs' records can be misshapen in more ways than the readers name.
            detail = clipped(str(error).partition("\n")[0], 80)
            reason = f"A field has the wrong type or is missing ({detail}). Correct or remove the record."
            yield Rejected(file=str(self.path), line=line, reason=reason, record=text)
        else:
            if trace:
                yield trace

    def _record(self, record: Record) -> Trace | None:
        """Convert a record to a trace. Return None for spans, which are pooled until the end of the file."""
        value = record.value
        if isinstance(value, list) and value and chat_log.is_message(value[0]):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise BadRecord(_UNKNOWN)
        if tau_bench.matches(value):
            transcript = tau_bench.read(value)
        elif tau2.matches(value):
            transcript = tau2.read(value, record.header, self.path)
        elif atif.matches(value):
            transcript = atif.read(value, self.path, self.score_name)
        elif chat_log.matches(value):
            transcript = chat_log.read(value, self.score_name)
        elif langfuse.matches(value):
            transcript = langfuse.read(value, self.score_name)
        elif native.matches(value):
            return native.read(value)
        elif record.is_envelope:
            return None
        else:
            for span in _spans_in(value):
                self.pool.add(span, record.line)
            return None
        return to_trace(transcript, self.conventions)

    def _spans(self, members: Iterator[Span]) -> Trace | None:
        spans = list(members)
        # A collector's file also holds the traces of web requests and queries.
        return to_trace(merge(spans), self.conventions) if is_agent_work(spans) else None


def _spans_in(record: dict[str, Any]) -> Iterator[Span]:
    if otlp.matches(record):
        for raw in otlp.spans_in(record):
            values = otlp.attributes(raw.get("attributes"))
            span = otlp.outline(raw, values)
            try:
                yield (
                    openinference.read(span, values) if openinference.matches(values) else genai.read(span, values, raw)
                )
            except BadRecord as error:
                # One record holds the spans of many traces, so only the trace of this span is rejected.
                yield replace(span, kind="model", fault=f"Span {span.id[:40]}: {error}")
    elif langfuse.is_observation(record):
        yield langfuse.observation(record)
    else:
        raise BadRecord(_UNKNOWN)
