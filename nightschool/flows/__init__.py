"""The night and its neighbours. Steps are plain functions; only `nightly` and `serve` import Prefect."""
