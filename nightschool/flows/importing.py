"""Importing production traces and their scores."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from nightschool.contract import Score
from nightschool.envs.loading import load_function
from nightschool.store.database import let_others_in, transaction
from nightschool.store.episodes import Row
from nightschool.store.intake import drain, set_aside
from nightschool.traces.readers import read
from nightschool.traces.records import Rejected
from nightschool.traces.scores import ScoreRow, read_scores
from nightschool.traces.trace import LateScore, Trace, parse_trace, serialised
from nightschool.workspace import Workspace

BATCH_EPISODES = 2000
BATCH_CHARACTERS = 40_000_000
SCORER_BATCH = 200

_LINE_FILES = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz")


@dataclass
class Imported:
    episodes: int = 0
    duplicates: int = 0
    tool_calls: int = 0
    scored: int = 0
    """The new episodes that have a score, and the stored ones that were given one."""
    waiting_scores: int = 0
    rejections: list[Rejected] = field(default_factory=list)


def import_traces(
    workspace: Workspace,
    paths: Sequence[Path],
    scores: Path | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Imported:
    result, touched = Imported(), set[str]()
    late = _late_scores(workspace, scores, result) if scores else []
    drain(workspace)
    rows = _rows(workspace, paths, result)
    while batch := _batch(rows):
        with transaction(workspace) as store:
            bring_scores = {row.id for row, _ in batch if row.score is not None}
            touched |= bring_scores - store.episodes.scored(bring_scores)
            added = store.episodes.add([row for row, _ in batch])
        result.tool_calls += sum({row.id: calls for row, calls in batch if row.id in added}.values())
        result.duplicates += len(batch) - len(added)
        result.episodes += len(added)
        touched |= added
        progress(result.episodes + result.duplicates)
        let_others_in()
    with transaction(workspace) as store:
        touched.update(store.episodes.add_scores(late))
        result.scored = len(store.episodes.scored(touched))
        result.waiting_scores = store.episodes.waiting_scores()
    set_aside(workspace, result.rejections)
    return result


def collect_folders(workspace: Workspace) -> list[str]:
    """Imports each configured folder in which something changed. Gives what the user should hear of it."""
    notes = []
    for name in workspace.config.traces.folders:
        folder = workspace.root / Path(name).expanduser()
        if not folder.is_dir():
            notes.append(f"traces.folders names {folder}, which is not a folder.")
            continue
        with transaction(workspace) as store:
            known = store.ledger.collected()
        stamps = {path: stamp for path, stamp in _stamps(folder) if known.get(_key(path)) != stamp}
        if not stamps:
            continue
        changed = {_unit(path, folder) for path in stamps}
        result = import_traces(workspace, sorted(p for p in changed if p.exists() and changed.isdisjoint(p.parents)))
        bad = [rejected for rejected in result.rejections if not Path(rejected.file).is_dir()]
        if result.episodes or bad:
            notes.append(
                f"Imported {result.episodes} episodes from {name}"
                + (f", and set {len(bad)} records aside." if bad else ".")
            )
        with transaction(workspace) as store:
            store.ledger.mark_collected({_key(path): stamp for path, stamp in stamps.items()})
    return notes


def _stamps(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each file that is not hidden or empty, with its size and time."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            with suppress(OSError):  # A log was rotated just now, or a link is broken.
                if (found := path.stat()).st_size:
                    yield path, f"{found.st_size} {found.st_mtime_ns}"


def _key(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _unit(changed: Path, folder: Path) -> Path:
    """What must be read again. Only a file of lines stands alone: other formats spread an episode over a folder."""
    if changed.name.lower().endswith(_LINE_FILES):
        return changed
    home = changed.parent
    return home.parent if home.name == "verifier" and home != folder else home


def _batch(rows: Iterator[tuple[Row, int]]) -> list[tuple[Row, int]]:
    batch, size = [], 0
    for row in islice(rows, BATCH_EPISODES):
        batch.append(row)
        if (size := size + len(row[0].body)) > BATCH_CHARACTERS:
            break
    return batch


def _rows(workspace: Workspace, paths: Sequence[Path], result: Imported) -> Iterator[tuple[Row, int]]:
    """Each redacted episode, with its count of tool calls."""
    traces = _usable(workspace, paths, result)
    if paths and (name := workspace.config.traces.scorer):
        traces = _with_scores(workspace, traces, load_function(name, workspace.root, "traces.scorer"), result)
    for trace in traces:
        body = workspace.redactor.json(plain := serialised(trace))
        yield (
            Row.of(trace if body is plain else parse_trace(body), body),
            sum(len(s.calls) for s in trace.steps),
        )


def _usable(workspace: Workspace, paths: Sequence[Path], result: Imported) -> Iterator[Trace]:
    for item in read(paths, workspace.config.tools, score_name=workspace.config.traces.score_name):
        if isinstance(item, Rejected):
            result.rejections.append(item)
        else:
            yield item


def _with_scores(
    workspace: Workspace, traces: Iterator[Trace], scorer: Callable[..., object], result: Imported
) -> Iterator[Trace]:
    """A scorer may be a paid judge, so it is not asked about an episode that is stored with a score."""
    while some := list(islice(traces, SCORER_BATCH)):
        with transaction(workspace) as store:
            known = store.episodes.scored(trace.id for trace in some)
        for trace in some:
            needed = trace.score is None and not trace.missing and trace.id not in known
            yield _scored(trace, scorer, result) if needed else trace


def _scored(trace: Trace, scorer: Callable[..., object], result: Imported) -> Trace:
    """A scorer's crash is not a low score: the episode is stored without one."""
    try:
        value = scorer(trace.model_dump(mode="json"))
        if value is None:
            return trace
        score = value if isinstance(value, Score) else Score(float(value))  # type: ignore[arg-type]
    except (Exception, SystemExit) as error:
        reason = f"Episode {trace.id} has no score, because the scorer failed: {' '.join(repr(error).split())[:200]}"
        result.rejections.append(Rejected(file="the scorer", line=None, reason=reason))
        return trace
    return trace.but(score=score.value, feedback=score.feedback)


def _unambiguous(rows: list[ScoreRow | Rejected], path: Path) -> list[ScoreRow | Rejected]:
    """Rows that give one name two scores are of different runs, and nothing says which is which."""
    scores: dict[tuple[object, ...], set[float]] = {}
    for row in rows:
        if isinstance(row, ScoreRow):
            scores.setdefault((row.episode, row.task, row.trial), set()).add(row.score)

    def checked(row: ScoreRow | Rejected) -> ScoreRow | Rejected:
        if isinstance(row, Rejected) or len(scores[row.episode, row.task, row.trial]) == 1:
            return row
        reason = f"Another row gives {row.episode or row.task!r} another score. Tell them apart by trial or episode_id."
        return Rejected(file=str(path), line=row.line, reason=reason)

    return list(map(checked, rows))


def _late_scores(workspace: Workspace, path: Path, result: Imported) -> list[LateScore]:
    rows = _unambiguous(list(read_scores(path)), path)
    bad = [row for row in rows if isinstance(row, Rejected)]
    result.rejections += [bad[0].but(whole_file=True), *bad[1:]] if bad and len(bad) == len(rows) else bad
    return [
        LateScore(**row.model_dump(exclude={"line", "feedback"}), feedback=workspace.redactor.text(row.feedback))
        for row in rows
        if not isinstance(row, Rejected)
    ]
