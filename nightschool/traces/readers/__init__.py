"""Reads other programs' logs. Each reader produces chat messages, and `transcript` turns those into a trace."""

from nightschool.traces.readers.reading import read
from nightschool.traces.records import Rejected

__all__ = ["Rejected", "read"]
