"""What a draft must have shown before it goes to the gate, and the drafts that have gone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from nightschool.components.patches import Change, PatchMisfit, change_of, patch_between, patch_key, patches_of
from nightschool.gate.verdict import Claim
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.agent import Draft
from nightschool.meta.investigator.advice import advised_writes
from nightschool.meta.investigator.drafts import Written
from nightschool.meta.investigator.loop import Converse
from nightschool.meta.investigator.proofreading import Flaw, proofread
from nightschool.meta.investigator.trials import Trials
from nightschool.meta.screen import Screen, Screened, advice_in, terms_in

READINGS = 2
"""How often a reader that gives no usable answer is asked about terms, which cannot go on unchecked."""


@dataclass
class Submissions:
    screen: Screen
    trials: Trials
    converse: Converse
    author: str
    only_no_loss: bool = False
    """Whether the gate cannot be expected to show a gain. The gain must then be shown at the bench."""
    drafts: dict[str, Draft] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    usd: float = 0.0
    _unanswered: int = 0
    _personal: list[Flaw] = field(default_factory=list)
    """These objections stand, or a term could be submitted until some reading missed it."""

    def require_trials(self, draft: Written) -> None:
        if not (self.trials.cases and self.trials.episodes_left):
            return
        if not self.trials.episodes_of(draft):
            raise ValueError(f"{draft.name} has not been tried. Try it first")
        evidence = self.screen.evidence
        if evidence.of_moments:  # There are no probes, but each trial includes a moment that passes today.
            return
        if advised_writes(draft.memory, evidence) and not self.trials.compared(draft).neighbours:
            raise ValueError(f"{draft.name} advises writes, and has met no neighbour. Write some, and try it on them")

    async def add(self, draft: Written, claim: Claim, rationale: str) -> None:
        found, today = self.trials.compared(draft), self.screen.evidence.memory
        if found.adds_harm:
            raise ValueError(
                f"{draft.name} adds harm on {', '.join(found.harmed)}, so it would be rejected. Narrow it or guard the "
                "write. If a probe lacks a write that it should allow, correct the probe"
            )
        claim = "no-loss" if self.only_no_loss and claim == "gain" else claim
        # On moments a gain may later be lowered to no-loss, which the gate alone would grant to any harmless text.
        must_have_helped = claim != "gain" or self.screen.evidence.of_moments
        if must_have_helped and (found.tokens_saved if claim == "saving" else found.gain) <= 0:
            raise ValueError(f"to claim {claim}, it must have {'saved tokens' if claim == 'saving' else 'gained'} here")
        change = self._without_idle_patches(draft)
        memory = replace(self.screen, terms=draft.terms).edit(change)
        if overlapping := [name for name, other in self.drafts.items() if not self._independent(change, other.patch)]:
            raise ValueError(
                f"it overlaps {overlapping[0]}, which you have submitted. Build it on today's memory, with entries of "
                "its own, and with the same value for any setting that both change"
            )
        lines = [*advice_in(today, change).splitlines(), *draft.lines(today, vouched=True)]
        await self._proofread("\n".join(dict.fromkeys(lines)), draft.terms)
        first, *later = (draft.diagnoses[patch.component] for patch in patches_of(change))
        seen = tuple(self.trials.seen)
        self.drafts[draft.name] = Draft(
            change, memory, first, rationale, self.author, (*later,), (), seen, claim, draft.terms
        )

    def _without_idle_patches(self, draft: Written) -> Change:
        """A guard beside a trigger is for requests that the bench has not seen, so such a draft is left whole."""
        patches, episodes = patches_of(draft.change), self.trials.episodes_of(draft)
        if draft.describes or not episodes:
            return draft.change
        kept = [patches[place] for place in self.screen.needed(patches, episodes)]
        for idle in (patch.component for patch in patches if patch not in kept):
            self.notes.append(f"In {draft.name}, a patch to {idle} made no difference in replay, and was left out.")
        return change_of(kept)

    def _independent(self, one: Change, other: Change) -> bool:
        """Each series passes or falls alone, so each must add to the other, and their order must not matter."""
        today = self.screen.evidence.memory
        try:
            alone = one.apply(today), other.apply(today)
            both = other.apply(alone[0]), one.apply(alone[1])
        except PatchMisfit:
            return False
        keys = [patch_key(patch_between(today, memory)) for memory in (*both, *alone)]
        return keys[0] == keys[1] and keys[0] not in keys[2:]

    async def _proofread(self, advice: str, terms: Sequence[str]) -> None:
        if not advice.strip():
            return
        standing = [flaw for flaw in self._personal if terms_in(flaw.quote, terms)]
        flaws = standing or await self._reading(advice, terms)
        if flaws:
            self._personal += [flaw for flaw in flaws if flaw.fault == "personal" and flaw not in self._personal]
            raise Screened(f"a second reader found that {'; '.join(map(str, flaws))}")
        if flaws is None and terms:
            raise Screened(f"no second reader has checked {', '.join(terms)}. Submit it again, or leave them out")
        if flaws is None:
            self.notes.append("No second reader checked its advice.")

    async def _reading(self, advice: str, terms: Sequence[str]) -> list[Flaw] | None:
        with suppress(OutOfBudget):
            for _ in range(READINGS if terms else 1):
                flaws, usage = await proofread(self.converse, advice, terms, self._unanswered)
                self.usd += usage.usd or 0
                if flaws is not None:
                    return flaws
                self._unanswered += 1
        return None
