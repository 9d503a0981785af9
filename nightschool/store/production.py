"""What the watch on production reads. Only aggregates, so that its cost hardly grows with the traces."""

import json
from collections.abc import Sequence

from nightschool.records.watch import Sample
from nightschool.store.rows import LIST, Queries

_PRODUCTION = "source <> 'rollout' AND NOT missing"


class Production(Queries):
    def scores(self, versions: Sequence[str]) -> Sample:
        query = f"""SELECT count(score), coalesce(avg(score), 0), coalesce(var_pop(score), 0) FROM traces
                    WHERE version IN {LIST} AND {_PRODUCTION}"""
        return Sample(*self._rows(query, json.dumps(versions))[0])

    def newest_model(self, versions: Sequence[str]) -> str | None:
        query = f"SELECT arg_max(model, started) FROM traces WHERE version IN {LIST} AND model <> '' AND {_PRODUCTION}"
        model: str | None = self._rows(query, json.dumps(versions))[0][0]
        return model

    def model_of_run(self, run: str) -> str | None:
        """Returns the model that a run used, or None if it ran no episode."""
        model: str | None = self._rows("SELECT max(model) FROM traces WHERE run = ?", run)[0][0]
        return model
