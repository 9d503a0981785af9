"""Every word that memory adds to a request."""

import json
import re
from collections.abc import Sequence

from nightschool.components.entry import tokens
from nightschool.components.working_memory import WorkingMemory
from nightschool.traces.trace import Call, Goal, State

FINISHED = "All requests are done."
WRITES_HELD = "Only your reads were executed."
ONLY_READS_RAN = f"{WRITES_HELD} If a write is needed, make it now, with the values that they gave."
_PLACEHOLDER = re.compile(r"\{(fields\.)?(\w+)\}")
_CHOICE = "Ask the user, or decline with a reason, if that is the right thing to do."


def show(schema: WorkingMemory, state: State, conversation: bool, stumbled: bool) -> str:
    """After an error on the next goal, naming that goal again would only invite the same call."""
    lines = []
    if schema.board != "off":
        lines += [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in state.fields.items()]
    if state.unsure:
        return "\n".join(lines)
    if schema.board == "all":
        lines += [f"[{goal.status}] {goal.text}" for goal in state.goals]
    if schema.board != "off" and state.open and not stumbled:
        lines += [_CHOICE] if conversation else []
        lines.append(f"Next request: {state.open[0].text}")
    if schema.tell_when_finished and state.goals and all(g.status not in ("pending", "waiting") for g in state.goals):
        blocked = any(goal.status != "done" for goal in state.goals)
        lines.append("All other requests are done." if blocked else FINISHED)
    return "\n".join(lines)


def not_executed(calls: Sequence[Call]) -> str:
    """It does not quote the calls, because a small model then writes them again."""
    return (
        f"The {'calls that you drafted were' if calls[1:] else 'write that you drafted was'} not executed. Draft again."
    )


def not_finished(goal: Goal | None, schema: WorkingMemory, conversation: bool) -> str:
    """With no goal, the stop was held for a runbook, or for a skill that the agent had not read."""
    if goal is None:
        return "Before you finish:"
    if schema.board != "off":
        return "Not finished yet."
    return f"Not finished yet: {goal.text}" + (f" {_CHOICE}" if conversation else "")


def filled_in(template: str, call: Call | None, state: State) -> str:
    """Plain substitution of `{argument}` and `{fields.name}`, never `str.format`, which can reach attributes.

    A sentence that names an unfilled field is left out, since a small model would copy the placeholder.
    """

    def value(match: re.Match[str]) -> str:
        if match[1]:
            return _spelled(state.fields[match[2]])
        return str(call.arguments[match[2]])[:200] if call and match[2] in call.arguments else match[0]

    sentences = re.split(r"(?<=[.!?]\s)", template)
    return _PLACEHOLDER.sub(value, "".join(own for own in sentences if not unfilled(own, state)))


def unfilled(template: str, state: State) -> list[str]:
    """The fields that a text names and the state lacks."""
    return [name for is_field, name in _PLACEHOLDER.findall(template) if is_field and name not in state.fields]


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).removesuffix(".0")


def compose(note: str, board: str, advice: Sequence[str], max_tokens: int) -> str:
    """Advice comes last, where a model heeds it most. The cap cuts the board first, from its top."""
    others = tokens("\n".join([note, *advice])) + 1
    lines = board.splitlines()
    while lines and others + tokens("\n".join(lines)) > max_tokens:
        del lines[0]
    text = "\n".join(filter(None, [note, *lines, *advice]))
    return text.encode(errors="replace")[: max_tokens * 4].decode(errors="ignore")
