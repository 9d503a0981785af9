"""The step: retrieve, show, review, observe. It knows nothing of messages, models or files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nightschool.components.memory import Memory
from nightschool.contract import Tool
from nightschool.harness import board
from nightschool.harness.goals import claims_completion, has_question
from nightschool.harness.kernel import Kernel, signature
from nightschool.harness.retrieve import Parcel
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Action, Call, Event, Ruling, State, Step, Usage

MAX_HOLDS = 2
"""In a row. The next draft runs whatever the checks say, so memory can never lock an agent out."""
MAX_HOLDS_OF_A_CALL = 6
"""Until the user speaks. It is for an agent that reads between its drafts, and so is never held twice in a row."""
MAX_REFUSED_STOPS = 2
"""Without a goal closing in between."""

RESERVED_TOKENS = 100
"""The room under the cap that skills leave for a note and the next goal."""

HOLD_LIMIT, STOP_CHECK, STOP_LIMIT, UNREAD_SKILL = "hold limit", "stop check", "stop limit", "unread skill"


@dataclass
class _Request:
    """What has gathered for the next request, and is gone after it."""

    parcel: Parcel
    heard: list[str] = field(default_factory=list)
    note: str = ""
    objections: list[str] = field(default_factory=list)
    stumbled: bool = False
    prepared: bool = False


class Loop:
    def __init__(
        self,
        memory: Memory,
        tools: Sequence[Tool],
        conversation: bool,
        conventions: Conventions,
        max_tokens: int,
    ) -> None:
        self._memory, self._conversation, self._conventions = memory, conversation, conventions
        self._max_tokens = max_tokens
        self._kernel = Kernel(memory, tools)
        self._steps: list[dict[str, Any]] = []
        self._unanswered: list[Call] = []
        self._read: set[str] = set()
        self._holds = self._refused_stops = 0
        self._held: Counter[str] = Counter()
        self._next = self._new_request()

    @property
    def state(self) -> State:
        return self._kernel.state

    def hear(self, text: str, listed: Sequence[str] | None = None) -> None:
        self._kernel.hear(text, listed)
        self._next.heard.append(text)
        self._held.clear()
        self._holds = self._refused_stops = 0

    def context(self) -> str:
        """What memory adds to the next request."""
        if not self._next.prepared:
            self._next.prepared = True
            if not self._steps:
                self._retrieve("task_start")
            self._retrieve("turn")
        shown = board.show(self._memory.working_memory, self.state, self._conversation, self._next.stumbled)
        advice = [*self._next.objections, *self._next.parcel.texts.values()]
        return board.compose(self._next.note, shown, advice, self._max_tokens)

    def review(self, text: str, calls: Sequence[Call], usage: Usage, seconds: float) -> bool:
        """Whether the draft stands. One held call holds its whole batch."""
        step = {"context": self.context(), "user": tuple(self._next.heard), "before": self._kernel.state}
        step |= {"delivered": tuple(self._next.parcel.delivered), "passed_over": tuple(self._next.parcel.passed_over)}
        step |= {"text": text, "calls": tuple(calls), "usage": usage, "seconds": round(seconds, 3)}
        self._read.update(self._next.parcel.texts)
        self._steps.append(step | {"rulings": (), "observations": ()})
        self._next = self._new_request()
        action = self._rule_on_calls(calls) if calls else self._rule_on_text(text)
        stands = action not in ("held", "stop_refused")
        self._unanswered = list(calls) if stands else []
        self._steps[-1] |= {"action": action, "after": self._kernel.state}
        return stands

    def observe(self, call_id: str, content: str, ok: bool) -> None:
        """A result for a call that is not awaited, as when it was already observed, is ignored."""
        call = next((call for call in self._unanswered if call.id == call_id), None)
        if call is not None:
            self._unanswered.remove(call)
            self.record(call, content, ok)

    def record(self, call: Call, content: str, ok: bool) -> None:
        open_before = len(self._kernel.state.open)
        observation = self._kernel.observe(call, content, ok)
        self._steps[-1]["observations"] += (observation,)
        self._steps[-1]["after"] = self._kernel.state
        if len(self._kernel.state.open) < open_before:
            self._refused_stops = 0
        if not ok:
            self._next.stumbled = any(goal.id == observation.goal for goal in self.state.open[:1])
            self._retrieve("tool_error", call, content)

    def may_stop(self, writes: Sequence[Call] = ()) -> bool:
        """`writes` are drafted along with the stop, and are given the benefit of the doubt."""
        closing = [self._kernel.focus(call) for call in writes]
        actions = [goal for goal in self._kernel.state.open if goal.kind == "action" and goal not in closing]
        unfinished = bool(actions) and not self._memory.working_memory.stop_with_open_goals
        if self._refused_stops >= MAX_REFUSED_STOPS:
            if unfinished:
                self._note_rulings([Ruling(check=STOP_LIMIT, passed=True, reason="the stop went through")])
            return True
        self._retrieve("stop_attempt")
        if not unfinished and not any(d.event == "stop_attempt" for d in self._next.parcel.delivered):
            return True
        self._refused_stops += 1
        goal = actions[0] if unfinished else None
        self._note_rulings([Ruling(check=STOP_CHECK, passed=False, goal=goal and goal.id)])
        self._next.note = board.not_finished(goal, self._memory.working_memory, self._conversation)
        return False

    def steps(self) -> tuple[Step, ...]:
        """A user's parting words have no reply, so they get a last step of their own."""
        parting = (
            [Step(user=tuple(self._next.heard), action="stopped", after=self._kernel.state)] if self._next.heard else []
        )
        return (*(Step(**step) for step in self._steps), *parting)

    def _rule_on_text(self, text: str) -> Action:
        if self._conversation:
            self._kernel.say(text)
            if not claims_completion(text):
                return "said"
        elif has_question(text):
            return "said"
        return "stopped" if self.may_stop() else "stop_refused"

    def _rule_on_calls(self, calls: Sequence[Call]) -> Action:
        writes = [call for call in calls if call.writes]
        if self._holds_back(calls, writes):
            return "held"
        terminal = [self._conventions.is_terminal(call.name) for call in calls]
        if any(terminal) and not self.may_stop(writes):
            if len(calls) > 1 or writes:
                self._next.note = f"{board.not_executed(calls)}\n{self._next.note}"
            return "stop_refused"
        self._holds = 0
        return "stopped" if all(terminal) else "called"

    def _holds_back(self, calls: Sequence[Call], writes: Sequence[Call]) -> bool:
        objections = [note for call in writes for note in self._objections(call)]
        if self._next.parcel.delivered:
            unread = ", ".join(self._next.parcel.texts)
            self._note_rulings([Ruling(check=UNREAD_SKILL, passed=False, reason=unread)])
        elif not objections:
            return False
        drafts = {signature(call) for call in writes}
        if self._holds >= MAX_HOLDS or all(self._held[draft] >= MAX_HOLDS_OF_A_CALL for draft in drafts):
            self._note_rulings([Ruling(check=HOLD_LIMIT, passed=True, reason="the call ran despite an objection")])
            return False
        self._holds += 1
        self._held.update(drafts)
        self._next.note, self._next.objections = board.not_executed(calls), list(dict.fromkeys(objections))
        return True

    def _objections(self, call: Call) -> list[str]:
        self._retrieve("drafted_write", call)
        reviewed = self._kernel.review(call)
        self._note_rulings([ruling for _, ruling in reviewed])
        return [board.filled_in(check.message, call) for check, ruling in reviewed if not ruling.passed]

    def _retrieve(self, event: Event, call: Call | None = None, error: str = "") -> None:
        read = self._read if event in ("drafted_write", "stop_attempt") else ()
        self._next.parcel.retrieve(self._memory, self._kernel, event, call, error, read)

    def _note_rulings(self, rulings: Sequence[Ruling]) -> None:
        if self._steps:
            self._steps[-1]["rulings"] += tuple(rulings)

    def _new_request(self) -> _Request:
        room = self._max_tokens - min(RESERVED_TOKENS, self._max_tokens // 2)
        return _Request(Parcel(min(self._memory.retrieval.max_tokens, room)))
