"""Keeping track of proposals: which ones a run gates, which are stale, and which were tried before."""

from collections.abc import Sequence
from dataclasses import dataclass

from nightschool.components.patches import Change, PatchMisfit, patch_key, touches_pinned
from nightschool.components.versions import Version
from nightschool.envs.task_set import TaskSet
from nightschool.flows.journal import Journal
from nightschool.frozen import digest
from nightschool.gate.verdict import Claim
from nightschool.harness.replay import Replayer
from nightschool.meta.agent import Draft
from nightschool.meta.screen import Screen, added_text, terms_in
from nightschool.store.active import rolled_back
from nightschool.store.records.runs import Effects, Proposal
from nightschool.store.versions import Versions
from nightschool.traces.trace import Trace

REPLAYED_TRACES = 1000
MIN_TOLERANCE = 0.1

_ALIVE = ("gating", "pending", "runner-up")


@dataclass(frozen=True)
class Candidates:
    """The proposals of one run, and what earlier runs have already tried."""

    parent: Version
    tasks: TaskSet
    journal: Journal
    replayer: Replayer
    versions: Versions
    pinned: Sequence[str]

    def carried_over(self, most: int) -> list[Proposal]:
        """Earlier patches to gate again: those whose test was cut short, and those that passed but are now stale."""
        alive = [proposal for proposal in self._all() if proposal.status in _ALIVE]
        awaiting = any(proposal.status == "pending" and self._is_current(proposal) for proposal in alive)
        carried: dict[str, Proposal] = {}
        for old in sorted(alive, key=lambda proposal: proposal.status == "runner-up"):
            if len(carried) == most:
                break
            if not self._is_current(old):
                if new := self._rebased(old):
                    carried[new.id] = new
            elif old.status == "gating" or (old.status == "runner-up" and not awaiting):
                carried[old.id] = old
        return list(carried.values())

    def under_way(self) -> list[Draft]:
        """The patches on this parent that are being gated or await a person."""
        current = (p for p in self._all() if p.status in _ALIVE and self._is_current(p))
        return [Draft(p.patch, p.patch.apply(self.parent.memory), p.diagnosis, author=p.author) for p in current]

    def unfinished(self, patch: Change, claim: Claim = "gain") -> Proposal | None:
        """The proposal of this same patch whose test was cut short, if there is one."""
        open_tests = (p for p in self._all() if (p.status, p.claim) == ("gating", claim) and self._is_current(p))
        return next((p for p in open_tests if patch_key(p.patch) == patch_key(patch)), None)

    def edited(self, patch: Change) -> Proposal | None:
        """The tested patch of which this is an edit. It changes some of the same entries, and at best is pending."""
        tested = [p for p in self._all() if p.verdict and p.status != "rejected" and self._is_current(p)]
        alike = [p for p in tested if entries_of(p.patch) & entries_of(patch)]
        return max(reversed(alike), key=lambda proposal: proposal.status == "pending", default=None)

    def tried(self, rejections: bool = True, claim: Claim | None = None) -> list[Change]:
        """Patches not to propose again: those gated under today's conditions, and those that a person turned down.

        With a `claim`, one that fell short of another claim may come again, unless it did harm.
        """
        with self.journal.database() as store:
            undone = rolled_back(store)

        def counts(proposal: Proposal) -> bool:
            harmed = proposal.verdict and proposal.verdict.harm and proposal.verdict.harm.worse
            if claim not in (None, proposal.claim) and proposal.status == "not admitted" and not harmed:
                return False
            if proposal.status != "rejected" and proposal.id not in undone:
                return self._is_current(proposal) and proposal.status != "superseded"
            # A patch that failed the gate must not get a second test because a person also rejected it.
            failed = proposal.verdict is not None and proposal.verdict.final and proposal.verdict.outcome != "pass"
            return rejections or (failed and self._is_current(proposal))

        return [proposal.patch for proposal in self._all() if counts(proposal)]

    def rejected(self) -> list[Change]:
        return [proposal.patch for proposal in self._all() if proposal.status == "rejected"]

    def vouched_in(self, patch: Change) -> tuple[str, ...]:
        """Those of its values that were vouched for in a patch which no person has rejected."""
        vouched = (term for own in self._all() if own.status != "rejected" for term in own.terms)
        return terms_in(added_text(self.parent.memory, patch), vouched)

    def dropped(self) -> list[Change]:
        """The repairs that earlier nights tried on training tasks in vain, under today's conditions."""
        with self.journal.database() as store:
            earlier = [run for run in store.logbook.runs() if run.id != self.journal.run.id]
        today = self.parent.id, self.journal.run.fingerprint
        return [change for run in earlier if (run.parent, run.fingerprint) == today for change in run.dropped]

    def proposal_for(self, draft: Draft, screen: Screen | None = None, edits: Proposal | None = None) -> Proposal:
        """Saves the draft's memory as a version. If it `edits` a proposal, it goes on with that one's episodes."""
        parent, run = self.parent, self.journal.run
        proposal = Proposal(
            id=digest([run.id, parent.id, patch_key(draft.patch)], 8),
            run=run.id,
            patch=draft.patch,
            parent=parent.id,
            version=self.versions.save(Version.of(draft.memory, parent.id)).id,
            incumbent=parent.id,
            fingerprint=run.fingerprint,
            claim=draft.claim,
            author=draft.author,
            rationale=draft.rationale,
            diagnosis=draft.diagnosis,
            later_diagnoses=draft.later_diagnoses,
            investigation=tuple(map(self.journal.redact, draft.investigation)),
            terms=draft.terms,
        )
        if screen:
            effects = Effects(would_hold=screen.would_hold(draft.memory), passing=len(screen.evidence.passing))
            proposal = proposal.but(effects=effects, origins=screen.origins(draft.patch, draft.trials))
        return proposal.but(run=edits.run, edits=edits.id) if edits else proposal

    def tolerance_left(self, tolerance: float) -> float:
        """Small losses must not add up, so those admitted since the last gain are taken off the tolerance."""
        applied = {p.version: p for p in self._all() if p.status == "applied"}
        version, change = self.parent.id, 0.0
        while (patch := applied.pop(version, None)) and patch.claim != "gain":
            # A loss that was measured with another model, or on other tasks, says nothing about today's scores.
            if patch.verdict and patch.fingerprint == self.journal.run.fingerprint:
                change += 100 * patch.verdict.gain
            version = patch.parent
        return max(MIN_TOLERANCE, tolerance + min(0.0, change))

    def choose(self, chosen: Sequence[Proposal]) -> None:
        """Stores the run's candidates in one transaction, so that a resumed run finds all of them or none."""
        self.journal.run = self.journal.run.but(candidates=tuple(proposal.id for proposal in chosen))
        with self.journal.database() as store:
            known = {proposal.id for proposal in store.logbook.proposals()}
            store.logbook.save(self.journal.run)
            for proposal in chosen:
                if proposal.id not in known:
                    store.logbook.save(proposal)

    def recorded(self) -> list[Trace]:
        """The parent's stored episodes, except those of the sealed test."""
        with self.journal.database() as store:
            limit = REPLAYED_TRACES + len(self.tasks.splits)
            return store.episodes.traces(store.episodes.recorded(self.parent.id, limit, self.journal.run.fingerprint))

    def _rebased(self, old: Proposal) -> Proposal | None:
        """Replaces a stale proposal with the same patch on today's parent, or drops it if that is not possible."""
        new, memory = None, self.parent.memory
        try:
            candidate = old.patch.apply(memory)
        except PatchMisfit:
            candidate = memory
        known = patch_key(old.patch) in map(patch_key, self.tried())
        if candidate != memory and not known and not touches_pinned(old.patch, self.pinned):
            new = self.proposal_for(
                Draft(old.patch, candidate, old.diagnosis, old.rationale, old.author, claim=old.claim)
            )
            new = new.but(later_diagnoses=old.later_diagnoses, investigation=old.investigation, origins=old.origins)
            # The new parent has no traces yet, so the count from the old one is the best there is.
            effects = new.effects.but(would_hold=old.effects.would_hold, passing=old.effects.passing)
            new = new.but(effects=effects, terms=old.terms)
        with self.journal.database() as store:
            if store.logbook.proposal(old.id).status not in _ALIVE:
                return None  # A person has just decided it.
            store.logbook.save(old.but(status="superseded"))
            if new:
                store.logbook.save(new)
        fate = f"is gated again as {new.id}" if new else "is dropped: it no longer applies, or was tried"
        self.journal.note(f"Patch {old.id} is stale, and {fate}.")
        return new

    def _is_current(self, proposal: Proposal) -> bool:
        return (proposal.parent, proposal.fingerprint) == (self.parent.id, self.journal.run.fingerprint)

    def _all(self) -> list[Proposal]:
        with self.journal.database() as store:
            return store.logbook.proposals()


def entries_of(patch: Change) -> set[str]:
    """The entries and settings that it changes."""
    return set(touches_pinned(patch, ["*"]))
