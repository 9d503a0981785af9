"""Keeps traces, runs, patches, verdicts and the audit log in DuckDB. No other package imports DuckDB."""
