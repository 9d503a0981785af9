"""The ledger tracker. The side model turns each user message into the calls that it asks for, in any language."""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from nightschool.components.words import clipped, has_question, phrases_of
from nightschool.components.working_memory import WorkingMemory
from nightschool.contract import Tool
from nightschool.harness.side import Ask, ask_for
from nightschool.harness.state.tracker import MAX_GOAL_LENGTH, MAX_GOALS, Goals, Unsure, marked, pending, resumed
from nightschool.traces.trace import Call, Goal, Reading, Request, Usage

INSTRUCTIONS_CHARACTERS, MESSAGE_CHARACTERS, RESULT_CHARACTERS = 8000, 4000, 500
RECENT_CHARACTERS = 8000
"""How much of the conversation the side model reads. What came before lives on in the ledger alone."""


class Ledger:
    def __init__(self, schema: WorkingMemory, tools: Sequence[Tool], instructions: str, runs_commands: bool) -> None:
        """With `runs_commands`, one of the tools is a shell or runs code, so an entry may name any command."""
        self._runs_commands = runs_commands
        self._schema, self._instructions, self._heard = schema, instructions, False
        self._tools = {tool.name: tool for tool in tools}
        self._conversation: list[str] = []

    def asks(self) -> bool:
        return self._schema.later_turns or not self._heard

    async def read(self, ask: Ask, goals: Goals, text: str) -> tuple[Reading | None, Usage]:
        document = {  # The parts that never change come first, so that a provider can cache them.
            "agent_instructions": clipped(self._instructions, INSTRUCTIONS_CHARACTERS),
            "tools": list(map(_described, self._tools.values())),
            "conversation": self._recent(),
            "ledger": list(map(_shown, goals)),
            "new_message": clipped(text, RECENT_CHARACTERS),
        }
        instructions = f"{_prompt()}\n{self._schema.ledger_notes}".strip()
        return await ask_for(Reading, ask, instructions, json.dumps(document, ensure_ascii=False))

    def hear(self, goals: Goals, text: str, reading: Reading | None) -> Goals:
        expected, self._heard = self.asks(), True
        self._conversation.append(f"user: {clipped(text, MESSAGE_CHARACTERS)}")
        if not expected:
            return resumed(goals)
        if reading is None or not reading.sure:
            raise Unsure("the side model was not sure" if reading else "the side model gave no usable answer")
        ledger = {goal.id: goal for goal in resumed(goals)}
        for entry in reading.entries:
            # A small model numbers its new entries itself.
            number = entry.id if entry.id and 1 <= entry.id <= len(goals) else len(ledger) + 1
            if number > MAX_GOALS:
                raise Unsure(f"the ledger is full at {MAX_GOALS} entries")
            ledger[number] = self._goal(number, entry)
        return tuple(ledger.values())

    def say(self, goals: Goals, text: str) -> Goals:
        self._conversation.append(f"agent: {clipped(text, MESSAGE_CHARACTERS)}")
        return goals if self.is_stop(goals, text) else marked(goals, pending(goals), "waiting", text)

    def observe(self, call: Call, content: str) -> None:
        self._conversation.append(f"call: {clipped(str(call), RESULT_CHARACTERS)}")
        self._conversation.append(f"result: {clipped(content, RESULT_CHARACTERS)}")

    def is_stop(self, goals: Goals, text: str) -> bool:
        """The words are not interpreted. To speak without asking, when a write could be made, is to give up on it."""
        return any(goal.ready and goal.kind == "action" for goal in goals) and not has_question(text)

    def bind(self, goals: Goals, call: Call) -> Goal | None:
        return bound(goals, call)

    def fulfils(self, goal: Goal, call: Call) -> bool:
        return is_receipt(goal, call)

    def _recent(self) -> list[str]:
        recent, room = [], RECENT_CHARACTERS
        for line in reversed(self._conversation):
            if (room := room - len(line)) < 0:
                break
            recent.append(line)
        return recent[::-1]

    def _goal(self, number: int, entry: Request) -> Goal:
        tool = self._tools.get(entry.tool)
        if not entry.tool or (self._tools and tool is None and not self._runs_commands):
            raise Unsure(f"the side model named a tool that the agent does not have: {entry.tool[:80]!r}")
        parameters = _parameters(tool) if tool else []
        settled = entry.status in ("withdrawn", "declined")
        return Goal(
            id=number,
            text=entry.what[:MAX_GOAL_LENGTH],
            kind="question" if tool and not tool.writes else "action",
            status=entry.status if entry.status in ("withdrawn", "declined") else "pending",
            evidence=entry.because[:MAX_GOAL_LENGTH] if settled else "",
            tool=entry.tool,
            arguments={key: value for key, value in entry.arguments.items() if key in parameters or not parameters},
            asked=entry.asked[:MAX_GOAL_LENGTH],
            consent="" if settled else entry.consent[:MAX_GOAL_LENGTH],
            ready=entry.status == "ready",
        )


def is_receipt(goal: Goal, call: Call) -> bool:
    """Whether the call is to the entry's tool, with every argument that the entry knows."""
    return goal.tool in call.names and all(
        set(phrases_of(value)) <= set(phrases_of(call.arguments.get(key))) for key, value in goal.arguments.items()
    )


def is_agreed(goal: Goal, call: Call) -> bool:
    """Stricter than a receipt: a yes to returning one item is no yes to returning that item and another."""
    known = goal.arguments.items()
    return goal.tool in call.names and all(
        set(phrases_of(v)) == set(phrases_of(call.arguments.get(k))) for k, v in known
    )


def bound(goals: Sequence[Goal], call: Call) -> Goal | None:
    """The entry that the call would close. Failing that, another tool's entry about the same thing."""
    values = set(phrases_of(call.arguments))

    def shared(goal: Goal) -> int:
        return len(values.intersection(phrases_of(goal.arguments)))

    def rank(goal: Goal) -> tuple[bool, int, bool, int]:
        return goal.status not in ("done", "withdrawn", "declined"), shared(goal), goal.ready, -goal.id

    fitting = [goal for goal in goals if is_receipt(goal, call)]
    return max(fitting or (g for g in goals if shared(g) and g.tool not in call.names), key=rank, default=None)


@cache
def _prompt() -> str:
    return (files(__package__) / "ledger.md").read_text("utf-8")


def _parameters(tool: Tool) -> list[str]:
    properties = tool.parameters.get("properties")
    return list(properties) if isinstance(properties, dict) else []


def _described(tool: Tool) -> str:
    kind = "write" if tool.writes else "read"
    return f"{tool.name}({', '.join(_parameters(tool))}) [{kind}] {clipped(tool.description, 200)}".strip()


def _shown(goal: Goal) -> dict[str, Any]:
    status = "ready" if goal.ready else "waiting" if goal.status == "pending" else goal.status
    entry = {"id": goal.id, "what": goal.text, "tool": goal.tool, "arguments": goal.arguments, "asked": goal.asked}
    return entry | {"status": status, "consent": goal.consent}
