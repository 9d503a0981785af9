"""Which version of the memory is active, according to the audit log."""

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.errors import BadInput
from nightschool.records.runs import AuditEntry, current_user
from nightschool.store.database import Store, transaction
from nightschool.workspace import WorkspaceFolder


def active_version(workspace: WorkspaceFolder, first: Version | None = None) -> Version:
    """Returns the active version. If there is none yet, it activates `first`, or else an empty memory."""
    with transaction(workspace) as store:
        if active := store.ledger.active_version():
            return workspace.versions.load(active)
        version = first or workspace.versions.active()
        refuse_secrets(workspace, version.memory)
        workspace.versions.save(version)
        store.ledger.append(AuditEntry(who=current_user(), action="init", subject=version.id, version=version.id))
        return version


def rolled_back(store: Store) -> set[str]:
    """The applied patches that the active version does not descend from."""
    proposals, version, lineage = store.ledger.proposals(), store.ledger.active_version(), set()
    parents = {proposal.version: proposal.parent for proposal in proposals}
    while version:
        lineage.add(version)
        version = parents.get(version)
    return {p.id for p in proposals if p.status == "applied" and p.version not in lineage}


def refuse_secrets(workspace: WorkspaceFolder, memory: Memory) -> None:
    """A version is immutable and is sent to the model, so a key in it could never be taken back."""
    for name, data in memory.files().items():
        if workspace.redactor.holds_known_secret(data.decode(errors="replace")):
            raise BadInput(f"{name} holds the value of a key or token in your environment. Take it out.")
