"""Measuring the active memory: on the sealed test tasks, and in production. Start at `sealed_test.py`."""
