"""The fixed within-task loop. No patch can reach this code."""
