"""The spool is a folder of traces that wait to be stored. Any process can add a file without locking the database."""

import hashlib
import time
import uuid
from pathlib import Path

from nightschool.files import write_atomically
from nightschool.traces.redact import Redactor
from nightschool.traces.trace import LateScore, Trace, serialised


class Spool:
    def __init__(self, folder: Path, redactor: Redactor) -> None:
        self.folder, self._redactor = folder, redactor

    def put(self, trace: Trace) -> None:
        """Spool a trace. A production episode may come in parts, so its file names also carry the time."""
        name = hashlib.sha256(trace.id.encode(errors="replace")).hexdigest()
        time_first = f"{time.time_ns()}-" if trace.source == "production" else ""
        write_atomically(self.folder / f"{time_first}{name}.trace", self._redactor.json(serialised(trace)))

    def put_score(self, score: LateScore) -> None:
        """Spool a score. The file is named by time, because the last score of an episode is the one that counts."""
        name = f"{time.time_ns()}-{uuid.uuid4().hex}.score"
        write_atomically(self.folder / name, self._redactor.json(serialised(score)))

    def waiting(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("*") if path.suffix in (".trace", ".score"))
