"""Traces, which record what an agent did in one episode: their format, their spool, and readers for other logs."""
