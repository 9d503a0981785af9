"""Where a workspace stands. It reads little, so that it answers at once during a night."""

from contextlib import suppress
from dataclasses import dataclass

from nightschool.files import write_atomically
from nightschool.flows.lock import is_held
from nightschool.flows.watch import alerts
from nightschool.records.history import Proposal, Run, now
from nightschool.records.watch import Alert
from nightschool.store.database import Store, transaction
from nightschool.store.intake import drain
from nightschool.workspace import Workspace

_FAILURE = "failure.txt"
QUICK_INTAKE = 200


@dataclass(frozen=True)
class Standing:
    version: str
    pending: list[Proposal]
    traces: int
    last_night: Run | None
    interrupted: bool
    """Whether the last night's process died before it could say so."""
    failure: str
    """Why the last attempt at a night failed, which may have been before there was a run to record it."""


def standing(workspace: Workspace) -> Standing:
    spooled = _spooled(workspace)
    with transaction(workspace) as store:
        return _read(workspace, store, spooled)


def watched_standing(workspace: Workspace) -> tuple[Standing, list[Alert]]:
    """First stores the spool if that takes no time, so that the watch sees production's newest scores."""
    if 0 < len(workspace.spool.waiting()) <= QUICK_INTAKE and not is_held(workspace):
        drain(workspace)
    spooled = _spooled(workspace)
    with transaction(workspace) as store:  # One, because each may wait for a batch of a night's intake.
        return _read(workspace, store, spooled), alerts(workspace, store)


def _spooled(workspace: Workspace) -> list[str]:
    return [path.stem for path in workspace.spool.waiting() if path.suffix == ".trace"]


def _read(workspace: Workspace, store: Store, spooled: list[str]) -> Standing:
    night, failure = store.ledger.last_run("night"), workspace.data / _FAILURE
    return Standing(
        version=store.ledger.active_version() or workspace.versions.active().id,
        pending=[proposal for proposal in store.ledger.proposals() if proposal.status == "pending"],
        traces=store.episodes.count_with(spooled),
        last_night=night,
        interrupted=night is not None and night.status == "running" and not is_held(workspace),
        failure=failure.read_text("utf-8") if failure.exists() else "",
    )


def record_attempt(workspace: Workspace, failure: str = "") -> None:
    with suppress(OSError):  # The failure may be a full disk, and must still be reported.
        write_atomically(workspace.data / _FAILURE, failure and f"{now():%Y-%m-%d %H:%M} UTC: {failure}")
