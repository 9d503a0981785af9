"""What the watch on production reads. Only aggregates, so that its cost hardly grows with the traces."""

from nightschool.records.watch import Sample
from nightschool.store.rows import Queries

_PRODUCTION = "source <> 'rollout' AND NOT missing"


class Production(Queries):
    def scores(self, version: str) -> Sample:
        query = f"""SELECT count(score), coalesce(avg(score), 0), coalesce(var_pop(score), 0) FROM traces
                    WHERE version = ? AND {_PRODUCTION}"""
        return Sample(*self._rows(query, version)[0])

    def newest_model(self, version: str) -> str | None:
        query = f"SELECT arg_max(model, started) FROM traces WHERE version = ? AND model <> '' AND {_PRODUCTION}"
        model: str | None = self._rows(query, version)[0][0]
        return model

    def model_of_run(self, run: str) -> str | None:
        """None for a run that needed no episode."""
        model: str | None = self._rows("SELECT max(model) FROM traces WHERE run = ?", run)[0][0]
        return model
