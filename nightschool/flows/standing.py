"""Where a workspace stands. It reads little, so that it answers at once during a night."""

from dataclasses import dataclass

from nightschool.records.history import Proposal, Run
from nightschool.store.database import transaction
from nightschool.workspace import Workspace


@dataclass(frozen=True)
class Standing:
    version: str
    pending: list[Proposal]
    traces: int
    last_night: Run | None


def standing(workspace: Workspace) -> Standing:
    spooled = [path.stem for path in workspace.spool.waiting() if path.suffix == ".trace"]
    with transaction(workspace) as store:
        return Standing(
            version=store.ledger.active_version() or workspace.versions.active().id,
            pending=[proposal for proposal in store.ledger.proposals() if proposal.status == "pending"],
            traces=store.episodes.count_with(spooled),
            last_night=store.ledger.last_run("night"),
        )
