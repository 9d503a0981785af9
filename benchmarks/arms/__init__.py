"""Nightschool beside its baselines and GEPA, on the same tasks, model and budget of agent episodes."""
