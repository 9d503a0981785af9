"""What a night gates: unfinished and stale patches first, then new ones from the meta-agent."""

from collections.abc import Sequence

from nightschool.components.memory import Memory
from nightschool.components.patches import Patch, PatchMisfit, patch_key, touches_pinned
from nightschool.components.versions import Version
from nightschool.flows.history import rolled_back
from nightschool.flows.session import Session
from nightschool.frozen import digest
from nightschool.gate.power import MIN_NON_INFERIORITY_TASKS
from nightschool.meta.agent import Draft
from nightschool.meta.screen import Screen
from nightschool.records.history import Effects, Proposal
from nightschool.store.database import transaction
from nightschool.traces.trace import Trace

SHRINKS_BY = 10
"""The tokens by which memory must shrink for a patch to be judged as no worse."""
REPLAYED_TRACES = 1000

_ALIVE = ("gating", "pending", "runner-up")


def carried_over(session: Session) -> list[Proposal]:
    """Tests that the budget or lost episodes cut short, and passed patches whose parent or fingerprint has changed."""
    alive = [proposal for proposal in _all(session) if proposal.status in _ALIVE]
    awaiting = any(proposal.status == "pending" and _is_current(proposal, session) for proposal in alive)
    carried: dict[str, Proposal] = {}
    for old in sorted(alive, key=lambda proposal: proposal.status == "runner-up"):
        if len(carried) == session.workspace.config.gate.candidates:
            break
        if not _is_current(old, session):
            if new := _rebased(old, session):
                carried[new.id] = new
        elif old.status == "gating" or (old.status == "runner-up" and not awaiting):
            carried[old.id] = old
    return list(carried.values())


def under_way(session: Session) -> list[Draft]:
    """The patches on this parent that are being gated or await a person."""
    current = (p for p in _all(session) if p.status in _ALIVE and _is_current(p, session))
    return [Draft(p.patch, p.patch.apply(session.parent.memory), p.diagnosis, author=p.author) for p in current]


def unfinished(patch: Patch, session: Session) -> Proposal | None:
    """The test of this same patch that was cut short, if there is one."""
    open_tests = (p for p in _all(session) if p.status == "gating" and _is_current(p, session))
    return next((p for p in open_tests if patch_key(p.patch) == patch_key(patch)), None)


def tried(session: Session, rejections: bool = True) -> list[Patch]:
    """The do-not-repeat record: what was gated in this setting, and what a person rejected or rolled back."""
    with transaction(session.workspace) as store:
        undone = rolled_back(store)

    def counts(proposal: Proposal) -> bool:
        if proposal.status != "rejected" and proposal.id not in undone:
            return _is_current(proposal, session) and proposal.status != "superseded"
        # Rejecting a patch that failed the gate must not buy it a second test.
        failed = proposal.verdict is not None and proposal.verdict.final and proposal.verdict.outcome != "pass"
        return rejections or (failed and _is_current(proposal, session))

    return [proposal.patch for proposal in _all(session) if counts(proposal)]


def proposal_for(draft: Draft, session: Session, screen: Screen | None = None) -> Proposal:
    """Saves the candidate version, and chooses the test that it faces."""
    parent, run = session.parent, session.run
    version = session.workspace.versions.save(Version.of(draft.memory, parent.id))
    proposal = Proposal(
        id=digest([run.id, parent.id, patch_key(draft.patch)], 8),
        run=run.id,
        patch=draft.patch,
        parent=parent.id,
        version=version.id,
        incumbent=parent.id,
        fingerprint=run.fingerprint,
        author=draft.author,
        rationale=draft.rationale,
        diagnosis=draft.diagnosis,
    )
    if screen:
        effects = Effects(would_hold=screen.would_hold(draft.memory), passing=len(screen.evidence.passing))
        proposal = proposal.but(effects=effects)
    if parent.memory.size() - draft.memory.size() < SHRINKS_BY:
        return proposal
    if replayed := _unchanged_over(draft.memory, session):
        return proposal.but(test="unchanged", effects=proposal.effects.but(episodes=replayed))
    if len(session.setting.tasks("heldout")) >= MIN_NON_INFERIORITY_TASKS:
        return proposal.but(test="no worse", incumbent=_last_better(parent.id, _all(session)))
    return proposal


def recorded(session: Session) -> list[Trace]:
    """The active version's episodes outside the sealed test."""
    with transaction(session.workspace) as store:
        limit = REPLAYED_TRACES + len(session.setting.splits)
        return store.episodes.traces(store.episodes.recorded(session.parent.id, limit, session.run.fingerprint))


def _rebased(old: Proposal, session: Session) -> Proposal | None:
    new, memory = None, session.parent.memory
    try:
        candidate = old.patch.apply(memory)
    except PatchMisfit:
        candidate = memory
    known = patch_key(old.patch) in map(patch_key, tried(session))
    if candidate != memory and not known and not touches_pinned(old.patch, session.workspace.config.memory.pinned):
        new = proposal_for(Draft(old.patch, candidate, old.diagnosis, old.rationale, old.author), session)
        # The new parent has no traces yet, so the count from the old one is the best there is.
        new = new.but(effects=new.effects.but(would_hold=old.effects.would_hold, passing=old.effects.passing))
    with transaction(session.workspace) as store:
        if store.ledger.proposal(old.id).status not in _ALIVE:
            return None  # A person has just decided it.
        store.ledger.save(old.but(status="superseded"))
        if new:
            store.ledger.save(new)
    fate = f", and is gated again as {new.id}." if new else ", and is dropped: it no longer applies, or was tried."
    session.note(f"Patch {old.id} is stale{fate}")
    return new


def _unchanged_over(candidate: Memory, session: Session) -> int:
    """How many recorded traces the candidate replays unchanged, or 0 if it changes any.

    Every held-out task must be on record, or the replay would vouch for tasks that it never saw.
    """
    traces = recorded(session)
    covered = {task.id for task in session.setting.tasks("heldout")} <= {trace.task for trace in traces}
    fires = (session.replayer.fires(session.parent.memory, candidate, trace) for trace in traces)
    return len(traces) if covered and not any(fires) else 0


def _last_better(version: str, proposals: Sequence[Proposal]) -> str:
    """Small losses cannot pile up if each is measured from the last version that showed a gain."""
    not_better = {p.version: p.parent for p in proposals if p.status == "applied" and p.test != "better"}
    while version in not_better:
        version = not_better[version]
    return version


def _is_current(proposal: Proposal, session: Session) -> bool:
    return (proposal.parent, proposal.fingerprint) == (session.parent.id, session.run.fingerprint)


def _all(session: Session) -> list[Proposal]:
    with transaction(session.workspace) as store:
        return store.ledger.proposals()
