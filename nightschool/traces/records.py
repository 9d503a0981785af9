"""Reads the records of a JSON or JSON Lines file one at a time, each with its line number.

The standard decoder parses a sliding window of the text. A streaming parser such as ijson would not do: it gives no
line numbers and stops at the first syntax error, and one bad record must not lose the rest of its file.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from nightschool.frozen import Frozen
from nightschool.traces.source import CHUNK, Unreadable, chunks

MAX_RECORD = 32_000_000
"""The size limit of one record, in characters."""
MAX_EPISODE = 4 * MAX_RECORD
"""The limit of an episode that is spread over records, which often repeat its history."""
MAX_DEPTH = 100
SHOWN_EXCERPT = 200
EXCERPT = 4000
"""We keep far more of a record than we show, because redaction cannot recognise a secret that was cut short."""

TOO_LARGE = f"The record is over the limit of {MAX_RECORD:,} characters. Shorten or split it."
_TOO_DEEP = f"The record is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
_LOOKAHEAD = 16
"""A number, literal or escape that ends this near the window's edge may have been cut by it."""

_DECODER = json.JSONDecoder()
_VISIBLE = re.compile(r"[^\s\ufeff\x1a\x1e]")
_ODD_ESCAPE = re.compile(r"\\u(?:[dD][89a-fA-F]|0000)")
_ESCAPES = re.compile(r"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2}|\\u0000)")

Envelope = Callable[[str, dict[str, Any]], bool]
"""Given a key and the members before it, says whether the list under that key holds the file's records."""


class Rejected(Frozen):
    """A record that could not be used, and the reason why."""

    file: str
    line: int | None
    reason: str
    record: str = ""
    """The beginning of the record's text. It has not been redacted yet."""
    whole_file: bool = False
    """True when nothing in the file was usable."""

    def __str__(self) -> str:
        return f"{self.file}{'' if self.line is None else f', line {self.line}'}: {self.reason}"


class BadRecord(ValueError):
    """One record cannot be used. The message names the cause and the fix."""


class Record(NamedTuple):
    line: int
    value: Any
    excerpt: str
    size: int
    header: dict[str, Any] | None
    """The other members of the object that holds the record's list. It is None for a record outside a list."""
    is_envelope: bool = False
    """True for the remainder of an object whose list has already been yielded as records."""
    group: int = 0
    """The records of one list have the same number."""


def clipped(text: str, size: int) -> str:
    """Shorten a text for a message. It cuts between words, because half of an API key would escape redaction."""
    return text if len(text) <= size else re.sub(r"\S*\Z", "…", text[: size + 1], count=1)


def records(path: Path, envelope: Envelope | None = None) -> Iterator[Record | Rejected]:
    """Yield each top-level value, each item of a top-level list, and each item of a list that `envelope` accepts."""
    return records_in(chunks(path), str(path), envelope)


def records_in(text: Iterable[str], file: str, envelope: Envelope | None, line: int = 1) -> Iterator[Record | Rejected]:
    scanner = _Scanner(iter(text), file, envelope, line)
    try:
        yield from scanner.documents()
    except Unreadable as error:
        yield Rejected(file=file, line=scanner.line if scanner.text else None, reason=str(error))


def records_in_lines(text: str, file: str, envelope: Envelope, line: int) -> Iterator[Record | Rejected]:
    """As `records_in`, but twice as fast for as long as each line is one ordinary object."""
    start = 0
    while (end := text.find("\n", start)) > 0 and (value := _ordinary(own := text[start:end], envelope)):
        yield Record(line, value, own[:EXCERPT], len(own), None)
        start, line = end + 1, line + 1
    yield from records_in([text[start:]], file, envelope, line)


def _ordinary(line: str, envelope: Envelope) -> dict[str, Any] | None:
    try:
        value = from_json(line) if line.startswith("{") and "\\u0000" not in line else None
    except (ValueError, TypeError):
        return None
    if value is None or any(envelope(key, {}) for key in value) or len(line) > MAX_RECORD or is_too_deep(value):
        return None
    return dict(value)


def document(path: Path) -> dict[str, Any]:
    """Read the JSON object in a side file that belongs to a record, such as its `reward.json`."""
    first = next(records(path), None)
    if isinstance(first, Record) and isinstance(first.value, dict):
        return first.value
    reason = first.reason if isinstance(first, Rejected) else "It must hold a JSON object."
    raise BadRecord(f"{path.name} belongs to this record and is not usable. {reason}")


def embedded(value: Any) -> Any:
    """Parse a string that holds a JSON object or list, even one encoded twice. Other values are returned unchanged."""
    if type(value) is not str:
        return value
    text = value
    for _ in range(2):
        if not isinstance(text, str) or not text.lstrip().startswith(("{", "[", '"')):
            break
        try:
            parsed = json.loads(_storable(text))
        except RecursionError:
            raise BadRecord(_TOO_DEEP) from None
        except ValueError:
            break
        if not isinstance(parsed, str):
            _check_depth(parsed, text)
            return parsed
        text = parsed
    return value


def _storable(text: str) -> str:
    """Replace escaped NULs and lone surrogates in JSON text, because UTF-8, pydantic or CEL would fail on them."""
    if not _ODD_ESCAPE.search(text):
        return text
    return _ESCAPES.sub(lambda match: "\ufffd" if match[1] else match[0], text)


def _check_depth(value: Any, text: str) -> None:
    if len(text) > 2 * MAX_DEPTH and isinstance(value, dict | list) and is_too_deep(value):
        raise BadRecord(_TOO_DEEP)


def is_too_deep(value: dict[str, Any] | list[Any]) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


class _NothingLeft(Exception):
    """The file ended inside a record that has already been reported."""


class _Scanner:
    """`text` is the window and `at` is the cursor in it. The current record begins at `start`, on line `line`."""

    def __init__(self, source: Iterator[str], file: str, envelope: Envelope | None, line: int) -> None:
        self.source, self.file, self.envelope = source, file, envelope
        self.text, self.at, self.start, self.line = "", 0, 0, line
        self.lists = 0
        self.damage: Unreadable | None = None

    def documents(self) -> Iterator[Record | Rejected]:
        while first := self._peek(forget=True):
            indent = self._begin() or 0
            try:
                if first in "#/`":
                    # Skip a comment, or the Markdown fence around pasted JSON.
                    self._skip_to(r"\n")
                elif first == "[":
                    yield from self._items({})
                elif first == "{" and self.envelope:
                    yield from self._members(self.envelope)
                else:
                    yield self._record(self._value(), None)
                if self._peek(forget=True) == ",":
                    self.at += 1
            except _NothingLeft:
                break
            except BadRecord as error:
                yield self._rejected(error)
                self._skip_to(rf"\n[ \t]{{0,{indent}}}[^\s}}\]]")
        if self.damage:
            raise self.damage

    def _members(self, envelope: Envelope) -> Iterator[Record | Rejected]:
        members: dict[str, Any] = {}
        line, streamed = self.line, False
        self.at += 1
        while self._peek() != "}":
            self._expect('"')
            key = self._value()
            self._expect(":")
            self.at += 1
            if self._peek() == "[" and envelope(key, members):
                streamed = True
                yield from self._items(members)
            else:
                members[key] = self._value()
            if self._expect(",}") == ",":
                self.at += 1
        self.at += 1
        record = self._record(members, None)
        yield record._replace(line=line, is_envelope=True) if streamed else record

    def _items(self, header: dict[str, Any]) -> Iterator[Record | Rejected]:
        self.at += 1
        self.lists += 1
        while self._peek(forget=True) != "]":
            indent = self._begin()
            try:
                value = self._value()
            except BadRecord as error:
                # After a syntax error, only the indentation can show where the next item begins.
                if indent is None:
                    raise BadRecord(f"{error} The rest of its list was not read.") from None
                yield self._rejected(error)
                if not self._skip_to(rf"\n[ \t]{{0,{indent}}}[{{\]]"):
                    raise _NothingLeft from None
                continue
            try:
                yield self._record(value, header)
            except BadRecord as error:
                yield self._rejected(error)
            if self._peek(forget=True) == ",":
                self.at += 1
        self.at += 1

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self.text) - _LOOKAHEAD
                if cut and self._grow():
                    continue
                raise self._syntax(error.msg.removesuffix(" at"), error.pos) from None
            except RecursionError:
                raise BadRecord(_TOO_DEEP) from None
            except ValueError:
                raise BadRecord("A number has thousands of digits. Write it as a string.") from None
            if end > len(self.text) - _LOOKAHEAD and type(value) in (int, float) and self._grow():
                continue
            if _ODD_ESCAPE.search(self.text, self.at, end):
                value = json.loads(_storable(self.text[self.at : end]))
            self.at = end
            return value

    def _record(self, value: Any, header: dict[str, Any] | None) -> Record:
        text = self.text[self.start : self.at]
        if len(text) > MAX_RECORD:
            raise BadRecord(TOO_LARGE)
        _check_depth(value, text)
        return Record(self.line, value, text[:EXCERPT], len(text), header, group=0 if header is None else self.lists)

    def _rejected(self, error: BadRecord) -> Rejected:
        excerpt = self.text[self.start : self.start + EXCERPT]
        if not re.match(r"[{\[]\s*\n", excerpt):
            excerpt = excerpt.partition("\n")[0]
        return Rejected(file=self.file, line=self.line, reason=str(error), record=excerpt)

    def _syntax(self, problem: str, position: int) -> BadRecord:
        if problem.startswith("Unterminated") or not _VISIBLE.search(self.text, position):
            if damage := self.damage:
                raise damage
            return BadRecord("The JSON is cut short. Export the file again, or remove this record.")
        line = self.line + self.text.count("\n", self.start, position)
        return BadRecord(f"Not valid JSON ({problem.lower()} on line {line}). Correct or remove the record.")

    def _expect(self, characters: str) -> str:
        found = self._peek()
        if not found or found not in characters:
            raise self._syntax(f"expecting {' or '.join(map(repr, characters))}", self.at)
        return found

    def _peek(self, forget: bool = False) -> str:
        """Move to the next visible character and return it. With `forget`, the text before it may be dropped."""
        while not (match := _VISIBLE.search(self.text, self.at)):
            self.at = len(self.text)
            if forget:
                self._begin()
            if not self._grow():
                return ""
        self.at = match.start()
        return match[0]

    def _begin(self) -> int | None:
        """Starts a record at the cursor. Returns its indent, or None if it is not first on its line."""
        self.line += self.text.count("\n", self.start, self.at)
        self.start = self.at
        _, newline, before = self.text[max(0, self.at - 80) : self.at].rpartition("\n")
        return len(before) if newline and not before.strip() else None

    def _skip_to(self, pattern: str) -> bool:
        """Moves from the start of a bad record to the next line that matches."""
        self.at = self.start
        while not (match := re.compile(pattern).search(self.text, self.at)):
            self.at = max(self.start, len(self.text) - 100)
            self._begin()
            if not self._grow():
                self.at = len(self.text)
                return False
        self.at = match.start()
        return True

    def _grow(self) -> bool:
        """Slides the window to the current record and doubles it, so that parsing again stays linear."""
        size = len(self.text) - self.start
        if size > MAX_RECORD:
            raise BadRecord(TOO_LARGE)
        pieces, wanted = [], max(CHUNK, min(size, MAX_RECORD - size))
        try:
            for piece in self.source:
                pieces.append(piece)
                wanted -= len(piece)
                if wanted <= 0:
                    break
        except Unreadable as error:
            self.damage = error
        if not any(pieces):
            return False
        dropped = max(0, self.start - 80)
        self.text = "".join([self.text[dropped:], *pieces])
        self.at -= dropped
        self.start -= dropped
        return True
