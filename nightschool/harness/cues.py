"""When a reminder is due, and what the verified state has to say then."""

from collections import Counter
from typing import NamedTuple

from nightschool.components.retrieval import Reminders
from nightschool.components.words import error_message
from nightschool.harness.state.kernel import signature
from nightschool.traces.trace import Call, Cue, Goal, Observation, Occasion, State

NEGLECTED_AFTER = 4
"""Steps in which no call was made for the oldest open goal."""


class Due(NamedTuple):
    occasion: Occasion
    text: str
    """From the state alone. Empty if it has nothing to add."""


class Cues:
    def __init__(self, policy: Reminders) -> None:
        self._policy = policy
        self._last: dict[str, tuple[bool, int]] = {}
        self._failures: Counter[str] = Counter()
        self._raised: dict[Cue, tuple[str, int | None]] = {}
        """For each cue since the last request, a warning, or else the goal to recall."""
        self._steps = self._idle = 0
        self._oldest: int | None = None

    def observe(self, seen: Observation, state: State) -> None:
        call, outcome = signature(seen.call), (seen.ok, hash(seen.content))
        before, self._last[call] = self._last.get(call), outcome
        if seen.goal == self._oldest:
            self._idle = -1
        if not seen.ok:
            self._failures[call] += 1
            said = error_message(seen.content)[:200]
            if (times := self._failures[call]) > 1:
                warning = f"That call has failed {times} times, so do something else first: {said}"
                self._raised["tool_error"] = self._raised["repeated_call"] = warning, None
            else:
                self._raised["tool_error"] = "", seen.goal
        elif before == outcome or (before and before[0] and seen.call.writes):  # A read that changes is polling.
            self._raised["repeated_call"] = f"That call had already been made. {_summary(state)}", None

    def before_request(self, state: State) -> Due | None:
        """Called once for each request."""
        raised, self._raised = self._raised, {}
        oldest = next((goal for goal in state.open if goal.kind == "action"), None)
        self._idle = self._idle + 1 if oldest and oldest.id == self._oldest else 0
        self._oldest, self._steps = oldest.id if oldest else None, self._steps + 1
        if self._idle >= NEGLECTED_AFTER:
            raised["neglected_goal"], self._idle = ("", self._oldest), 0
        for cue, (warning, about) in raised.items():
            if cue in self._policy.cues:
                goal = next((goal for goal in state.open if goal.id == about), None)
                return self._due(cue, _still_open(goal) if goal else warning, state)
        if self._policy.every and self._steps % self._policy.every == 0:
            # Before anything is closed, the request itself is the best reminder.
            underway = oldest and len(state.open) < len(state.goals)
            return self._due("interval", _summary(state) if underway else "", state)
        return None

    def on_draft(self, call: Call, goal: Goal | None, state: State) -> Due | None:
        if "drafted_write" not in self._policy.cues:
            return None
        text = ""
        if self._last.get(signature(call), (False, 0))[0]:
            text = f"That write has already succeeded. {_summary(state)}"
        elif goal and goal.status in ("withdrawn", "declined"):
            text = f"That request was {goal.status}: {goal.text}"
        return self._due("drafted_write", text, state)

    def _due(self, occasion: Occasion, text: str, state: State) -> Due:
        return Due(occasion, text or (_summary(state) if self._policy.always else ""))


def _summary(state: State) -> str:
    return _still_open(state.open[0]) if state.open else "No request is open."


def _still_open(goal: Goal) -> str:
    return f"Still open: {goal.text}"
