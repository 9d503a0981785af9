"""The step: retrieve, show, review, observe. It knows nothing of messages, models or files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nightschool.components.memory import Memory
from nightschool.components.words import has_question
from nightschool.harness import board
from nightschool.harness.cues import Cues, Due
from nightschool.harness.retrieve import Parcel
from nightschool.harness.state.english import English
from nightschool.harness.state.kernel import Kernel, signature
from nightschool.harness.state.ledger import Ledger
from nightschool.harness.state.tracker import Tracker
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import (
    WITHHELD,
    Action,
    Call,
    Event,
    Observation,
    Reading,
    Reminder,
    Ruling,
    State,
    Step,
    Trace,
    Usage,
)

MAX_HOLDS = 2
"""In a row. The next draft runs whatever the checks say, so memory can never lock an agent out."""
MAX_HOLDS_OF_A_CALL = 6
"""Until the user speaks. It is for an agent that reads between its drafts, and so is never held twice in a row."""
MAX_REFUSED_STOPS = 2
"""Without a goal closing in between."""

RESERVED_TOKENS = 100
"""The room under the cap that skills leave for a note and the next goal."""

HOLD_LIMIT, STOP_CHECK, STOP_LIMIT, UNREAD_SKILL = "hold limit", "stop check", "stop limit", "unread skill"
REMINDED = "reminder"


@dataclass
class _Request:
    """What has gathered for the next request, and is gone after it."""

    parcel: Parcel
    heard: list[str] = field(default_factory=list)
    readings: list[Reading | None] = field(default_factory=list)
    note: str = ""
    objections: list[str] = field(default_factory=list)
    reads: dict[str, str] = field(default_factory=dict)
    """For each objection that names a read to make first, that read."""
    stumbled: bool = False
    prepared: bool = False
    reminded: bool = False
    """Whether it already carries the reminder that held a draft."""
    due: Due | None = None
    reminder: Reminder | None = None


def _tracker(memory: Memory, header: Trace, conventions: Conventions) -> Tracker:
    schema, tools = memory.working_memory, header.tools
    if schema.goals == "ledger":
        return Ledger(schema, tools, header.instructions, any(conventions.runs_commands(t.name) for t in tools))
    return English(schema, tools)


class Loop:
    def __init__(self, memory: Memory, header: Trace, conventions: Conventions, max_tokens: int) -> None:
        """`header` gives the agent's tools and instructions, and says whether a user is there to answer."""
        self._memory, self._conversation, self._conventions = memory, header.conversation, conventions
        self._max_tokens = max_tokens
        self.tracker = _tracker(memory, header, conventions)
        self._kernel = Kernel(memory, self.tracker)
        self._cues = Cues(memory.retrieval.reminders) if memory.retrieval.reminders.on else None
        self._reminded_of: set[str] = set()
        self._steps: list[dict[str, Any]] = []
        self._unanswered: list[Call] = []
        self._read: set[str] = set()
        self._holds = self._releases = self._refused_stops = 0
        self._held: Counter[str] = Counter()
        self._next = self._new_request()

    @property
    def state(self) -> State:
        return self._kernel.state

    def __len__(self) -> int:
        """The replies so far."""
        return len(self._steps)

    def hear(self, text: str, reading: Reading | None = None) -> None:
        self._next.readings += [reading] if self.tracker.asks() else []
        self._kernel.hear(text, reading)
        self._next.heard.append(text)
        self._retrieve_if_ruled("user_message")
        self._held.clear()
        self._holds = self._refused_stops = 0

    def due(self) -> Due | None:
        """The reminder that the next request awaits from a side model."""
        self._prepare()
        return None if self._next.reminder else self._next.due

    def due_for(self, calls: Sequence[Call]) -> Due | None:
        """Returns the reminder that is due for a draft. Reminders hold the same write only once."""
        if self._cues is None or self.state.unsure:
            return None
        writes = [call for call in calls if call.writes and signature(call) not in self._reminded_of]
        found = [self._cues.on_draft(call, self._kernel.focus(call), self.state) for call in writes]
        return max(filter(None, found), key=lambda due: bool(due.text), default=None)

    def remind(self, reminder: Reminder) -> None:
        """A side model's answer to `due`."""
        self._next.reminder = reminder

    def context(self) -> str:
        """What memory adds to the next request."""
        self._prepare()
        request = self._next
        shown = board.show(self._memory.working_memory, self.state, self._conversation, request.stumbled)
        in_hand = None if request.stumbled or request.objections else self._kernel.focus(None)
        phases = [progress.phase.do for progress in self._kernel.under_way(in_hand) if progress.phase]
        reminder = [request.reminder.text] if request.reminder else []
        # A small model that is sent to a read and told more besides does none of it, so the rest can wait.
        objections = [note for note in request.objections if note in request.reads][:1] or request.objections
        advice = dict.fromkeys([*phases, *reminder, *objections, *request.parcel.texts.values()])
        return board.compose(request.note, shown, list(filter(None, advice)), self._max_tokens)

    def review(
        self,
        text: str,
        calls: Sequence[Call],
        usage: Usage,
        seconds: float,
        reminder: Reminder | None = None,
        stood: bool = False,
    ) -> bool:
        """Whether the draft stands. One held call holds its whole batch. `reminder` answers `due_for`.

        `stood` is for a reply that was acted on before this loop saw it, and so can no longer be held.
        """
        reminder = reminder or self._from_state(self.due_for(calls))
        step = {"context": self.context(), "user": tuple(self._next.heard), "before": self._kernel.state}
        step |= {"delivered": tuple(self._next.parcel.delivered), "passed_over": tuple(self._next.parcel.passed_over)}
        step |= {"text": text, "calls": tuple(calls), "usage": usage, "seconds": round(seconds, 3)}
        step |= {
            "readings": tuple(self._next.readings),
            "reminders": tuple(filter(None, [self._next.reminder, reminder])),
        }
        self._read.update(self._next.parcel.texts)
        self._steps.append(step | {"rulings": (), "observations": ()})
        self._next = self._new_request()
        action = self._rule_on_calls(calls, reminder.text if reminder else "") if calls else self._rule_on_text(text)
        if stood and action in WITHHELD:
            self._next, action = self._new_request(), "called" if calls else "said"
        stands = action not in WITHHELD
        self._unanswered = list(calls) if stands else []
        self._steps[-1] |= {"action": action, "after": self._kernel.state}
        return stands

    def answer(self, text: str, results: Sequence[tuple[Call, str, bool]], usage: Usage, seconds: float) -> None:
        """Records a reply that the harness answered itself. What memory had to say stays for the next request."""
        seen = tuple(Observation(call=call, content=content, ok=ok) for call, content, ok in results)
        step: dict[str, Any] = {"context": self.context(), "user": tuple(self._next.heard)}
        step |= {"readings": tuple(self._next.readings)}
        step |= {"text": text, "calls": tuple(own.call for own in seen), "usage": usage, "seconds": round(seconds, 3)}
        self._steps.append(step | {"before": self.state, "after": self.state, "rulings": (), "observations": seen})
        self._next.heard, self._next.readings = [], []

    def release_reads(self) -> list[Call]:
        """Lets the reads of the held reply run, if a check that held it names a read to make first."""
        step, request = self._steps[-1], self._next
        reads = [call for call in step["calls"] if not (call.writes or self._conventions.ends(call))]
        if step["action"] != "held" or not request.reads or not reads:
            return []
        # A small model that is told to make the read which it has just made will make it again.
        made = {name for read in reads for name in read.names}
        request.objections = [note for note in request.objections if request.reads.get(note) not in made]
        request.note = board.WRITES_HELD if request.objections else board.ONLY_READS_RAN
        self._unanswered = list(reads)
        self._releases += 1
        if self._releases <= MAX_HOLDS:  # Like any read, these restart the count of holds, but not without end.
            self._holds = 0
        return reads

    def awaited(self) -> list[Call]:
        """The calls that stood, and whose results have not come yet."""
        return [call for call in self._unanswered if not self._conventions.ends(call)]

    def observe(self, call_id: str, content: str, ok: bool) -> None:
        """A result for a call that is not awaited, as when it was already observed, is ignored."""
        awaited = (call for own in (call_id, "") for call in self._unanswered if call.id == own)
        call = next(awaited, None)  # A client makes up ids for the calls that came without one.
        if call is not None:
            self.record(call, content, ok)

    def record(self, call: Call, content: str, ok: bool) -> None:
        if call in self._unanswered:
            self._unanswered.remove(call)
        before = self.state
        observation = self._kernel.observe(call, content, ok)
        self._steps[-1]["observations"] += (observation,)
        self._steps[-1]["after"] = self._kernel.state
        if self._cues:
            self._cues.observe(observation, self.state)
        if len(self.state.open) < len(before.open) or self.state.phase != before.phase:
            self._refused_stops = 0
        if not ok:
            self._next.note = self._next.note.replace(board.ONLY_READS_RAN, board.WRITES_HELD)
            self._next.stumbled = any(goal.id == observation.goal for goal in self.state.open[:1])
            self._retrieve("tool_error", call, content)
            return
        if not call.writes:
            self._retrieve_if_ruled("after_read", call, content)
        self._retrieve_if_ruled("tool_result", call, content)

    def may_stop(self, writes: Sequence[Call] = ()) -> bool:
        """`writes` are drafted along with the stop, and are given the benefit of the doubt."""
        closing = [self._kernel.focus(call) for call in writes]
        actions = [goal for goal in self._kernel.state.open if goal.kind == "action" and goal not in closing]
        unfinished = bool(actions) and not self._memory.working_memory.stop_with_open_goals
        ahead = self._kernel.under_way(next((goal for goal in actions if goal.phase), None))
        if self._refused_stops >= MAX_REFUSED_STOPS:
            if unfinished or ahead:
                self._note_rulings([Ruling(check=STOP_LIMIT, passed=True, reason="the stop went through")])
            return True
        self._retrieve("stop_attempt")
        if not (unfinished or ahead) and not any(d.event == "stop_attempt" for d in self._next.parcel.delivered):
            return True
        self._refused_stops += 1
        goal = max(actions, key=lambda action: action.ready) if unfinished else None
        self._note_rulings([Ruling(check=STOP_CHECK, passed=False, goal=goal and goal.id)])
        self._next.note = board.not_finished(goal, self._memory.working_memory, self._conversation)
        self._next.objections = [progress.phase.do for progress in ahead if progress.phase]
        return False

    def take_record_of(self, other: "Loop") -> None:
        self._steps = other._steps

    def steps(self, start: int = 0) -> tuple[Step, ...]:
        """A user's parting words have no reply, so they get a last step of their own."""
        heard, readings = tuple(self._next.heard), tuple(self._next.readings)
        parting = [Step(user=heard, readings=readings, action="stopped", after=self.state)] if heard else []
        return (*(Step(**step) for step in self._steps[start:]), *parting)

    def _prepare(self) -> None:
        if self._next.prepared:
            return
        self._next.prepared = True
        if not self._steps:
            self._retrieve("task_start")
        self._retrieve("turn")
        if self._cues and not (self._next.reminded or self.state.unsure):
            self._next.due = self._cues.before_request(self.state)
            self._next.reminder = self._from_state(self._next.due)

    def _from_state(self, due: Due | None) -> Reminder | None:
        if due is None or self._memory.retrieval.reminders.by != "state":
            return None
        return Reminder(occasion=due.occasion, text=due.text)

    def _rule_on_text(self, text: str) -> Action:
        if self._holds_words(text):
            return "stop_refused"
        if self._conversation:
            stops = not self.state.unsure and self.tracker.is_stop(self.state.goals, text)
            self._kernel.say(text)
            if not stops:
                return "said"
        elif has_question(text):
            return "said"
        return "stopped" if self.may_stop() else "stop_refused"

    def _holds_words(self, text: str) -> bool:
        reviewed = self._kernel.review_words(text)
        self._note_rulings([ruling for _, ruling in reviewed])
        if not (objections := [board.filled_in(note, None, self.state) for note, own in reviewed if not own.passed]):
            return False
        if self._refused_stops >= MAX_REFUSED_STOPS:
            self._note_rulings(
                [Ruling(check=STOP_LIMIT, passed=True, reason="the reply was sent despite an objection")]
            )
            return False
        self._refused_stops += 1
        self._next.objections = list(dict.fromkeys(objections))
        return True

    def _rule_on_calls(self, calls: Sequence[Call], reminder: str) -> Action:
        writes = [call for call in calls if call.writes]
        if self._holds_back(calls, writes, reminder):
            return "held"
        terminal = [self._conventions.ends(call) for call in calls]
        if any(terminal) and not self.may_stop(writes):
            if len(calls) > 1 or writes:
                self._next.note = f"{board.not_executed(calls)}\n{self._next.note}"
            return "stop_refused"
        self._holds = self._releases = 0
        return "stopped" if all(terminal) else "called"

    def _holds_back(self, calls: Sequence[Call], writes: Sequence[Call], reminder: str) -> bool:
        objections = [note for call in writes for note in self._objections(call)]
        if reminder:
            objections.insert(0, reminder)
            self._note_rulings([Ruling(check=REMINDED, passed=False)])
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
        self._next.reminded = bool(reminder)
        self._reminded_of |= drafts if reminder else set()
        self._next.note, self._next.objections = board.not_executed(calls), list(dict.fromkeys(objections))
        return True

    def _objections(self, call: Call) -> list[str]:
        self._retrieve("drafted_write", call)
        reviewed = self._kernel.review(call)
        self._note_rulings([ruling for _, ruling in reviewed])
        notes = [(board.filled_in(note, call, self.state), own.check) for note, own in reviewed if not own.passed]
        firsts = {
            check.name: check.first for check in self._memory.checkers.on("pre_write", *call.names) if check.first
        }
        self._next.reads |= {note: firsts[check] for note, check in notes if check in firsts}
        return [note for note, _ in notes]

    def _retrieve(self, event: Event, call: Call | None = None, error: str = "") -> None:
        read = self._read if event in ("drafted_write", "stop_attempt") else ()
        self._next.parcel.retrieve(self._memory, self._kernel, event, call, error, read)

    def _retrieve_if_ruled(self, event: Event, call: Call | None = None, result: str = "") -> None:
        """No skill is expected on these events unless a rule says so, and so none is recorded as passed over."""
        if any(rule.event == event for rule in self._memory.retrieval.rules):
            self._retrieve(event, call, result)

    def _note_rulings(self, rulings: Sequence[Ruling]) -> None:
        if self._steps:
            self._steps[-1]["rulings"] += tuple(rulings)

    def _new_request(self) -> _Request:
        room = self._max_tokens - min(RESERVED_TOKENS, self._max_tokens // 2)
        return _Request(Parcel(min(self._memory.retrieval.max_tokens, room)))
