"""The screens: what can be known of a patch at no model cost."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

from nightschool.components.checkers import Check
from nightschool.components.entry import tokens
from nightschool.components.memory import Memory
from nightschool.components.patches import (
    Change,
    Patch,
    PatchMisfit,
    WorkingMemoryPatch,
    change_of,
    patch_key,
    patches_of,
    touches_pinned,
)
from nightschool.components.skills import Skill
from nightschool.components.words import mentions, stems
from nightschool.components.working_memory import Runbook
from nightschool.meta.diagnosis import Origin
from nightschool.meta.evidence import Evidence
from nightschool.meta.leaks import leaked
from nightschool.meta.personal import personal_data
from nightschool.meta.provenance import Provenance
from nightschool.traces.redact import PLACEHOLDER
from nightschool.traces.trace import Trace

MAX_OPERATIONS = 40
MAX_PATCH_TOKENS = 40_000
MAX_SKILL_TOKENS = 3000
LISTED_VALUES = 60


class Screened(ValueError):
    """Why a patch goes no further. A meta model is shown this, so it names nothing held out."""


class Rare(Screened):
    """It holds values that few tasks show. Counting cannot tell a customer's name from that of a rare product."""


@dataclass(frozen=True)
class Screen:
    evidence: Evidence
    pinned: Sequence[str]
    tried: Collection[str]
    """The keys of the patches already gated on this parent, or rejected by a person."""
    rejected: Collection[str] = ()
    """The keys of those rejected by a person, which may not return as part of a series either."""
    vetted: str = ""
    """Text that passed with nobody vouching for it. When a trial repeats a value of it, that is not the task's own."""
    terms: Sequence[str] = ()
    """Values that few tasks show, and that the patch's author calls the business's own, such as a product's name."""
    trusted_tools: Collection[str] = ()

    def edit(self, patch: Change) -> Memory:
        """The screens that a person's own edit faces too. Gives the patched memory."""
        if pinned := touches_pinned(patch, self.pinned):
            raise Screened(f"it changes {', '.join(pinned)}, which memory.pinned protects")
        try:
            candidate = patch.apply(self.evidence.memory)
        except PatchMisfit as error:
            raise Screened(str(error)) from None
        if candidate == self.evidence.memory:
            raise Screened("it changes nothing")
        if patch_key(patch) in self.tried:
            raise Screened("the same patch has been tried on this version")
        if any(patch_key(own) in self.rejected for own in patches_of(patch)):
            raise Screened("a person has rejected one of its patches")
        values = leaked(added_text(self.evidence.memory, patch), self.evidence)
        if values := self._unvouched([literal for literal in values if not mentions(self.vetted, literal)]):
            raise Rare(f"it holds {values[0]!r}, which belongs to one task and cannot help on others{_others(values)}")
        return candidate

    def series(self, patches: Sequence[Patch], trials: Sequence[Trace]) -> Memory:
        """All the screens. `trials` are episodes of earlier drafts, from which the author may have copied too."""
        evidence = self.evidence
        wider = Evidence(evidence.memory, [*evidence.whole, *trials], evidence.replayer)
        return replace(self, evidence=wider).repair(change_of(patches), wider.traces)

    def repair(self, change: Change, traces: Sequence[Trace]) -> Memory:
        """The screens for a change that no person wrote. It must act in one of the traces."""
        for patch in patches_of(change):
            _check_size(patch)
        candidate = self.edit(change)
        text, advice = added_text(self.evidence.memory, change), advice_in(self.evidence.memory, change)
        if text and (own := self._unvouched(personal_data(text, list(self.evidence.by_task.values())))):
            raise Rare(
                f"it holds {own[0]!r}, which may be personal data{_others(own)}. "
                "Describe the kind of value in its place"
            )
        if text and (reason := Provenance(self.evidence.whole, self.trusted_tools).planted(text, advice)):
            raise Screened(reason)
        if not self.fires(candidate, traces):
            entries = (entry for patch in patches_of(change) for entry in patch.put)
            idle = any(isinstance(entry, Check) and entry.kind == "completion" for entry in entries)
            hint = " (a completion check acts only through a board or a stop rule)" if idle else ""
            raise Screened(f"replayed over the episodes, it changes no request and holds no call{hint}")
        return candidate

    def fires(self, candidate: Memory, traces: Sequence[Trace]) -> bool:
        return any(self.evidence.replayer.fires(self.evidence.memory, candidate, trace) for trace in traces)

    def needed(self, changes: Sequence[Change], trials: Sequence[Trace]) -> list[int]:
        """The places of the changes without which the series would act differently in some episode."""
        evidence, kept = self.evidence, list(range(len(changes)))

        def applied(places: Sequence[int]) -> Memory:
            return reduce(lambda memory, place: changes[place].apply(memory), places, evidence.memory)

        whole = applied(kept)
        for place in reversed(range(len(changes))):
            others = [other for other in kept if other != place]
            with suppress(PatchMisfit):  # A later change needs this one.
                memory = applied(others)
                if others and not any(evidence.replayer.fires(whole, memory, t) for t in (*trials, *evidence.traces)):
                    kept = others
        return kept

    def origins(self, change: Change, trials: Sequence[Trace] = ()) -> tuple[Origin, ...]:
        provenance = Provenance([*self.evidence.whole, *trials], self.trusted_tools)
        return provenance.origins(added_text(self.evidence.memory, change))

    def would_hold(self, candidate: Memory) -> int:
        """The passing episodes in which the candidate would have held a write."""
        replayer, parent = self.evidence.replayer, self.evidence.memory
        return sum(replayer.holds_more(parent, candidate, trace) for trace in self.evidence.passing)

    def _unvouched(self, values: Sequence[str]) -> list[str]:
        """Nobody can vouch for an address or a masked value."""
        vouched = "\n".join(self.terms)
        return [own for own in values if "@" in own or PLACEHOLDER.search(own) or not _has_term(vouched, own)]


def _has_term(text: str, term: str) -> bool:
    """The screen for personal data reads a hyphen as a space, so whatever answers it must do the same."""
    return mentions(text.replace("-", " "), term.replace("-", " ").strip())


def terms_in(text: str, terms: Iterable[str]) -> tuple[str, ...]:
    return tuple(term for term in dict.fromkeys(terms) if _has_term(text, term))


def _others(values: Sequence[str]) -> str:
    return f" (the same goes for {', '.join(map(repr, values[1:LISTED_VALUES]))})" if values[1:] else ""


def _check_size(patch: Patch) -> None:
    if (operations := len(patch.put) + len(patch.remove)) > MAX_OPERATIONS:
        raise Screened(f"it has more than {MAX_OPERATIONS} operations ({operations})")
    if (size := tokens(patch.model_dump_json())) > MAX_PATCH_TOKENS:
        raise Screened(f"it is longer than {MAX_PATCH_TOKENS} tokens ({size})")
    for skill in (entry for entry in patch.put if isinstance(entry, Skill)):
        if tokens(skill.body) > MAX_SKILL_TOKENS:
            raise Screened(f"a skill's body is longer than {MAX_SKILL_TOKENS} tokens ({skill.name})")
        if not all(map(stems, skill.errors)):
            raise Screened("one of a skill's errors has no word in it, and would match any error")


def advice_in(parent: Memory, change: Change) -> str:
    """The new lines of a change that the agent may be shown."""
    entries = [entry for patch in patches_of(change) for entry in patch.put]
    texts = [entry.body or entry.description for entry in entries if isinstance(entry, Skill)]
    texts += [own.text for entry in entries if isinstance(entry, Skill) for own in entry.references]
    texts += [f"{entry.message}\n{entry.first}" for entry in entries if isinstance(entry, Check)]
    texts += [phase.do for entry in entries if isinstance(entry, Runbook) for phase in entry.phases]
    added = added_text(parent, change)
    return "\n".join(line for text in texts for line in text.splitlines() if line in added)


def added_text(parent: Memory, change: Change) -> str:
    """The patch's own words: no source ids, and no lines that the parent has already."""
    files = (text for skill in parent.skills for text in (skill.body, *(own.text for own in skill.references)))
    known = {line.strip() for text in files for line in text.splitlines()}
    values = [entry.model_dump(exclude={"sources", "extra"}) for patch in patches_of(change) for entry in patch.put]
    notes = [patch.ledger_notes for patch in patches_of(change) if isinstance(patch, WorkingMemoryPatch)]
    return "\n".join(
        line for text in _texts([values, notes]) for line in text.splitlines() if line.strip() not in known
    )


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list | tuple):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []
