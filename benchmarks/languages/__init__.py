"""Short conversations in English and in another language, and the ledger that a side model keeps of each."""

from pathlib import Path
from typing import Any

import yaml

from nightschool.components.memory import Memory
from nightschool.components.working_memory import WorkingMemory
from nightschool.contract import Tool
from nightschool.harness.replay import Replayer
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Call, Observation, Step, Trace

FOLDER = Path(__file__).parent
READINGS = FOLDER / "readings.json"
"""A strong model's answers, given through the relay. The tests replay them."""
CONVERSATIONS: dict[str, Any] = yaml.safe_load((FOLDER / "conversations.yaml").read_text("utf-8"))
LEDGER, REPLAYER = Memory(working_memory=WorkingMemory(goals="ledger")), Replayer(Conventions(), 1000)

_ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}}
_TOOLS = tuple(
    Tool(f"{verb}_order", f"{verb.title()} an order.", _ORDER, writes=verb != "get")
    for verb in ("get", "cancel", "refund", "ship")
)


def traces() -> list[Trace]:
    """Each conversation twice. The ids are `NAME/English` and, for example, `NAME/German`."""
    return [
        Trace(id=f"{name}/{language}", conversation=True, tools=_TOOLS, steps=_steps(own["turns"], side))
        for name, own in CONVERSATIONS.items()
        for side, language in enumerate(("English", own["language"]))
    ]


def ledger(trace: Trace) -> list[list[Any]]:
    """The writes on the final ledger. While the ledger is in doubt, this gives the reason instead."""
    state = REPLAYER.steps(LEDGER, trace)[-1].after
    assert state
    rows = [
        [goal.tool, int(goal.arguments.get("order", 0)), goal.status, bool(goal.consent)]
        for goal in state.goals
        if goal.kind == "action"
    ]
    return [[state.unsure]] if state.unsure else rows


def _steps(turns: list[dict[str, Any]], side: int) -> tuple[Step, ...]:
    steps, heard = [], list[str]()
    for turn in turns:
        if "user" in turn:
            heard.append(turn["user"][side])
            continue
        calls = (Call(name=name, arguments={"order": n}, writes=name != "get_order") for name, n in _calls(turn))
        seen = tuple(Observation(call=call, content='{"ok": true}') for call in calls)
        text = turn["agent"][side] if "agent" in turn else ""
        steps.append(Step(user=tuple(heard), text=text, calls=tuple(own.call for own in seen), observations=seen))
        heard = []
    return (*steps, *([Step(user=tuple(heard))] if heard else []))


def _calls(turn: dict[str, Any]) -> list[Any]:
    return [turn["call"]] if "call" in turn else []
