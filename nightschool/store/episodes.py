"""Reading traces. The score comes from its own column, because it can arrive after the trace's body."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nightschool.store.rows import LIST, Queries
from nightschool.traces.trace import Trace, parse_trace

TEACHABLE = """coalesce(split, 'train') = 'train' AND task NOT IN (SELECT task FROM splits WHERE split <> 'train')"""
# What a diagnosis counts. It takes a version, and the sealed tasks whose split no run has stored yet.
DIAGNOSED = f"{TEACHABLE} AND (version IS NULL OR version = ?) AND task NOT IN {LIST}"


class Totals(NamedTuple):
    traces: int
    failures: int
    unscored: int
    infrastructure: int
    environment: int


class ToolErrors(NamedTuple):
    tool: str
    message: str
    quoted: list[str]
    """The call's arguments that the message repeats."""
    times: int


class Episodes(Queries):
    def count_with(self, spooled: Sequence[str]) -> int:
        """The stored traces, and those of the spool's files that are not stored yet."""
        if not spooled:
            return int(self._rows("SELECT count(*) FROM traces")[0][0])
        query = f"SELECT count(*) FROM traces WHERE sha256(id) NOT IN {LIST}"
        hashes = list({name.rpartition("-")[2] for name in spooled})
        return len(hashes) + int(self._rows(query, json.dumps(hashes))[0][0])

    def scored(self, ids: Iterable[str]) -> set[str]:
        """Returns the ids that are stored with a score."""
        query = f"SELECT id FROM traces WHERE id IN {LIST} AND score IS NOT NULL"
        return {id for (id,) in self._rows(query, json.dumps(list(ids)))}

    def scores(self, ids: Sequence[str]) -> dict[str, float]:
        query = f"SELECT id, score FROM traces WHERE id IN {LIST} AND NOT missing AND score IS NOT NULL"
        return dict(self._rows(query, json.dumps(list(ids))))

    def traces(self, ids: Sequence[str]) -> list[Trace]:
        """Returns the traces in the order of `ids`, and leaves unknown ids out."""
        found: dict[str, Trace] = {}
        for start in range(0, len(ids), 2000):
            rows = self._rows(
                f"SELECT id, body, score, feedback FROM traces WHERE id IN {LIST}",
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

    def newest(self, limit: int) -> list[str]:
        """The episodes that ran on any version of the memory, outside the sealed test."""
        query = """SELECT id FROM traces WHERE version IS NOT NULL AND NOT missing AND split IS DISTINCT FROM 'test'
                   ORDER BY seq DESC LIMIT ?"""
        return [id for (id,) in self._rows(query, limit)]

    def heldout_uses(self, tasks: Sequence[str]) -> int:
        """How many candidates the typical one of these tasks has judged. A new model does not make it unseen."""
        query = f"""SELECT median(versions) FROM (SELECT count(DISTINCT version) AS versions FROM traces
                    WHERE source = 'rollout' AND task IN {LIST} GROUP BY task)"""
        # Every version that ran was a candidate, except the first incumbent.
        return int(self._rows(query, json.dumps(list(tasks)))[0][0] or 1) - 1

    def sealed_openings(self) -> list[str]:
        return [text for (text,) in self._rows("SELECT DISTINCT opening FROM traces WHERE split <> 'train'")]

    def newest_taught_version(self) -> str | None:
        version: str | None = self._rows(f"SELECT arg_max(version, seq) FROM traces WHERE {TEACHABLE}")[0][0]
        return version

    def totals(self, version: str, sealed: Sequence[str] = ()) -> Totals:
        """Counts all the traces that `teachable` samples from, and also the lost episodes."""
        query = f"""SELECT count(*), count(*) FILTER (NOT missing AND score < 1),
                count(*) FILTER (NOT missing AND score IS NULL), count(*) FILTER (ending = 'infrastructure_error'),
                count(*) FILTER (ending = 'environment_error') FROM traces WHERE {DIAGNOSED}"""
        return Totals(*self._rows(query, version, json.dumps(sealed))[0])

    def trials(self, version: str, sealed: Sequence[str]) -> list[tuple[int, int]]:
        """Returns the numbers of scored and of passing episodes for each task that `totals` counts."""
        query = f"""SELECT count(*), count(*) FILTER (score = 1) FROM traces
                WHERE {DIAGNOSED} AND task <> '' AND NOT missing AND score IS NOT NULL GROUP BY task"""
        return self._rows(query, version, json.dumps(sealed))

    def tool_errors(
        self, version: str, sealed: Sequence[str], prompts: Sequence[str], withheld: Sequence[str]
    ) -> list[ToolErrors]:
        """Counts tool errors, except in `withheld` traces and in logs that open with a sealed task's prompt."""
        normal = r"trim(regexp_replace(lower(opening), '\s+', ' ', 'g'))"
        query = f"""SELECT error.tool, error.message, error.quoted, count(*) FROM (
                SELECT unnest(errors) AS error FROM traces
                WHERE {DIAGNOSED} AND NOT missing AND id NOT IN {LIST} AND (source = 'rollout' OR {normal} NOT IN (
                    SELECT {normal} FROM {LIST} prompts(opening) WHERE opening <> ''))) GROUP BY ALL"""
        lists = map(json.dumps, (sealed, withheld, prompts))
        return list(map(ToolErrors._make, self._rows(query, version, *lists)))

    def means(self) -> list[tuple[str, str, int, float]]:
        """Returns rows of version, split (or `production`), number of episodes and mean score."""
        return self._rows(
            """SELECT version, coalesce(split, 'production'), count(*), avg(score) FROM traces
               WHERE version IS NOT NULL AND NOT missing AND score IS NOT NULL GROUP BY ALL ORDER BY ALL"""
        )

    def lost(self) -> list[tuple[str, str, int]]:
        """Returns rows of run, ending and count, for episodes that something other than the agent ended."""
        return self._rows("SELECT run, ending, count(*) FROM traces WHERE missing GROUP BY ALL ORDER BY ALL")

    def unsealed(self, ids: Sequence[str]) -> list[str]:
        """Those of `ids` that are stored, and belong to no task of the sealed test."""
        query = f"""SELECT id FROM traces WHERE id IN {LIST} AND split IS DISTINCT FROM 'test'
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
