"""The admission gate: pure functions from paired held-out scores to a verdict."""
