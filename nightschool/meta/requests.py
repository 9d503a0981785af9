"""Evidence as a meta model reads it: quoted as JSON data, and for a diagnosis cut to fit around the signs."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from nightschool.components.conditions import MAX_LENGTH, VARIABLES
from nightschool.components.entry import tokens
from nightschool.components.memory import Memory
from nightschool.components.patches import MAX_SERIES
from nightschool.errors import BadInput
from nightschool.meta.clusters import Cluster
from nightschool.meta.evidence import Evidence
from nightschool.meta.reading import parameters_of
from nightschool.meta.screen import MAX_OPERATIONS, MAX_PATCH_TOKENS, MAX_SKILL_TOKENS
from nightschool.traces.chat import Message
from nightschool.traces.trace import Step, Trace

ROOM_FOR_REPLIES = 0.3
"""The share of the context that is left for answers and corrections."""

# Failing episodes, steps kept on each side of a cited one, characters of a text, entries of a list.
_SIZES = (
    (3, 50, 50_000, 500),
    (3, 25, 10_000, 100),
    (3, 12, 3000, 50),
    (3, 12, 1200, 30),
    (3, 6, 500, 20),
    (3, 3, 300, 12),
    (2, 2, 200, 8),
    (1, 1, 150, 4),
    (1, 0, 80, 2),
)


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    schema: dict[str, Any]
    shown: dict[str, tuple[Trace, set[int]]]
    """By label, each failing episode and the steps of it that may be cited."""


def request_for(cluster: Cluster, evidence: Evidence, schema: dict[str, Any], context: int) -> Request:
    """The request to diagnose a cluster."""
    system = f"{prompt('memory')}\n{prompt('diagnose')}\nSchema:\n{as_json(schema)}"
    for episodes, reach, characters, entries in _SIZES:
        shown = {
            f"F{number}": (trace, _near(trace, sign.step, reach))
            for number, (trace, sign) in enumerate(cluster.members[:episodes], 1)
        }
        document = shortened(_document(cluster, evidence, shown, reach), characters, entries)
        if tokens(system + as_json(document)) <= context * (1 - ROOM_FOR_REPLIES):
            messages = [{"role": "system", "content": system}, {"role": "user", "content": as_json(document)}]
            return Request(messages, schema, shown)
    raise BadInput(f"meta.context_tokens ({context}) is too small for even one step of evidence. Raise it.")


def prompt(name: str) -> str:
    variables = "\n".join(f"  {name} ({kind}): {meaning}" for name, (kind, meaning) in VARIABLES.items())
    limits = {"operations": MAX_OPERATIONS, "skill_tokens": MAX_SKILL_TOKENS, "condition_length": MAX_LENGTH}
    limits |= {"patch_tokens": MAX_PATCH_TOKENS, "series": MAX_SERIES}
    return (files(__package__) / "prompts" / f"{name}.md").read_text("utf-8").format(variables=variables, **limits)


def _document(
    cluster: Cluster, evidence: Evidence, shown: dict[str, tuple[Trace, set[int]]], reach: int
) -> dict[str, Any]:
    found, first, memory = cluster.diagnosis(), cluster.traces[0], evidence.memory
    steps = [step for trace, _ in shown.values() for step in trace.steps]
    met = {delivery.skill for step in steps for delivery in (*step.delivered, *step.passed_over)}
    used = {call.name for step in steps for call in step.calls}
    passes = [trace for trace in evidence.siblings(first) if trace.passed] or evidence.passing
    return {
        "detectors": {
            "sign": found.summary,
            "guess": found.cause or found.component,
            "in_failing": f"{found.episodes} of {len(evidence.failing)}",
            "in_passing": f"{found.passing} of {len(evidence.passing)}",
            "at": [
                {"episode": label, "step": sign.step} for label, (_, sign) in zip(shown, cluster.members, strict=False)
            ],
        },
        "instructions": first.instructions,
        "user_answers": first.conversation,
        "tools": [
            {
                "name": t.name,
                "writes": t.writes,
                "about": t.description,
                "arguments": {key: schema.get("type") for key, schema in parameters_of(t).items()},
            }
            for t in sorted(evidence.tools.values(), key=lambda tool: tool.name not in used)
        ],
        "memory": memory_document(memory, first=met),
        "failing": {label: episode_document(trace, kept) for label, (trace, kept) in shown.items()},
        "passing": [
            episode_document(trace, _near(trace, len(trace.steps) - 1, reach)) for trace in passes[: int(reach > 1)]
        ],
    }


def memory_document(memory: Memory, first: Collection[str] = ()) -> dict[str, Any]:
    """The skills named in `first` lead the list, so that they survive if it is cut."""
    skills = sorted(memory.skills, key=lambda skill: skill.name not in first)
    parts = {
        name: getattr(memory, name).model_dump(mode="json") for name in ("working_memory", "retrieval", "checkers")
    }
    return parts | {"skills": [skill.model_dump(exclude={"sources", "extra"}) for skill in skills]}


def _near(trace: Trace, step: int, reach: int) -> set[int]:
    return {index for index in range(len(trace.steps)) if abs(index - step) <= reach or index == 0}


def episode_document(trace: Trace, kept: set[int] | None = None) -> dict[str, Any]:
    steps = {str(index): _step(step) for index, step in enumerate(trace.steps) if kept is None or index in kept}
    return {
        "score": trace.score,
        "grader": trace.feedback,
        "ending": trace.ending,
        "length": len(trace.steps),
        "steps": steps,
    }


def _step(step: Step) -> dict[str, Any]:
    changed = step.after and (step.user or step.after != step.before)
    parts = {
        "user": step.user,
        "memory_added": step.context,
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
        "phase_after": step.after and changed and step.after.phase,
        "fields_after": step.after and changed and step.after.fields,
    }
    return {key: value for key, value in parts.items() if value}


def shortened(value: Any, characters: int, entries: int) -> Any:
    if isinstance(value, str):
        half = characters // 2  # An error's cause is as often at its end as at its start.
        return value if len(value) <= characters else f"{value[:half]}…[{len(value) - 2 * half} more]…{value[-half:]}"
    if isinstance(value, dict):
        # The agent's instructions hold the rules that it broke, so they get more room than other texts.
        return {k: shortened(v, characters * (6 if k == "instructions" else 1), entries) for k, v in value.items()}
    if isinstance(value, list | tuple):
        more = [f"[{len(value) - entries} more]"] if len(value) > entries else []
        return [*(shortened(item, characters, entries) for item in value[:entries]), *more]
    return value


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()
