"""Traces and scores coming into the database, in any order and any number of times."""

import json
from collections.abc import Iterable, Sequence

from nightschool.store.episodes import Episodes
from nightschool.store.rows import LIST, Queries, Row
from nightschool.traces.trace import LateScore, parse_trace, serialised

# An id without the digest that tells the episodes of one name apart.
NAME = "regexp_replace(id, '~[0-9a-f]+$', '')"


class Arrivals(Queries):
    def add(self, rows: Sequence[Row]) -> set[str]:
        """Stores rows and returns the new ids. A duplicate is ignored, unless it has grown or brings a first score."""
        unique: dict[str, Row] = {}
        for row in rows:
            if row.id not in unique or _outgrows(row, unique[row.id].source, unique[row.id].events):
                unique[row.id] = row
        known = dict(self._rows(f"SELECT id, score FROM traces WHERE id IN {LIST}", json.dumps(list(unique))))
        grown = self.grown([row for row in unique.values() if row.id in known])
        self._replace([unique[id] for id in grown])
        self._append([row for row in unique.values() if row.id not in known])
        scored = {row.id: row for row in reversed(rows) if row.score is not None}
        late = [row for id, row in scored.items() if known.get(id, unique[id].score) is None]
        self.fill_scores([(row.id, row.score, row.feedback) for row in late])
        self._settle_scores()
        return unique.keys() - known.keys()

    def add_parts(self, rows: Sequence[Row]) -> None:
        """Stores spooled traces with distinct ids. A production trace with a known id may continue that episode."""
        query = f"SELECT id FROM traces WHERE source = 'production' AND id IN {LIST}"
        taken = {id for (id,) in self._rows(query, json.dumps([r.id for r in rows if r.source == "production"]))}
        for row in (row for row in rows if row.id in taken):
            from nightschool.traces.parts import placed  # It brings the readers, which `status` must not wait for.

            query = f"SELECT id FROM traces WHERE source = 'production' AND ? IN (id, {NAME}) ORDER BY seq"
            trace = placed(
                parse_trace(row.body), Episodes(self._db).traces([id for (id,) in self._rows(query, row.id)])
            )
            self._replace([Row.of(trace, serialised(trace))])
        self.add([row for row in rows if row.id not in taken])

    def grown(self, rows: Sequence[Row]) -> set[str]:
        """Returns the ids of the rows that hold more of their episode than the stored copy does."""
        if not (by_id := {row.id: row for row in rows}):
            return set()
        stored = self._rows(f"SELECT id, source, events FROM traces WHERE id IN {LIST}", json.dumps(list(by_id)))
        return {id for id, source, events in stored if _outgrows(by_id[id], source, events)}

    def unscored_production(self) -> dict[str, int]:
        """Each id with its count of steps."""
        return dict(
            self._rows("SELECT id, steps FROM traces WHERE source = 'production' AND score IS NULL AND NOT missing")
        )

    def is_named(self, episodes: Sequence[tuple[str | None, str | None]]) -> bool:
        """Whether any of these pairs is the source's id and the task of a stored episode."""
        query = f"SELECT {NAME}, task FROM traces WHERE {NAME} IN {LIST}"
        return not set(episodes).isdisjoint(self._rows(query, json.dumps([name for name, _ in episodes])))

    def fill_scores(self, scores: Sequence[tuple[str, float | None, str]]) -> None:
        """Takes (id, score, feedback) triples, and scores each of those episodes that has no score yet."""
        if scores:
            self._db.execute(
                f"""UPDATE traces SET score = (s.item ->> 1)::DOUBLE, feedback = s.item ->> 2 FROM {LIST} s(item)
                    WHERE id = (s.item ->> 0) AND score IS NULL AND source <> 'rollout'""",
                [json.dumps([json.dumps(score) for score in scores])],
            )

    def add_scores(self, scores: Iterable[LateScore]) -> list[str]:
        """Keeps each score until its episode has arrived. Returns the episodes that were scored by this call."""
        with self._db.appender("late_scores", columns=list(LateScore.model_fields)) as appender:
            appender.append_rows([tuple(score.model_dump().values()) for score in scores])
        return self._settle_scores()

    def waiting_scores(self) -> int:
        return int(self._rows("SELECT count(*) FROM late_scores")[0][0])

    def _append(self, rows: Sequence[Row]) -> None:
        with self._db.appender("traces", columns=list(Row._fields)) as appender:
            appender.append_rows(list(rows))

    def _replace(self, rows: Sequence[Row]) -> None:
        """A row with no score keeps the stored one."""
        if rows:
            query = f"DELETE FROM traces WHERE id IN {LIST} RETURNING id, score, feedback"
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
            WITH open AS (SELECT id, {NAME} AS name, task, seed, score FROM traces WHERE source <> 'rollout'),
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


def _outgrows(row: Row, source: str, events: int) -> bool:
    """A rollout is the gate's evidence, and never changes."""
    return "rollout" not in (row.source, source) and row.events > events
