"""Measures what one part of a memory adds, on the 3B model."""
