import gc
import os
import shutil

import pytest

from nightschool.cli import main
from nightschool.store.database import transaction
from nightschool.store.workspace import WorkspaceFolder
from tests.support.clerk import clerk
from tests.support.prefect_server import prefect_server
from tests.support.quiz import make_quiz, propose, pupil
from tests.support.server import ScriptedServer
from tests.support.workspaces import Result, make_workspace, night

# No test may reach a real provider, or a developer's own Prefect server.
for name in list(os.environ):
    if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL")) or name.startswith("PREFECT_"):
        del os.environ[name]
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each of the tests' processes would compile the package again.
gc.set_threshold(50_000)


@pytest.fixture
def server():
    with ScriptedServer(clerk) as scripted:
        yield scripted


@pytest.fixture
def workspace(tmp_path, server):
    return make_workspace(tmp_path / "workspace", server.url)


@pytest.fixture(scope="session")
def _first_night(tmp_path_factory):
    with ScriptedServer(clerk) as scripted:
        home = make_workspace(tmp_path_factory.mktemp("first-night"), scripted.url)
        night(home)
    return home.root


@pytest.fixture
def pending(tmp_path, server, _first_night) -> WorkspaceFolder:
    """A workspace after one night, in which a goal board awaits approval."""
    shutil.copytree(_first_night, tmp_path / "pending")
    return make_workspace(tmp_path / "pending", server.url)


@pytest.fixture
def quiz(tmp_path, server):
    """Makes the test's quiz workspace, or gives it a new config. Its agent is right only when shown a board."""
    server.script = pupil
    return lambda **tables: make_quiz(tmp_path / "quiz", server.url, **tables)


@pytest.fixture(scope="session")
def _two_proposals(tmp_path_factory):
    with ScriptedServer(pupil) as scripted:
        home = make_quiz(tmp_path_factory.mktemp("two-proposals"), scripted.url)
        first, second = (propose(home, board=board) for board in ("next", "all"))
        with transaction(home.storage) as store:
            store.logbook.save(first)  # The second was taken for an edit of it.
        return home.root, [first, second]


@pytest.fixture
def rivals(tmp_path, quiz, _two_proposals):
    """Two pending patches on the first version of the `quiz` workspace."""
    shutil.copytree(_two_proposals[0], tmp_path / "quiz")
    return _two_proposals[1]


@pytest.fixture
def cli(capsys):
    """The command in this process. Use `command` for one that starts Prefect."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def prefect_env(tmp_path_factory):
    """Pass it as `env` to `command`."""
    with prefect_server(tmp_path_factory.mktemp("prefect")) as environment:
        yield environment
