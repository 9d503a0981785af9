import pytest


@pytest.fixture(autouse=True)
def _own_cache(request, tmp_path, monkeypatch):
    """Only the test of the real model may use the developer's downloads and stored replies."""
    if not request.node.get_closest_marker("local_model"):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
