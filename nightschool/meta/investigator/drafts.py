"""The investigator's drafts: building each from an earlier one, screening it, and replaying it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from nightschool.components.entry import tokens
from nightschool.components.memory import Component, Memory
from nightschool.components.patches import Change, patch_between, patches_of
from nightschool.errors import BadInput
from nightschool.frozen import digest
from nightschool.meta.diagnosis import Diagnosis
from nightschool.meta.investigator.actions import SeriesPart, WriteDraft
from nightschool.meta.investigator.advice import screen_advice, unguarded_writes
from nightschool.meta.investigator.casebook import Casebook
from nightschool.meta.investigator.documents import shortened
from nightschool.meta.screen import Rare, Screen, Screened, added_text, terms_in
from nightschool.traces.trace import Trace

LISTED_EPISODES = 30
KEPT_CITATIONS = 24


@dataclass(frozen=True)
class Written:
    name: str
    change: Change
    """From today's memory, with one patch for each component that differs."""
    diagnoses: dict[str, Diagnosis]
    """By component."""
    memory: Memory
    terms: tuple[str, ...] = ()
    """The rare values in it that its author calls the business's own."""

    @property
    def describes(self) -> bool:
        """Whether it reads requests by meaning, which replay cannot do without the side model."""
        return bool(self.memory.working_memory.triggers or self.memory.working_memory.described)

    def lines(self, today: Memory, vouched: bool) -> list[str]:
        """Those of its own lines that have one of its terms, or those that have none."""
        added = added_text(today, self.change).splitlines()
        return [line for line in added if bool(terms_in(line, self.terms)) == vouched]


@dataclass
class Drafts:
    screen: Screen
    casebook: Casebook
    author: str
    room_for_skills: int
    written: dict[str, Written] = field(default_factory=dict)
    refused: dict[str, Written] = field(default_factory=dict)
    """These can be neither tried nor submitted. They are kept so that one word need not cost a long lesson twice."""
    _terms: list[str] = field(default_factory=list)
    """All that were ever named, so that a revision need not name them again."""

    def write(self, asked: WriteDraft, seen: Sequence[Trace]) -> dict[str, Any]:
        """Screens a series and names it. `seen` is all that its author has seen at the bench."""
        evidence, (memory, diagnoses) = self.screen.evidence, self._base(asked.base)
        for step in sorted(asked.steps, key=lambda step: get_args(Component).index(step.patch.component)):
            diagnoses[step.patch.component] = self._diagnosis(step, diagnoses.get(step.patch.component))
            sources = [self.casebook.trace(cited.episode).id for cited in step.evidence]
            memory = _with_sources(step.patch.apply(memory), memory, sources)
        change = _change(evidence.memory, memory)
        if lacking := [patch.component for patch in patches_of(change) if patch.component not in diagnoses]:
            raise ValueError(f"add a step with a diagnosis and evidence for {lacking[0]}")
        vetted = "\n".join(line for own in self.written.values() for line in own.lines(evidence.memory, vouched=False))
        added = added_text(evidence.memory, change)
        self._terms += asked.terms
        terms = terms_in(added, self._terms)
        try:
            screen_advice(memory, added, evidence)
            memory = replace(self.screen, vetted=vetted, terms=terms).series(patches_of(change), seen)
        except Screened as error:
            name = f"R{len(self.refused) + 1}"
            self.refused[name] = Written(name, change, diagnoses, memory)
            appeal = ". If a value holds for all customers, keep it and name it in `terms`" * isinstance(error, Rare)
            raise Screened(f"{error}{appeal}. It is kept as the base {name}") from None
        draft = Written(f"D{len(self.written) + 1}", change, diagnoses, memory, terms)
        self.written[draft.name] = draft
        budget = min(memory.retrieval.max_tokens, self.room_for_skills)
        warnings = {
            "advised_writes_without_a_check": unguarded_writes(memory, evidence),
            f"skills_over_the_budget_of_{budget}_tokens": [s.name for s in memory.skills if tokens(s.body) >= budget],
        }
        acts = {"next": "Use preview to see where it speaks."} if draft.describes else self._replayed(memory)
        return {"draft": draft.name} | {key: value for key, value in warnings.items() if value} | acts

    def named(self, name: str) -> Written:
        if name not in self.written:
            raise ValueError(f"there is no draft {name!r}")
        return self.written[name]

    def _base(self, name: str) -> tuple[Memory, dict[str, Diagnosis]]:
        today = self.screen.evidence.memory
        if attempt := self.casebook.attempts.get(name):
            return attempt.change.apply(today), {own.component: own for own in attempt.diagnoses}
        if not name:
            return today, {}
        draft = self.refused.get(name) or self.named(name)
        return draft.memory, dict(draft.diagnoses)

    def _replayed(self, memory: Memory) -> dict[str, Any]:
        """Where it would have acted tonight, and what its fields come to, so that a wrong pattern costs no trial."""
        tonight, replayer = self.casebook.tonight, self.screen.evidence.replayer
        acts = [label for label, trace in tonight.items() if self.screen.fires(memory, [trace])]
        walks = {label: replayer.steps(memory, tonight[label]) for label in (acts or [*tonight])[:LISTED_EPISODES]}
        steps = [step for walk in walks.values() for step in walk]
        reasons = [f"{ruling.check}: {ruling.reason}" for step in steps for ruling in step.rulings]
        reasons += [passed.reason for step in steps for passed in step.passed_over]
        ends = {label: end.fields for label, walk in walks.items() if walk and (end := walk[-1].after)}
        return {
            "acts_in_failing": [label for label in acts if tonight[label].failed][:LISTED_EPISODES],
            "acts_in_passing": [label for label in acts if tonight[label].passed][:LISTED_EPISODES],
            "passing_episodes_with_a_write_held": self.screen.would_hold(memory),
            "conditions_that_could_not_be_evaluated": [*{r: 0 for r in reasons if "could not be evaluated" in r}][:5],
        } | ({"fields_in_replay": shortened(ends, 80, 12)} if memory.working_memory.fields else {})

    def _diagnosis(self, step: SeriesPart, earlier: Diagnosis | None) -> Diagnosis:
        cited = (self.casebook.citation(own, failing=False) for own in step.evidence)
        citations = tuple(dict.fromkeys([*(earlier.citations if earlier else ()), *cited]))[:KEPT_CITATIONS]
        summary = step.diagnosis or (earlier.summary if earlier else "")
        if not (summary and citations):
            raise ValueError(f"the first patch to {step.patch.component} needs a diagnosis and evidence")
        return Diagnosis(
            key=digest([step.patch.component, summary]),
            summary=summary,
            component=step.patch.component,
            episodes=len({cited.trace for cited in citations}),
            citations=citations,
            author=self.author,
        )


def _with_sources(memory: Memory, before: Memory, sources: Sequence[str]) -> Memory:
    """A skill's sources and a person's front matter are not the model's to write."""
    skills, known = [], {skill.name: skill for skill in before.skills}
    for skill in memory.skills:
        old = known.get(skill.name)
        new = skill.but(sources=old.sources if old else (), extra=old.extra if old else {})
        skills.append(new if new == old else new.but(sources=tuple(dict.fromkeys([*new.sources, *sources]))))
    return replace(memory, skills=tuple(skills))


def _change(today: Memory, memory: Memory) -> Change:
    """Drops whatever a draft restates, so that a patch which was turned down cannot return under another key."""
    if unknown := memory.unknown_triggers():
        raise ValueError(f"a condition names triggers.{unknown[0]}, and there is no such trigger")
    try:
        return patch_between(today, memory)
    except BadInput:
        raise Screened("it changes nothing") from None
