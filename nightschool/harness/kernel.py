"""The state kernel: working memory proposes, the checkers rule, and only what they support is committed."""

import json
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any

from nightschool.components.conditions import plain
from nightschool.components.memory import Memory
from nightschool.contract import Tool
from nightschool.harness import goals as language
from nightschool.harness.fields import filled, parsed
from nightschool.harness.runbooks import RECENT_CALLS, Progress, rule
from nightschool.harness.seen import Seen
from nightschool.traces.trace import Call, Goal, GoalStatus, Observation, Ruling, State

_UNSETTLED = ("pending", "waiting", "blocked")


class Kernel:
    def __init__(self, memory: Memory, tools: Sequence[Tool]) -> None:
        self.state = State()
        self._schema, self._checkers = memory.working_memory, memory.checkers
        self._tools = [tool.name for tool in tools]
        self._writers = [tool.name for tool in tools if tool.writes]
        self._user, self._turns, self._seen = "", 0, Seen()
        self._errors: dict[int | None, str] = {}
        self._recent: deque[dict[str, Any]] = deque(maxlen=RECENT_CALLS)
        self._succeeded: set[str] = set()
        self._failures: Counter[int] = Counter()
        self._progress: dict[int | None, Progress] = {}
        """The unfinished runbooks, by goal. The task's is under None."""

    def hear(self, text: str, listed: Sequence[str] | None = None) -> None:
        """A message from the user. `listed` is the model's list of its requests, if the schema asks for one."""
        known = len(self.state.goals)
        self._seen.hear(text)
        self._draw_goals(text, listed)
        # A value that was caught for one request must not be quoted in the advice for the next.
        if stale := {field.name for field in self._schema.fields if field.pattern and not field.keep}:
            self.state = self.state.but(fields={k: v for k, v in self.state.fields.items() if k not in stale})
        self._fill(None, text)
        if self._schema.runbooks:
            for goal in [*self.state.goals[known:], *([None] if self._turns == 1 else [])]:
                key, facts = goal.id if goal else None, self.facts(goal=goal)
                if progress := Progress.begun(self._schema.runbooks, "goal" if goal else "task", key, facts):
                    self._progress[key] = progress
            for goal in [*self._unsettled(), None]:
                progress = self._progress.get(goal.id) if goal else None
                self._advance(goal)
                # The user's word can end the last phase, but only a write is a receipt.
                if goal and progress and not progress.phase and any(c["tool"] in self._writers for c in progress.calls):
                    self._set([goal], "done", f"the runbook {progress.runbook.name} ended with: {text}")

    def _draw_goals(self, text: str, listed: Sequence[str] | None) -> None:
        later = self._turns > 0
        self._user, self._turns = plain(text), self._turns + 1
        waiting = [goal for goal in self.state.goals if goal.status == "waiting"]
        self._set([goal for goal in waiting if goal.kind == "action"], "pending", "")
        if later and not self._schema.later_turns:
            return
        if later:
            self._withdraw(text, waiting)
        requests = language.requests_in(text, self._schema.goals) if listed is None else listed
        goals = list(self.state.goals)
        for request in requests:
            if language.only_withdraws(request, self._tools) or (later and not self._is_new(request, bool(listed))):
                continue
            if len(goals) < language.MAX_GOALS:
                goals.append(language.new_goal(len(goals) + 1, request))
        self.state = self.state.but(goals=tuple(goals))

    def say(self, text: str) -> None:
        """The agent's words. They can decline a goal or leave it waiting, and never make one done."""
        refusals = [sentence for sentence in language.sentences(text) if language.declines(sentence)]
        for sentence in refusals:
            self._set(language.meant(self._unsettled(), sentence, self._writers), "declined", sentence)
        if refusals and not any(language.meant(self.state.goals, s, self._writers) for s in refusals):
            self._set(self.state.open[:1], "declined", refusals[0])
        if language.asks(text):
            self._set(language.about(self.state.open, text) or self.state.open[:1], "waiting", text)
        self._set([goal for goal in self.state.open if goal.kind == "question"], "waiting", text)

    def review(self, call: Call) -> list[tuple[str, Ruling]]:
        """The rulings on a drafted write, each with what to tell the agent. A broken check lets it run."""
        checks = self._checkers.on("pre_write", call.name)
        facts = self.facts(call) if checks else {}
        ahead = [p for p in self.under_way(self._bound(call)) if p.is_early(call.name)] if self._progress else []
        return [
            *((check.objection, rule(check.name, check.require, facts, broken=True)) for check in checks),
            *((p.phase.do, Ruling(check=p.name, goal=p.goal, passed=False)) for p in ahead if p.phase),
        ]

    def review_words(self, text: str) -> list[tuple[str, Ruling]]:
        """The same for a drafted reply that calls no tool."""
        checks = self._checkers.on("pre_reply", "")
        facts = self.facts() | {"text": plain(text)} if checks else {}
        return [(check.objection, rule(check.name, check.require, facts, broken=True)) for check in checks]

    def under_way(self, goal: Goal | None) -> list[Progress]:
        """The task's unfinished runbook, and this goal's. A task that the user has called off has none."""
        wanted = not self.state.goals or any(g.status in ("pending", "done") for g in self.state.goals)
        keys = [*([None] if wanted else []), *([goal.id] if goal and goal.status in _UNSETTLED else [])]
        return [self._progress[key] for key in keys if key in self._progress]

    def observe(self, call: Call, content: str, ok: bool) -> Observation:
        goal = self._bound(call)
        proposed = self._propose(goal, call, ok) if goal else None
        rulings: list[Ruling] = []
        if ok:
            self._fill(call, content)
        made = {"tool": plain(call.name), "args": plain(call.arguments)}
        if ok and goal and goal.status in _UNSETTLED and goal.id in self._progress:
            rulings = self._advance(goal, call, content, made)
            proposed = proposed if goal.id in self._progress else "done"
        if goal and proposed == "done" and (checks := self._checkers.on("completion", call.name)):
            facts = self.facts(call, content)
            rulings += [rule(check.name, check.require, facts, goal.id) for check in checks]
        if goal and proposed and all(ruling.passed for ruling in rulings):
            self._set([goal], proposed, f"{call}: {content[:200]}")
        if not ok:
            self._errors[goal.id if goal else None] = plain(content[:500])
        else:
            self._advance(None, call, content, made)
            self._recent.append(made)
            self._succeeded.add(signature(call))
        self._seen.observe(call, content, ok)
        return Observation(
            call=call,
            content=content,
            ok=ok,
            goal=goal.id if goal else None,
            proposed=proposed,
            rulings=tuple(rulings),
        )

    def focus(self, call: Call | None) -> Goal | None:
        """The goal of a call, or with no call the next open one."""
        return self._bound(call) if call else next(iter(self.state.open), None)

    def facts(self, call: Call | None = None, result: str = "", goal: Goal | None = None) -> dict[str, Any]:
        """What a condition can read."""
        goal, data = goal or self.focus(call), parsed(result) if result else None
        return {
            "tool": plain(call.name) if call else "",
            "args": plain(call.arguments) if call else {},
            "result": plain(result),
            "data": data if isinstance(data, dict) else {},
            "goal": plain(goal.text) if goal else "",
            "status": goal.status if goal else "",
            "goal_error": self._errors.get(goal.id if goal else None, ""),
            "open_goals": len(self.state.open),
            "fields": self.state.fields,
            "user": self._user,
            "turns": self._turns,
            "calls": list(self._recent),
            "repeated": call is not None and signature(call) in self._succeeded,
            "text": "",
            **self._seen.facts(call),
        }

    def _fill(self, call: Call | None, content: str) -> None:
        """Fills the fields in order, from a call's result or from a message of the user."""
        tool = call.name if call else ""
        for field in (field for field in self._schema.fields if field.tool == tool):
            if field.when and not rule(field.name, field.when, self.facts(call, content if call else "")).passed:
                continue
            if values := filled([field], tool, content):
                self.state = self.state.but(fields=self.state.fields | values)

    def _advance(
        self, goal: Goal | None, call: Call | None = None, result: str = "", made: dict[str, Any] | None = None
    ) -> list[Ruling]:
        """Moves a goal, or with None the task, through the phases whose checks now pass."""
        if (progress := self._progress.get(goal.id if goal else None)) is None:
            return []
        progress.calls.extend([made] if made else [])
        rulings = progress.advance(self.facts(call, result, goal))
        if progress.phase is None:
            del self._progress[progress.goal]
        if goal is None:
            self.state = self.state.but(phase=progress.name)
        else:
            goals = (g.but(phase=progress.name) if g.id == goal.id else g for g in self.state.goals)
            self.state = self.state.but(goals=tuple(goals))
        return rulings

    def _propose(self, goal: Goal, call: Call, ok: bool) -> GoalStatus | None:
        if goal.status in ("done", "withdrawn"):
            return None
        if not ok:
            self._failures[goal.id] += 1
            return "blocked" if self._failures[goal.id] >= self._schema.attempts else None
        return "done" if call.writes or self._reading_is_enough(goal, call) else None

    def _reading_is_enough(self, goal: Goal, call: Call) -> bool:
        """Looking an order up is no receipt for refunding it, even if the user said "get me a refund"."""
        if goal.kind == "question" or (self._tools and not self._writers):
            return True
        wants_write = any(language.names_tool(goal.text, tool) for tool in self._writers)
        return language.names_tool(goal.text, call.name) and not wants_write

    def _withdraw(self, text: str, waiting: list[Goal]) -> None:
        sentences = [sentence for sentence in language.sentences(text) if language.withdraws(sentence)]
        named = [language.meant(self.state.goals, sentence, self._writers) for sentence in sentences]
        for sentence, goals in zip(sentences, named, strict=True):
            if not any(named) and language.calls_off(sentence) and not language.references(sentence):
                goals = waiting
            self._set([goal for goal in goals if goal.status in _UNSETTLED], "withdrawn", sentence)

    def _is_new(self, request: str, listed: bool) -> bool:
        """An answer to the agent, a go-ahead, or a goal said again, is no new goal."""
        if not listed and not language.is_request(request, self._tools):
            return False
        if language.new_goal(0, request).kind == "question":
            return True
        ids, verbs = language.references(request), [t for t in self._tools if language.names_tool(request, t)]
        actions = [goal for goal in self._unsettled() if goal.kind == "action"]
        if not verbs and not listed:  # "Please use my gift card" is a detail of what is under way.
            return not actions or (language.adds(request) and not language.about(actions, request))
        return not any(
            (ids <= language.references(goal.text) or not (language.references(goal.text) or language.adds(request)))
            and all(language.names_tool(goal.text, tool) for tool in verbs)
            and (verbs or language.references(goal.text) & ids or goal.text == request)
            for goal in actions
        )

    def _bound(self, call: Call) -> Goal | None:
        return language.bind(call, self.state.goals, self._schema.binding)

    def _unsettled(self) -> list[Goal]:
        return [goal for goal in self.state.goals if goal.status in _UNSETTLED]

    def _set(self, goals: Iterable[Goal], status: GoalStatus, evidence: str) -> None:
        if ids := {goal.id for goal in goals}:
            changed = (g.but(status=status, evidence=evidence[:300]) if g.id in ids else g for g in self.state.goals)
            self.state = self.state.but(goals=tuple(changed))


def signature(call: Call) -> str:
    """Equal for calls that do the same."""
    return call.name + json.dumps(call.arguments, sort_keys=True, default=str)
