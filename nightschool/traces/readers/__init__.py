"""Traces from other programs' logs. Each format becomes chat messages, and `transcript` makes the steps."""

from nightschool.traces.readers.reading import read
from nightschool.traces.records import Rejected

__all__ = ["Rejected", "read"]
