"""Where a workspace stands. It reads little, so that it answers at once during a night."""

from contextlib import suppress
from dataclasses import dataclass

from nightschool.evaluation.watch import alerts
from nightschool.files import write_atomically
from nightschool.records.runs import Proposal, Run, now
from nightschool.records.watch import Alert
from nightschool.runs.lock import is_held
from nightschool.store.database import Store, transaction
from nightschool.store.intake import drain
from nightschool.workspace import WorkspaceFolder

_FAILURE = "failure.txt"
QUICK_INTAKE = 200


@dataclass(frozen=True)
class WorkspaceState:
    version: str
    pending: list[Proposal]
    traces: int
    last_night: Run | None
    interrupted: bool
    """Whether the last night's process died before it could say so."""
    failure: str
    """Why the last attempt at a night failed, which may have been before there was a run to record it."""


def read_state(workspace: WorkspaceFolder) -> WorkspaceState:
    spooled = _spooled(workspace)
    with transaction(workspace) as store:
        return _read(workspace, store, spooled)


def state_and_alerts(workspace: WorkspaceFolder) -> tuple[WorkspaceState, list[Alert]]:
    """First stores the spool if that takes no time, so that the watch sees production's newest scores."""
    if 0 < len(workspace.spool.waiting()) <= QUICK_INTAKE and not is_held(workspace):
        drain(workspace)
    spooled = _spooled(workspace)
    with transaction(workspace) as store:  # One, because each may wait for a batch of a night's intake.
        return _read(workspace, store, spooled), alerts(store, workspace.config.agent)


def _spooled(workspace: WorkspaceFolder) -> list[str]:
    return [path.stem for path in workspace.spool.waiting() if path.suffix == ".trace"]


def _read(workspace: WorkspaceFolder, store: Store, spooled: list[str]) -> WorkspaceState:
    night, failure = store.ledger.last_run("night"), workspace.data / _FAILURE
    return WorkspaceState(
        version=store.ledger.active_version() or workspace.versions.active().id,
        pending=[proposal for proposal in store.ledger.proposals() if proposal.status == "pending"],
        traces=store.episodes.count_with(spooled),
        last_night=night,
        interrupted=night is not None and night.status == "running" and not is_held(workspace),
        failure=failure.read_text("utf-8") if failure.exists() else "",
    )


def record_attempt(workspace: WorkspaceFolder, failure: str = "") -> None:
    with suppress(OSError):  # The failure may be a full disk, and must still be reported.
        write_atomically(workspace.data / _FAILURE, failure and f"{now():%Y-%m-%d %H:%M} UTC: {failure}")
