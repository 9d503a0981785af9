import threading

import pytest

from nightschool.llm import failures
from tests.support.server import say


@pytest.fixture(autouse=True)
def _own_cache(request, tmp_path, monkeypatch):
    """Only the test of the real model may use the developer's downloads and stored replies."""
    if not request.node.get_closest_marker("local_model"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def waits(monkeypatch):
    """The waits between retries, which are noted and not sat out."""
    asked, real = [], failures.wait_before_retry
    monkeypatch.setattr(failures, "wait_before_retry", lambda *failure: asked.append(real(*failure)) or 0)
    return asked


@pytest.fixture
def silence():
    over = threading.Event()
    yield lambda _: over.wait(60) and say("Too late.")
    over.set()
