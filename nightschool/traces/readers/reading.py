"""Reads every episode under some paths, and reports the records and files that cannot be used."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from nightschool.errors import BadInput
from nightschool.traces.conventions import Conventions
from nightschool.traces.readers.finding import NO_FILES, entrance, files
from nightschool.traces.readers.parsing import Done, Parser
from nightschool.traces.readers.pieces import Piece, pieces
from nightschool.traces.readers.recognising import UNKNOWN, Recogniser
from nightschool.traces.records import Rejected
from nightschool.traces.trace import LateScore, Trace

MAX_REJECTIONS = 10_000
"""After this many bad records in a row, we assume that the rest of the file is not traces and stop reading."""

_EMPTY = "It holds no episode. Check that it is the right file."

Spread = Callable[[Callable[[Piece], list[Any]], Iterator[Piece]], Iterator[list[Any]]]
"""Works as `map` does, and may use other processes."""


def read(
    paths: Sequence[Path], conventions: Conventions, *, score_name: str | None = None
) -> Iterator[Trace | Rejected]:
    """Every episode in these files and folders. A missing path raises `BadInput` before any is read."""
    parser: Parser[Trace] = Parser(Recogniser(conventions, score_name), lambda episode, _: episode.trace)
    return (item for item in read_with(parser, paths, map) if not isinstance(item, LateScore))


def read_with(parser: Parser[Done], paths: Sequence[Path], spread: Spread) -> Iterator[Done | LateScore | Rejected]:
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises when access is denied.
            raise BadInput(f"{path} does not exist or cannot be opened. Check the path.")
    return _read(parser, list(dict.fromkeys(map(entrance, paths))), spread)


def _read(parser: Parser[Done], paths: list[Path], spread: Spread) -> Iterator[Done | LateScore | Rejected]:
    origins: deque[tuple[Path, Path]] = deque()
    finished: set[tuple[Path, Path]] = set()

    def all_pieces() -> Iterator[Piece]:
        for path in paths:
            for file in files(path) if path.is_dir() else [path]:
                for piece in pieces(file):
                    if (path, file) in finished:  # It had too many bad records.
                        break
                    origins.append((path, file))
                    yield piece

    fruitful = set()
    for (path, file), parsed in groupby(spread(parser.parse, all_pieces()), lambda _: origins.popleft()):
        items = parser.joined((item for some in parsed for item in some), file)
        for item in _judge(items, str(file), in_folder=path != file):
            fruitful.add(path)
            yield item
        finished.add((path, file))
    for path in paths:
        if path not in fruitful:
            yield Rejected(file=str(path), line=None, reason=NO_FILES, whole_file=True)


def _judge(items: Iterable[Done | Rejected], file: str, in_folder: bool) -> Iterator[Done | Rejected]:
    """Passes a file's items on, or one rejection of the whole file if none is usable."""
    rejected: list[Rejected] = []
    usable = False
    for item in items:
        if not isinstance(item, Rejected):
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
    problem = next((item for item in rejected if item.reason != UNKNOWN), None)
    # A folder often holds settings and results beside its traces, so valid JSON of another kind is skipped silently.
    if problem is None and in_folder:
        return
    problem = problem or next(iter(rejected), Rejected(file=file, line=None, reason=_EMPTY))
    where = f"No usable record. Line {problem.line}: " if problem.line else ""
    yield problem.but(line=None, reason=where + problem.reason, whole_file=True)
