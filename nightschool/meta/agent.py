"""From evidence to diagnoses, and by the repair operators to at most a few screened patches."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from nightschool.components.memory import Component, Memory
from nightschool.components.patches import PATCH_TYPES, Change, PatchMisfit, patches_of
from nightschool.frozen import digest
from nightschool.gate.verdict import Claim
from nightschool.meta.clusters import Cluster, find_clusters
from nightschool.meta.diagnosis import REPAIR_OPERATORS, Diagnosis
from nightschool.meta.evidence import Evidence
from nightschool.meta.rules.operators import repairs
from nightschool.meta.rules.surveys import SURVEYS
from nightschool.meta.rules.surveys.finding import Suggestion
from nightschool.meta.screen import Screen, Screened
from nightschool.traces.trace import Trace

SAMPLED = 10
"""The episodes that are replayed to see whether two patches overlap."""


class Draft(NamedTuple):
    patch: Change
    memory: Memory
    """The parent with the patch applied."""
    diagnosis: Diagnosis | None
    rationale: str = ""
    author: str = ""
    later_diagnoses: tuple[Diagnosis, ...] = ()
    investigation: tuple[str, ...] = ()
    trials: tuple[Trace, ...] = ()
    """The episodes that its author saw at the bench."""
    claim: Claim = "gain"
    terms: tuple[str, ...] = ()


@dataclass
class MetaAgent:
    screen: Screen
    tried: Sequence[Change] = ()
    notes: list[str] = field(default_factory=list)

    async def diagnose(self) -> list[tuple[Cluster, Diagnosis]]:
        """Ranked by lost score."""
        return [(cluster, cluster.diagnosis()) for cluster in find_clusters(self.screen.evidence)]

    async def patch(
        self, diagnosed: Sequence[tuple[Cluster, Diagnosis]], most: int, under_way: Sequence[Draft] = ()
    ) -> list[Draft]:
        drafts: list[Draft] = []
        for cluster, diagnosis in diagnosed:
            if len(drafts) >= most:
                break
            if diagnosis.component not in PATCH_TYPES or self._addressed(cluster, diagnosis, [*under_way, *drafts]):
                continue
            draft = self._repaired(cluster, diagnosis, [other for other, _ in diagnosed])
            if draft and all(draft.memory != other.memory for other in [*under_way, *drafts]):
                drafts.append(draft)
        for survey in SURVEYS:
            if len(drafts) < most and (draft := self._surveyed(survey, [*under_way, *drafts])):
                drafts.append(draft)
        return drafts

    def _surveyed(self, survey: Callable[[Evidence], Suggestion | None], others: Sequence[Draft]) -> Draft | None:
        try:
            if (finding := survey(self.screen.evidence)) is None:
                return None
            memory = self.screen.repair(finding.patch, finding.failing)
        except ValueError:  # Screened out, or a tool's name does not fit in an entry.
            return None
        sample = finding.failing[:SAMPLED]
        rivals = [other for other in others if other.patch.component in finding.rivals]
        if any(self._acts_on_most(other, sample) for other in rivals) or self._like_one_tried(memory, sample):
            return None
        return Draft(finding.patch, memory, finding.diagnosis(), finding.rationale, REPAIR_OPERATORS)

    def _like_one_tried(self, memory: Memory, traces: Sequence[Trace]) -> bool:
        """A survey's figures move from night to night, which must not buy the same patch another test."""
        evidence = self.screen.evidence
        for patch in self.tried:
            with suppress(PatchMisfit):
                earlier = patch.apply(evidence.memory)
                if not any(evidence.replayer.fires(earlier, memory, trace) for trace in traces):
                    return True
        return False

    def _acts_on_most(self, draft: Draft, traces: Sequence[Trace]) -> bool:
        return sum(self.screen.fires(draft.memory, [trace]) for trace in traces) > 0.75 * len(traces)

    def _repaired(self, cluster: Cluster, diagnosis: Diagnosis, clusters: list[Cluster]) -> Draft | None:
        reason = "no operator fits it"
        try:
            for patch, rationale in repairs(cluster, clusters, self.screen.evidence):
                try:
                    memory = self.screen.repair(patch, cluster.traces)
                    later = tuple(_undelivered(diagnosis, own.component) for own in patches_of(patch)[1:])
                    return Draft(patch, memory, diagnosis, rationale, REPAIR_OPERATORS, later)
                except Screened as error:
                    reason = f"the last one was screened out, since {error}"
        except ValueError:  # A tool's name or error does not fit in an entry.
            reason = "its evidence does not fit in a patch"
        self.notes.append(f"No patch for “{diagnosis.summary}”: {reason}.")
        return None

    def _addressed(self, cluster: Cluster, diagnosis: Diagnosis, drafts: Sequence[Draft]) -> bool:
        """By a patch for this very cluster, or by one to its component that acts on most of its episodes."""
        return any(
            (draft.diagnosis is not None and draft.diagnosis.key == diagnosis.key)
            or (draft.patch.component == diagnosis.component and self._acts_on_most(draft, cluster.traces[:SAMPLED]))
            for draft in drafts
        )


def _undelivered(diagnosis: Diagnosis, component: Component) -> Diagnosis:
    """An operator writes a second patch only to deliver the skill of its first."""
    summary = "No rule would deliver the new skill when it is needed"
    return diagnosis.but(key=digest([diagnosis.key, component]), summary=summary, component=component)
