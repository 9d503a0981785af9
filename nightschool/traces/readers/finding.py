"""Finds the trace files under a path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from nightschool.traces.readers.logs import atif, openhands, tau2

_ROTATED = r"([._-]\d[\dTZ._:-]*)?(\.gz)?$"
_TRACE_FILE = re.compile(rf"(?i)\.(json|jsonl|ndjson|traj|eval|trace|score){_ROTATED}")
LINE_FILE = re.compile(rf"(?i)\.(jsonl|ndjson){_ROTATED}")
NO_FILES = "The folder holds no traces. They must be .json, .jsonl, .ndjson, .traj, .eval or .trace files."


def entrance(path: Path) -> Path:
    """Return the file or folder to start from. Some formats spread their episodes over several files."""
    return (tau2.simulations_folder(path) or atif.first_part(path)) if path.is_file() else path


def files(folder: Path) -> Iterator[Path]:
    """Yield each trace file. A folder whose files together are one log is yielded in their place."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        if openhands.is_event_folder(Path(parent), names):
            yield Path(parent)
            continue
        for name in sorted(names):
            path = Path(parent, name)
            wanted = _TRACE_FILE.search(name) and not name.startswith(".") and path.is_file()
            if wanted and atif.first_part(path) == path:
                yield path
