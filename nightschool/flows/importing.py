"""Importing production traces and their scores."""

from collections.abc import Callable, Iterator, Sequence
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
from nightschool.traces.scores import read_scores
from nightschool.traces.trace import LateScore, Trace, parse_trace, serialised
from nightschool.workspace import Workspace

BATCH_EPISODES = 2000
BATCH_CHARACTERS = 40_000_000


@dataclass
class Imported:
    episodes: int = 0
    duplicates: int = 0
    tool_calls: int = 0
    scored: int = 0
    """The new episodes that have a score, or with only a score file, the episodes that it matched."""
    waiting_scores: int = 0
    rejections: list[Rejected] = field(default_factory=list)


def import_traces(
    workspace: Workspace,
    paths: Sequence[Path],
    scores: Path | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Imported:
    result, new = Imported(), list[str]()
    late = _late_scores(workspace, scores, result) if scores else []
    drain(workspace)
    rows = _rows(workspace, paths, result)
    while batch := _batch(rows):
        with transaction(workspace) as store:
            added = store.episodes.add([row for row, _ in batch])
        result.tool_calls += sum({row.id: calls for row, calls in batch if row.id in added}.values())
        result.duplicates += len(batch) - len(added)
        new += added
        progress(len(new) + result.duplicates)
        let_others_in()
    with transaction(workspace) as store:
        matched = store.episodes.add_scores(late)
        result.episodes, result.scored = len(new), store.episodes.count_scored(list({*new, *matched}))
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
        stamps = {str(p): f"{p.stat().st_size} {p.stat().st_mtime_ns}" for p in folder.rglob("*") if p.is_file()}
        with transaction(workspace) as store:
            known = store.ledger.collected()
        changed = {Path(path).parent for path, stamp in stamps.items() if known.get(path) != stamp}
        # By folder, because some formats spread an episode over neighbouring files.
        tops = sorted(home for home in changed if changed.isdisjoint(home.parents))
        result = import_traces(workspace, tops)
        bad = [rejected for rejected in result.rejections if not Path(rejected.file).is_dir()]
        if result.episodes or bad:
            notes.append(
                f"Imported {result.episodes} episodes from {name}"
                + (f", and set {len(bad)} records aside." if bad else ".")
            )
        with transaction(workspace) as store:
            store.ledger.mark_collected(stamps)
    return notes


def _batch(rows: Iterator[tuple[Row, int]]) -> list[tuple[Row, int]]:
    batch, size = [], 0
    for row in islice(rows, BATCH_EPISODES):
        batch.append(row)
        if (size := size + len(row[0].body)) > BATCH_CHARACTERS:
            break
    return batch


def _rows(workspace: Workspace, paths: Sequence[Path], result: Imported) -> Iterator[tuple[Row, int]]:
    """Each redacted episode, with its count of tool calls."""
    config = workspace.config
    scorer = config.traces.scorer and load_function(config.traces.scorer, workspace.root, "traces.scorer")
    for trace in read(paths, config.tools, score_name=config.traces.score_name) if paths else ():
        if isinstance(trace, Rejected):
            result.rejections.append(trace)
            continue
        if scorer and trace.score is None:
            trace = _scored(trace, scorer, result)
        body = workspace.redactor.json(plain := serialised(trace))
        yield (
            Row.of(trace if body is plain else parse_trace(body), body),
            sum(len(s.calls) for s in trace.steps),
        )


def _scored(trace: Trace, scorer: Callable[..., object], result: Imported) -> Trace:
    """A scorer's crash is not a low score: the episode is stored without one."""
    try:
        value = scorer(trace.model_dump(mode="json"))
        if value is None:
            return trace
        score = value if isinstance(value, Score) else Score(float(value))  # type: ignore[arg-type]
    except Exception as error:
        reason = f"Episode {trace.id} has no score, because the scorer failed: {' '.join(repr(error).split())[:200]}"
        result.rejections.append(Rejected(file="the scorer", line=None, reason=reason))
        return trace
    return trace.but(score=score.value, feedback=score.feedback)


def _late_scores(workspace: Workspace, path: Path, result: Imported) -> list[LateScore]:
    rows = list(read_scores(path))
    bad = [row for row in rows if isinstance(row, Rejected)]
    result.rejections += [bad[0].but(whole_file=True), *bad[1:]] if bad and len(bad) == len(rows) else bad
    return [
        LateScore(**row.model_dump(exclude={"line", "feedback"}), feedback=workspace.redactor.text(row.feedback))
        for row in rows
        if not isinstance(row, Rejected)
    ]
