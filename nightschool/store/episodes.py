"""Traces in the database. A trace's score is its column, because it can arrive after the body."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from nightschool.traces.parts import placed
from nightschool.traces.trace import LateScore, Trace, parse_trace, serialised

TEACHABLE = """coalesce(split, 'train') = 'train' AND task NOT IN (SELECT task FROM splits WHERE split <> 'train')"""


class Row(NamedTuple):
    id: str
    source: str
    task: str
    seed: int | None
    run: str | None
    split: str | None
    version: str | None
    model: str
    score: float | None
    feedback: str
    ending: str
    missing: bool
    started: datetime | None
    steps: int
    model_calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None
    opening: str
    body: str

    @classmethod
    def of(cls, trace: Trace, body: str) -> "Row":
        """`trace` must be as redacted as `body`, which is its JSON."""
        # A value that its column cannot hold would fail the whole batch. The body keeps it.
        used = trace.usage
        started = trace.started.astimezone(UTC).replace(tzinfo=None) if 1 < trace.started.year < 9999 else None
        calls, tokens_in, tokens_out = (
            count if 0 <= count < 2**31 else 0 for count in (used.calls, used.input_tokens, used.output_tokens)
        )
        seed = trace.seed if trace.seed is not None and abs(trace.seed) < 2**63 else None
        return cls(
            *(trace.id, trace.source, trace.task, seed, trace.run, trace.split, trace.version, trace.model),
            *(trace.score, trace.feedback, trace.ending, trace.missing, started, len(trace.steps)),
            *(calls, tokens_in, tokens_out, used.usd, trace.opening[:2000], body),
        )


class Totals(NamedTuple):
    traces: int
    failures: int
    passes: int
    unscored: int
    infrastructure: int
    environment: int


class Episodes:
    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._db = connection

    def add(self, rows: Sequence[Row]) -> set[str]:
        """The ids that were new. A duplicate changes nothing, unless it has grown or brings a missing score."""
        unique: dict[str, Row] = {}
        for row in rows:
            if row.id not in unique or _outgrows(row, unique[row.id].source, unique[row.id].body):
                unique[row.id] = row
        known = dict(self._rows(f"SELECT id, score FROM traces WHERE id IN {_LIST}", json.dumps(list(unique))))
        grown = self.grown([row for row in unique.values() if row.id in known])
        self._replace([unique[id] for id in grown])
        self._append([row for row in unique.values() if row.id not in known])
        scored = {row.id: row for row in reversed(rows) if row.score is not None}
        late = [row for id, row in scored.items() if known.get(id, unique[id].score) is None]
        self.fill_scores([(row.id, row.score, row.feedback) for row in late])
        self._settle_scores()
        return unique.keys() - known.keys()

    def add_parts(self, rows: Sequence[Row]) -> None:
        """Spooled traces with distinct ids. One from production whose id is taken may go on with that episode."""
        query = f"SELECT id FROM traces WHERE source = 'production' AND id IN {_LIST}"
        taken = {id for (id,) in self._rows(query, json.dumps([r.id for r in rows if r.source == "production"]))}
        for row in (row for row in rows if row.id in taken):
            query = f"SELECT id FROM traces WHERE source = 'production' AND ? IN (id, {_NAME}) ORDER BY seq"
            trace = placed(parse_trace(row.body), self.traces([id for (id,) in self._rows(query, row.id)]))
            self._replace([Row.of(trace, serialised(trace))])
        self.add([row for row in rows if row.id not in taken])

    def grown(self, rows: Sequence[Row]) -> set[str]:
        """The ids of those that are stored, but with less of the episode."""
        by_id = {row.id: row for row in rows}
        sizes = self._rows(f"SELECT id, steps, length(body) FROM traces WHERE id IN {_LIST}", json.dumps(list(by_id)))
        larger = [id for id, *size in sizes if [by_id[id].steps, len(by_id[id].body)] > size]
        stored = self._rows(f"SELECT id, source, body FROM traces WHERE id IN {_LIST}", json.dumps(larger))
        return {id for id, source, body in stored if _outgrows(by_id[id], source, body)}

    def unscored_production(self) -> dict[str, int]:
        """Each id with its count of steps."""
        return dict(
            self._rows("SELECT id, steps FROM traces WHERE source = 'production' AND score IS NULL AND NOT missing")
        )

    def is_named(self, episodes: Sequence[tuple[str | None, str | None]]) -> bool:
        """Whether any of these pairs is the source's id and the task of a stored episode."""
        query = f"SELECT {_NAME}, task FROM traces WHERE {_NAME} IN {_LIST}"
        return not set(episodes).isdisjoint(self._rows(query, json.dumps([name for name, _ in episodes])))

    def fill_scores(self, scores: Sequence[tuple[str, float | None, str]]) -> None:
        """Id, score and feedback, for exactly that episode if it has no score."""
        if scores:
            self._db.execute(
                f"""UPDATE traces SET score = (s.item ->> 1)::DOUBLE, feedback = s.item ->> 2 FROM {_LIST} s(item)
                    WHERE id = (s.item ->> 0) AND score IS NULL AND source <> 'rollout'""",
                [json.dumps([json.dumps(score) for score in scores])],
            )

    def add_scores(self, scores: Iterable[LateScore]) -> list[str]:
        """Each waits until its episode is here. Gives the episodes that were scored now."""
        with self._db.appender("late_scores", columns=list(LateScore.model_fields)) as appender:
            appender.append_rows([tuple(score.model_dump().values()) for score in scores])
        return self._settle_scores()

    def waiting_scores(self) -> int:
        return int(self._rows("SELECT count(*) FROM late_scores")[0][0])

    def count_with(self, spooled: Sequence[str]) -> int:
        """The stored traces, and those of the spool's files that are not stored yet."""
        query = f"SELECT count(*) FROM traces WHERE sha256(id) NOT IN {_LIST}"
        hashes = list({name.rpartition("-")[2] for name in spooled})
        return len(hashes) + int(self._rows(query, json.dumps(hashes))[0][0])

    def scored(self, ids: Iterable[str]) -> set[str]:
        """Those that are stored with a score."""
        query = f"SELECT id FROM traces WHERE id IN {_LIST} AND score IS NOT NULL"
        return {id for (id,) in self._rows(query, json.dumps(list(ids)))}

    def scores(self, ids: Sequence[str]) -> dict[str, float]:
        query = f"SELECT id, score FROM traces WHERE id IN {_LIST} AND NOT missing AND score IS NOT NULL"
        return dict(self._rows(query, json.dumps(list(ids))))

    def traces(self, ids: Sequence[str]) -> list[Trace]:
        """In the order of `ids`. Unknown ones are left out."""
        found: dict[str, Trace] = {}
        for start in range(0, len(ids), 2000):
            rows = self._rows(
                f"SELECT id, body, score, feedback FROM traces WHERE id IN {_LIST}",
                json.dumps(list(ids[start : start + 2000])),
            )
            found |= {id: parse_trace(body).but(score=score, feedback=text) for id, body, score, text in rows}
        return [found[id] for id in ids if id in found]

    def teachable(self, version: str, limit: int, run: str | None = None) -> list[str]:
        """The newest traces of a version, and imported ones, that belong to no held-out or test task.

        Scored ones come first. With `run`, the rollouts of other runs are left out.
        """
        rows = self._rows(
            f"""SELECT id FROM traces WHERE {TEACHABLE} AND NOT missing AND coalesce(version, $1) = $1
                AND ($3::TEXT IS NULL OR coalesce(run, $3) = $3)
                ORDER BY score IS NULL, run IS NULL, seq DESC LIMIT $2""",
            *(version, limit, run),
        )
        return sorted(id for (id,) in rows)

    def recorded(self, version: str, limit: int, fingerprint: str) -> list[str]:
        """For replay: a version's episodes outside the sealed test, the newest of every task first.

        Rollouts under another fingerprint are left out, since they show what another agent did.
        """
        query = """SELECT id FROM traces WHERE version = ? AND NOT missing AND split IS DISTINCT FROM 'test'
                   AND (run IS NULL OR run IN (SELECT id FROM runs WHERE (body ->> 'fingerprint') = ?))
                   ORDER BY row_number() OVER (PARTITION BY run IS NULL, task ORDER BY seq DESC), run IS NULL, seq DESC
                   LIMIT ?"""
        return [id for (id,) in self._rows(query, version, fingerprint, limit)]

    def heldout_uses(self, tasks: Sequence[str]) -> int:
        """How many candidates the typical one of these tasks has judged. A new model does not make it unseen."""
        query = f"""SELECT median(versions) FROM (SELECT count(DISTINCT version) AS versions FROM traces
                    WHERE source = 'rollout' AND task IN {_LIST} GROUP BY task)"""
        # Every version that ran was a candidate, except the first incumbent.
        return int(self._rows(query, json.dumps(list(tasks)))[0][0] or 1) - 1

    def sealed_openings(self) -> list[str]:
        return [text for (text,) in self._rows("SELECT DISTINCT opening FROM traces WHERE split <> 'train'")]

    def newest_taught_version(self) -> str | None:
        version: str | None = self._rows(f"SELECT arg_max(version, seq) FROM traces WHERE {TEACHABLE}")[0][0]
        return version

    def totals(self, version: str) -> Totals:
        """Over every trace that `teachable` samples from, and the lost ones."""
        query = f"""SELECT count(*), count(*) FILTER (NOT missing AND score < 1),
                count(*) FILTER (NOT missing AND score = 1), count(*) FILTER (NOT missing AND score IS NULL),
                count(*) FILTER (ending = 'infrastructure_error'), count(*) FILTER (ending = 'environment_error')
                FROM traces WHERE {TEACHABLE} AND coalesce(version, $1) = $1"""
        return Totals(*self._rows(query, version)[0])

    def trials(self, version: str) -> list[tuple[int, int]]:
        """For each named task among those traces, its scored episodes and its passes."""
        query = f"""SELECT count(*), count(*) FILTER (score = 1) FROM traces WHERE {TEACHABLE} AND task <> ''
                AND NOT missing AND score IS NOT NULL AND coalesce(version, $1) = $1 GROUP BY task"""
        return self._rows(query, version)

    def means(self) -> list[tuple[str, str, int, float]]:
        """Version, split or `production`, episodes and mean score."""
        return self._rows(
            """SELECT version, coalesce(split, 'production'), count(*), avg(score) FROM traces
               WHERE version IS NOT NULL AND NOT missing AND score IS NOT NULL GROUP BY ALL ORDER BY ALL"""
        )

    def lost(self) -> list[tuple[str, str, int]]:
        """Run, ending and count of the episodes that something other than the agent ended."""
        return self._rows("SELECT run, ending, count(*) FROM traces WHERE missing GROUP BY ALL ORDER BY ALL")

    def unsealed(self, ids: Sequence[str]) -> list[str]:
        """Those of `ids` that are stored, and belong to no task of the sealed test."""
        query = f"""SELECT id FROM traces WHERE id IN {_LIST} AND split IS DISTINCT FROM 'test'
                    AND task NOT IN (SELECT task FROM splits WHERE split = 'test')"""
        found = {id for (id,) in self._rows(query, json.dumps(list(ids)))}
        return [id for id in ids if id in found]

    def moved_pair(self, task: str, before: str, after: str, run: str, sign: int) -> list[str]:
        """Two versions' episodes of a held-out task that share a seed, and whose score moved most as `sign` says.

        Those of `run` are preferred, because a later one may have tested the same versions on another model.
        """
        rows = self._rows(
            """WITH own AS (SELECT id, seq, run, seed, version, score FROM traces
                            WHERE task = $1 AND split = 'heldout' AND source = 'rollout' AND NOT missing)
               SELECT a.id, b.id FROM own a JOIN own b USING (seed)
               WHERE a.version = $2 AND b.version = $3 AND $5 * (b.score - a.score) > 0
               ORDER BY b.run = $4 DESC, abs(b.score - a.score) DESC, b.seq LIMIT 1""",
            *(task, before, after, run, sign),
        )
        return list(rows[0]) if rows else []

    def _append(self, rows: Sequence[Row]) -> None:
        with self._db.appender("traces", columns=list(Row._fields)) as appender:
            appender.append_rows(list(rows))

    def _replace(self, rows: Sequence[Row]) -> None:
        """A row with no score keeps the stored one."""
        if rows:
            query = f"DELETE FROM traces WHERE id IN {_LIST} RETURNING id, score, feedback"
            old = self._rows(query, json.dumps([row.id for row in rows]))
            self._append(rows)
            self.fill_scores([(id, score, feedback) for id, score, feedback in old if score is not None])

    def _settle_scores(self) -> list[str]:
        if not self.waiting_scores():
            return []
        # A rollout's score is the gate's evidence, and nothing may overwrite it. Nor may today's score of a
        # task or a name overwrite those of its earlier episodes: it corrects a score only where it fits one.
        self._db.execute(
            f"""DELETE FROM late_scores WHERE seq NOT IN (
                SELECT max(seq) FROM late_scores GROUP BY episode, task, trial);
            CREATE OR REPLACE TEMP TABLE matches AS
            WITH open AS (SELECT id, {_NAME} AS name, task, seed, score FROM traces WHERE source <> 'rollout'),
            named AS (
                SELECT s.*, t.id, t.score IS NULL AS unscored FROM late_scores s JOIN open t ON t.id = s.episode
                UNION SELECT s.*, t.id, t.score IS NULL FROM late_scores s JOIN open t ON t.name = s.episode)
            SELECT *, unscored OR count(*) OVER (PARTITION BY seq) = 1 AS applies FROM (
            SELECT * FROM named UNION ALL
            SELECT s.*, t.id, t.score IS NULL
            FROM late_scores s JOIN open t ON t.task = coalesce(s.task, s.episode)
            WHERE s.seq NOT IN (SELECT seq FROM named) AND (s.trial IS NULL OR s.trial = t.seed)
              AND (s.episode IS NULL OR s.task IS NULL OR s.trial IS NOT NULL));
            UPDATE traces SET score = m.score, feedback = m.feedback
            FROM (SELECT id, arg_max(score, seq) AS score, arg_max(feedback, seq) AS feedback
                  FROM matches WHERE applies GROUP BY id) m WHERE traces.id = m.id;
            DELETE FROM late_scores WHERE seq IN (SELECT seq FROM matches)"""
        )
        return [id for (id,) in self._rows("SELECT DISTINCT id FROM matches WHERE applies")]

    def _rows(self, query: str, *values: Any) -> list[Any]:
        return self._db.execute(query, list(values)).fetchall()


def _outgrows(row: Row, source: str, body: str) -> bool:
    """A rollout is the gate's evidence, and never changes."""
    return "rollout" not in (row.source, source) and row.body != body and _events(row.body) > _events(body)


def _events(body: str) -> int:
    return sum(len(s.user) + bool(s.text or s.calls) + len(s.observations) for s in parse_trace(body).steps)


# An id without the digest that tells the episodes of one name apart.
_NAME = "regexp_replace(id, '~[0-9a-f]+$', '')"
# One JSON parameter, because binding a Python list costs a conversion for each item.
_LIST = """(SELECT unnest(from_json(?, '["VARCHAR"]')))"""
