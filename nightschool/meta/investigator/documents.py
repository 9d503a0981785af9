"""Evidence as a meta model reads it: its prompts, and memory and episodes quoted as JSON data."""

import json
from importlib.resources import files
from typing import Any

from nightschool.components.conditions import MAX_LENGTH, VARIABLES
from nightschool.components.memory import Memory
from nightschool.components.patches import Change, patches_of
from nightschool.components.words import clipped
from nightschool.meta.investigator.actions import View
from nightschool.meta.screen import MAX_OPERATIONS, MAX_SKILL_TOKENS
from nightschool.traces.trace import State, Step, Trace

SHOWN_RESULT = 2500
"""The characters of a tool's result that are shown, unless the whole episode is asked for."""
_SAID = ("user", "agent_said", "agent_drafted", "results")


def prompt(name: str) -> str:
    variables = "\n".join(f"  {name} ({kind}): {meaning}" for name, (kind, meaning) in VARIABLES.items())
    limits = {"operations": MAX_OPERATIONS, "skill_tokens": MAX_SKILL_TOKENS, "condition_length": MAX_LENGTH}
    return (files(__package__) / "prompts" / f"{name}.md").read_text("utf-8").format(variables=variables, **limits)


def memory_document(memory: Memory) -> dict[str, Any]:
    parts = {
        name: getattr(memory, name).model_dump(mode="json") for name in ("working_memory", "retrieval", "checkers")
    }
    return parts | {"skills": [skill.model_dump(exclude={"sources", "extra"}) for skill in memory.skills]}


def change_document(change: Change) -> list[dict[str, Any]]:
    unseen = {"put": {"__all__": {"sources", "extra"}}}
    return [
        {"component": patch.component} | patch.model_dump(mode="json", exclude_defaults=True, exclude=unseen)
        for patch in patches_of(change)
    ]


def episode_document(
    trace: Trace, view: View = "whole", shown: int = SHOWN_RESULT, bare: bool = False
) -> dict[str, Any]:
    """A `bare` one has only what the user, the agent and the tools said, without memory's part."""
    about = {"task": trace.task, "score": trace.score, "grader": trace.feedback, "ending": trace.ending}
    about |= ({"harm": True} if trace.harm else {}) | corrections_document(trace)
    if view == "outcome":
        return about | {
            "user": [text for step in trace.steps for text in step.user],
            "writes": [str(seen.call) for _, seen in trace.observations() if seen.wrote and not seen.call.commands],
            "last_reply": [step.text or list(map(str, step.calls)) for step in trace.steps[-1:]],
        }
    steps = [_step(step, before) for step, before in zip(trace.steps, (Step(), *trace.steps), strict=False)]
    for result in (result for step in steps if view != "whole" for result in step.get("results", ())):
        result["content"] = clipped(result["content"], shown)
    if bare:
        steps = [{key: step[key] for key in _SAID if key in step} for step in steps]
    return about | {"length": len(steps), "steps": dict(enumerate(steps))}


def corrections_document(trace: Trace) -> dict[str, Any]:
    said = [{"step": own.step, "user_said": own.quote} for own in trace.corrections]
    return {"corrected": said} if said else {}


def state_document(state: State | None) -> dict[str, Any]:
    """What memory has read so far."""
    parts = {"triggers": list(state.triggers), "fields": state.fields, "in_doubt": state.doubts} if state else {}
    return {key: value for key, value in parts.items() if value}


def _step(step: Step, before: Step) -> dict[str, Any]:
    changed = step.after and (step.user or step.after != step.before)
    parts = {
        "user": step.user,
        "read_as": step.user and state_document(step.before),
        "memory_added": step.context and ("(the same again)" if step.context == before.context else step.context),
        "skills_delivered": [f"{d.skill} (rule {d.reason})" for d in step.delivered],
        "skills_passed_over": [f"{d.skill}: {d.reason}" for d in step.passed_over],
        "reminders": [f"{said.occasion}: {said.text or '(silent)'}" for said in step.reminders],
        "agent_said": step.text,
        "agent_drafted": [str(call) for call in step.calls],
        "cut_off_at_token_limit": bool(step.usage.cut_off),
        "outcome": step.action,
        "checks": [f"{r.check}: {r.passed} {r.reason}".strip() for r in step.rulings if r.reason or not r.passed],
        "results": [
            {"ok": o.ok, "content": o.content}
            | ({"bound_to_goal": o.goal} if step.before else {})
            | ({"kept_open_by": kept} if (kept := [r.check for r in o.rulings if not r.passed]) else {})
            for o in step.observations
        ],
        "goals_after": step.after and changed and list(map(str, step.after.goals)),
        "ledger_unsure": step.before and step.before.unsure,
        "phase_after": step.after and changed and step.after.phase,
        "fields_after": step.after and changed and step.after.fields,
    }
    return {key: value for key, value in parts.items() if value}


def shortened(value: Any, characters: int, entries: int) -> Any:
    if isinstance(value, str):
        return clipped(value, characters)
    if isinstance(value, dict):
        return {key: shortened(item, characters, entries) for key, item in value.items()}
    if isinstance(value, list | tuple):
        more = [f"[{len(value) - entries} more]"] if len(value) > entries else []
        return [*(shortened(item, characters, entries) for item in value[:entries]), *more]
    return value


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()
