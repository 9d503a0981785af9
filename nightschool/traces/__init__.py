"""The structured trace, the spool, and readers for other formats."""
