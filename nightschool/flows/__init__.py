"""The night: collect episodes, write patches, gate them, and leave the best for a person. Start at `night.py`."""
