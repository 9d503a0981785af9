"""Each folder in released/ is a workspace as a release wrote it. Add one for a new format, and never edit one."""

import shutil
from pathlib import Path

import duckdb
import pytest

from nightschool.review import decisions
from nightschool.store.database import transaction
from nightschool.store.intake import drain
from nightschool.workspace import WorkspaceFolder
from tests.support.quiz import rows, stored


@pytest.fixture(params=sorted((Path(__file__).parent / "released").iterdir()), ids=lambda folder: folder.name)
def old(request, tmp_path):
    workspace = WorkspaceFolder.open(shutil.copytree(request.param, tmp_path / "old"))
    workspace.data.mkdir()
    (workspace.root / "spool").rename(workspace.data / "spool")
    with duckdb.connect(workspace.data / "nightschool.duckdb") as database:
        database.execute((workspace.root / "database.sql").read_text())
    return workspace


def test_its_history_can_be_read_and_its_pending_patch_applied_and_rolled_back(old, cli):
    status = cli("status", "--json", "--workspace", old.root).json
    patch = stored(old, *status["pending"])

    assert [entry["action"] for entry in cli("log", "--json", "--workspace", old.root).json["entries"]] == ["init"]
    assert "+board: next" in cli("show", patch.id, "--workspace", old.root).out
    decisions.apply(old, patch.id, patch.fingerprint, "ada")
    memory = old.versions.active().memory
    assert (memory.working_memory.board, len(memory.skills), len(memory.checkers.checks)) == ("next", 1, 1)
    assert decisions.rollback(old, None, "ada").id == status["version"]


def test_its_stored_and_spooled_traces_can_be_read(old, cli):
    drain(old)

    with transaction(old) as store:
        traces = store.episodes.traces(["spooled"])
    assert [trace.score for trace in traces] == [0.5]
    assert rows(old, "SELECT count(*) FROM traces") == [(2,)]
    assert cli("diagnose", "--no-meta", "--json", "--workspace", old.root).json["read"] == 2


def test_a_memory_of_a_newer_format_is_refused(old, cli):
    manifest = old.versions.folder / old.versions.active_id() / "version.json"
    manifest.write_text('{"format": 99, "parent": null}')

    result = cli("export", "--workspace", old.root)

    assert result.code == 2
    assert "memory format 99" in result.err
