"""Applying the retrieval policy to one event."""

from collections.abc import Collection
from dataclasses import dataclass, field

from nightschool.components.conditions import ConditionFailed, holds
from nightschool.components.entry import tokens
from nightschool.components.memory import Memory
from nightschool.components.retrieval import MIN_STRENGTH, Rule
from nightschool.components.skills import MAIN_FILE, Skill
from nightschool.harness.notes import filled_in, unfilled
from nightschool.harness.state.kernel import Kernel
from nightschool.traces.trace import Call, Delivery, Event, State

RESERVED_TOKENS = 100
"""The room under the cap that skills leave for a note and the next goal."""
MAX_PASSED_OVER = 5
NO_RULE = "no rule delivers it on this event"
ALREADY_READ = "already delivered before a write"
OVER_BUDGET = "over the token budget"
WEAK_LINK = "its link to this situation is too weak"
CONDITION_IS_FALSE = "the condition of rule {} is false"


def budget_of(memory: Memory, max_tokens: int) -> int:
    """The tokens that one request has for skills, under the cap on all that memory adds."""
    return min(memory.retrieval.max_tokens, max_tokens - min(RESERVED_TOKENS, max_tokens // 2))


@dataclass
class Parcel:
    """The skills for the next request, and those that were left out of it."""

    budget: int
    files: dict[str, str] | None = None
    """Where a delivered skill puts its files, for the agent to `recall`. None if the agent has no such tool."""
    texts: dict[str, str] = field(default_factory=dict)
    delivered: list[Delivery] = field(default_factory=list)
    passed_over: list[Delivery] = field(default_factory=list)

    def retrieve(
        self,
        memory: Memory,
        kernel: Kernel,
        event: Event,
        call: Call | None,
        error: str,
        read: Collection[str],
    ) -> None:
        """`read` names the skills that need not be delivered again."""
        if not memory.skills:
            return
        relevant = _named_by(memory, event, call, error)
        reasons = {skill.name: NO_RULE for skill in relevant[:MAX_PASSED_OVER]}
        names, failure = call.names if call else (), error if event == "tool_error" else None
        links = {skill: link for name in names for skill, link in memory.library.links_at(name, failure).items()}
        reasons |= {name: WEAK_LINK for name, link in links.items() if link.strength < MIN_STRENGTH}
        for rule in memory.retrieval.rules:
            if rule.event != event:
                continue
            objection = _objection(rule, kernel, call, error)
            matched = _matched(rule, memory, kernel, call, relevant)
            reasons |= {s.name: f"over the limit of rule {rule.name}" for s in matched[rule.limit :][:MAX_PASSED_OVER]}
            named = [memory.library[name] for name in rule.skills if name in memory.library]
            for skill in [*named, *matched[: rule.limit]]:
                reason = ALREADY_READ if skill.name in read else objection or self._add(skill, rule, call, kernel.state)
                reasons[skill.name] = reason
        self.passed_over += [
            Delivery(skill=name, event=event, reason=why) for name, why in reasons.items() if name not in self.texts
        ]

    def _add(self, skill: Skill, rule: Rule, call: Call | None, state: State) -> str:
        if skill.name not in self.texts:
            if missing := unfilled(skill.body or skill.description, state):
                return f"the field {missing[0]} is not filled"
            text = filled_in(skill.body or skill.description, call, state)
            files: dict[str, str] = {}
            if self.files is not None:
                text, files = _with_files(skill, text, self.budget)
            if tokens(text) + 1 > self.budget:
                return OVER_BUDGET
            if self.files is not None:
                self.files.update(files)
            self.budget -= tokens(text) + 1
            self.texts[skill.name] = text
            self.delivered.append(Delivery(skill=skill.name, event=rule.event, reason=rule.name))
        return ""


def _with_files(skill: Skill, text: str, budget: int) -> tuple[str, dict[str, str]]:
    """What the agent is shown of a skill, and what it can open. A skill that does not fit is itself a file."""
    files = {f"{skill.name}/{own.path}": own.text for own in skill.references}
    whole = f"{text}\nFiles that you can open with recall: {', '.join(files)}" if files else text
    if tokens(whole) + 1 <= budget:
        return whole, files
    path = f"{skill.name}/{MAIN_FILE}"
    return f'{skill.description}\nIf you have not yet read the file "{path}", open it with recall.', files | {
        path: whole
    }


def _named_by(memory: Memory, event: Event, call: Call | None, error: str) -> list[Skill]:
    if call is None:
        return []
    return memory.library.about_call(call.names, error if event == "tool_error" else None)


def _matched(rule: Rule, memory: Memory, kernel: Kernel, call: Call | None, relevant: list[Skill]) -> list[Skill]:
    if rule.match == "goal" and (goal := kernel.focus(call)):
        return memory.library.best_for(goal.text, rule.limit + 1)
    return relevant if rule.match == "metadata" else []


def _objection(rule: Rule, kernel: Kernel, call: Call | None, error: str) -> str:
    try:
        met = rule.when is None or holds(rule.when, kernel.facts(call, error))
    except ConditionFailed as failure:
        return f"the condition of rule {rule.name} could not be evaluated: {failure}"
    return "" if met else CONDITION_IS_FALSE.format(rule.name)
