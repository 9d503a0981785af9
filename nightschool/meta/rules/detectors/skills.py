"""Skills outside of errors: delivered to no purpose, followed into failure, or kept back."""

import re
from collections.abc import Iterator

from nightschool.components.skills import Skill
from nightschool.components.words import identifiers, mentions, stems
from nightschool.harness.retrieve import ALREADY_READ, CONDITION_IS_FALSE, WEAK_LINK
from nightschool.harness.state.phrases import declines
from nightschool.meta.evidence import Evidence
from nightschool.meta.reading import asked_for, final_goals, given, goals_before, named_tools
from nightschool.meta.signs import Kind, Sign
from nightschool.traces.trace import Delivery, Trace

_ORDERS_REFUSAL = re.compile(r"(?i)\b(decline|refuse|reject|deny|say (that )?you|tell (them|the \w+))\b")


def signs(trace: Trace, evidence: Evidence) -> Iterator[Sign]:
    library = evidence.memory_of(trace).library
    read, meant = set[str](), {ALREADY_READ, WEAK_LINK, *_alternatives(trace, evidence)}
    for index, step in enumerate(trace.steps):
        for delivery in step.delivered:
            read.add(delivery.skill)
            if delivery.skill in library and (
                sign := _delivered(library[delivery.skill], delivery, trace, evidence, index)
            ):
                yield sign
        for left in step.passed_over:
            if left.event != "tool_error" and left.reason not in meant and left.skill not in read:
                yield Sign(Kind.NOT_DELIVERED, max(index - 1, 0), left.reason, left.skill)
    if not trace.failed:
        return
    # A skill that names no tool and no error can only come by a rule of its own.
    # Where such a rule has chosen one, as for this customer's company, the others were meant to stay silent.
    ruled = {skill.name for skill in evidence.memory_of(trace).skills if not skill.tools and not skill.errors}
    for goal in final_goals(trace) if not ruled & read else ():
        for skill in library.best_for(goal.text, 1):
            if skill.name in ruled:
                yield Sign(Kind.NOT_DELIVERED, len(trace.steps) - 1, f"it matches the goal: {goal.text}", skill.name)


def _alternatives(trace: Trace, evidence: Evidence) -> list[str]:
    """Where one conditional rule spoke on a turn, as for this customer's company, the others were right not to."""
    rules = [rule.name for rule in evidence.memory_of(trace).retrieval.rules if rule.event == "turn" and rule.when]
    spoke = any(delivery.reason in rules for step in trace.steps for delivery in step.delivered)
    return [CONDITION_IS_FALSE.format(rule) for rule in rules if spoke]


def _delivered(skill: Skill, delivery: Delivery, trace: Trace, evidence: Evidence, index: int) -> Sign | None:
    step, previous = trace.steps[index], trace.steps[max(index - 1, 0)]
    tools, said = (
        evidence.tools.values(),
        f"{skill.body[:150]} Then: {', '.join(map(str, step.calls)) or step.text}",
    )
    if not _on_topic(skill, delivery, trace, evidence, index):
        # Blamed at the step before, since the delivery is the cause of whatever this step does.
        return (
            Sign(Kind.OFF_TOPIC, max(index - 1, 0), said[:300], delivery.reason)
            if _strayed(trace, evidence, index)
            else None
        )
    if _gave_bad_value(skill, trace, index) or (
        declines(step.text) and _ORDERS_REFUSAL.search(skill.body) and trace.failed
    ):
        return Sign(Kind.MISLED, max(index - 1, 0), said[:300], skill.name)
    if any(placeholder in step.context for placeholder in re.findall(r"\{\w+\}", skill.body)):
        return Sign(Kind.UNHELPFUL, max(index - 1, 0), said[:300], skill.name)
    if delivery.event == "tool_error":
        return None
    was_right = delivery.event != "drafted_write" or all(asked_for(c, previous, tools) for c in previous.calls)
    prompted = not step.calls or any(
        call.name in named_tools(skill.body, tools) or mentions(skill.body, call.arguments) for call in step.calls
    )
    if was_right and prompted and _strayed(trace, evidence, index):
        return Sign(Kind.MISLED, max(index - 1, 0), said[:300], skill.name)
    return None


def _gave_bad_value(skill: Skill, trace: Trace, index: int) -> bool:
    """Whether the next call took an id from the skill's own text that nothing in this episode gave."""
    values = (value for call in trace.steps[index].calls for value in call.arguments.values())
    return any(identifiers(str(v)) and mentions(skill.body, v) and not given(v, trace, index) for v in values)


def _on_topic(skill: Skill, delivery: Delivery, trace: Trace, evidence: Evidence, index: int) -> bool:
    if delivery.event in ("after_read", "tool_result") and not skill.tools and not skill.errors:
        return True  # It is about the result at hand, whatever the goal.
    step, previous = trace.steps[index], trace.steps[index - 1] if index else None
    errors = [seen for seen in previous.observations if not seen.ok] if previous else []
    if any(skill in evidence.memory.library.about_error(seen.call.name, seen.content) for seen in errors):
        return True
    drafted = previous.calls if previous and delivery.event == "drafted_write" else ()
    if any(skill in evidence.memory.library.about_tool(call.name) for call in drafted):
        return True
    if delivery.event == "drafted_write" and previous and skill.tools:
        return any(call.name in skill.tools for call in previous.calls)
    focus = " ".join([goal.text for goal in goals_before(step) if goal.status == "pending"][:1])
    if skill.tools:
        return not set(skill.tools).isdisjoint(named_tools(focus, evidence.tools.values()))
    return not skill.errors and bool(stems(focus) & stems(f"{skill.name} {skill.description}"))


def _strayed(trace: Trace, evidence: Evidence, index: int) -> bool:
    """Whether a step stopped short, wrote what was not asked, made a value up, or began a fruitless detour."""
    step = trace.steps[index]
    writes = [call for call in step.calls if call.writes]
    if not writes:
        waiting = {goal.id for goal in goals_before(step) if goal.status == "pending"}
        return any(goal.id in waiting and goal.status != "done" for goal in final_goals(trace))
    return any(
        not asked_for(call, step, evidence.tools.values())
        or not all(given(value, trace, index) for value in call.arguments.values() if not isinstance(value, bool))
        for call in writes
    )
