"""The night: collect episodes, write patches, gate them, and leave the best for a person. Start at `night.py`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nightschool.flows.prefect.night_flow import nightly

__all__ = ["nightly"]


def __getattr__(name: str) -> Any:
    if name != "nightly":
        raise AttributeError(f"module 'nightschool.flows' has no attribute {name!r}")
    from nightschool.flows.prefect.night_flow import nightly  # Importing Prefect takes seconds.

    return nightly
