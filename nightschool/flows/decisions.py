"""Approval as the command and the Prefect form both call it."""

import asyncio

from nightschool.flows import history
from nightschool.flows.setting import Setting
from nightschool.records.history import Proposal
from nightschool.store.database import transaction
from nightschool.workspace import Workspace


def approve(workspace: Workspace, patch: str, who: str, why: str) -> tuple[Proposal, bool]:
    """Checks the patch against the setting as it is now. Call it outside an event loop."""
    with transaction(workspace) as store:
        pending = store.ledger.proposal(patch).status == "pending"
    fingerprint = asyncio.run(Setting.load(workspace).fingerprint(workspace)) if pending else ""
    return history.approve(workspace, patch, fingerprint, who, why)
