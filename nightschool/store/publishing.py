"""The side of the exchange that belongs to the workspace with the database. It publishes, and collects the traces."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nightschool.exchange import Serving
from nightschool.files import write_atomically
from nightschool.frozen import digest
from nightschool.store.ledger import Ledger
from nightschool.workspace import WorkspaceFolder

REST_SECONDS = 30
"""After a failure the exchange is left alone for so long, since a night opens the database hundreds of times."""

_failed: dict[Path, float] = {}


def publish(workspace: WorkspaceFolder, ledger: Ledger) -> None:
    """Does nothing unless what is to be served has changed. A failure is logged, and a later call tries again."""
    if workspace.exchange is None or (active := ledger.active_version()) is None:
        return
    serving = Serving(owner=digest(ledger.audit()[0].model_dump()), active=active, share=ledger.share())
    if serving == _published(workspace) or _rests(workspace):
        return
    with _logged(workspace, "Production does not have the active memory yet"):
        if (found := workspace.exchange.serving()) and found.owner != serving.owner:
            raise OSError("another workspace publishes there. To take its place, delete serving.json")
        workspace.exchange.publish(serving, workspace.versions)
        write_atomically(_record(workspace), serving.model_dump_json())


def collect(workspace: WorkspaceFolder) -> None:
    if workspace.exchange is None or (own := _published(workspace)) is None or _rests(workspace):
        return
    with _logged(workspace, "Production's traces were not collected"):
        if (found := workspace.exchange.serving()) != own:
            _record(workspace).unlink(missing_ok=True)  # So it is published again, or the other owner is named.
        if found is None or found.owner == own.owner:
            workspace.exchange.collect(workspace.spool.folder)


def _record(workspace: WorkspaceFolder) -> Path:
    return workspace.data / "exchange" / f"published-{digest(workspace.config.production.exchange)}.json"


def _published(workspace: WorkspaceFolder) -> Serving | None:
    return Serving.model_validate_json(path.read_bytes()) if (path := _record(workspace)).exists() else None


def _rests(workspace: WorkspaceFolder) -> bool:
    return time.time() < _failed.get(workspace.root, 0) + REST_SECONDS


@contextmanager
def _logged(workspace: WorkspaceFolder, what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _failed[workspace.root] = time.time()
        cause = workspace.redactor.text(str(error))
        logging.getLogger("nightschool").warning("%s, because production.exchange failed: %s.", what, cause)
