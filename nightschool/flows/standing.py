"""Where a workspace stands. It reads little, so that it answers at once during a night."""

from contextlib import suppress
from dataclasses import dataclass

from nightschool.files import write_atomically
from nightschool.flows.lock import is_held
from nightschool.flows.watch import alerts
from nightschool.records.history import Proposal, Run, now
from nightschool.records.watch import Alert
from nightschool.store.database import transaction
from nightschool.store.intake import drain
from nightschool.workspace import Workspace

_FAILURE = "failure.txt"
QUICK_INTAKE = 200


@dataclass(frozen=True)
class Standing:
    version: str
    pending: list[Proposal]
    traces: int
    alerts: list[Alert]
    last_night: Run | None
    interrupted: bool
    """Whether the last night's process died before it could say so."""
    failure: str
    """Why the last attempt at a night failed, which may have been before there was a run to record it."""


def standing(workspace: Workspace) -> Standing:
    spooled = [path.stem for path in workspace.spool.waiting() if path.suffix == ".trace"]
    failure = workspace.data / _FAILURE
    with transaction(workspace) as store:
        night = store.ledger.last_run("night")
        return Standing(
            version=store.ledger.active_version() or workspace.versions.active().id,
            pending=[proposal for proposal in store.ledger.proposals() if proposal.status == "pending"],
            traces=store.episodes.count_with(spooled),
            alerts=alerts(workspace, store),
            last_night=night,
            interrupted=night is not None and night.status == "running" and not is_held(workspace),
            failure=failure.read_text("utf-8") if failure.exists() else "",
        )


def fresh_standing(workspace: Workspace) -> Standing:
    """First stores the spool if that takes no time, so that the watch sees production's newest scores."""
    if 0 < len(workspace.spool.waiting()) <= QUICK_INTAKE and not is_held(workspace):
        drain(workspace)
    return standing(workspace)


def record_attempt(workspace: Workspace, failure: str = "") -> None:
    with suppress(OSError):  # The failure may be a full disk, and must still be reported.
        write_atomically(workspace.data / _FAILURE, failure and f"{now():%Y-%m-%d %H:%M} UTC: {failure}")
