"""DuckDB: traces, runs, patches, verdicts and the audit log. The only package that imports it."""
