"""Reads the files that agents, benchmarks and applications write themselves. Each module makes a `Transcript`."""
