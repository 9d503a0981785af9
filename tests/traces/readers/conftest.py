import json

import pytest

from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import read


@pytest.fixture
def write(tmp_path):
    """Writes records as JSON Lines. A string is written as it is."""

    def write(name, *records):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(r if isinstance(r, str) else json.dumps(r) for r in records))
        return path

    return write


@pytest.fixture
def load(write):
    def load(*records, score_name=None):
        return list(read([write("log.jsonl", *records)], Conventions(), score_name=score_name))

    return load


@pytest.fixture
def results():
    """Each tool result of a trace as call, content and whether it succeeded."""
    return lambda trace: [(str(seen.call), seen.content, seen.ok) for _, seen in trace.observations()]
