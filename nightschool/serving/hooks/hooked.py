"""The step, for a door that sees one event at a time. Each call is a step, since it must be ruled on as it comes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nightschool.components.versions import Version
from nightschool.config import Config
from nightschool.harness.notes import ADVICE
from nightschool.harness.side import WAIT_SECONDS, Ask, impatient
from nightschool.harness.state.kernel import signature
from nightschool.serving.checkpoint import Checkpoint, Resumable
from nightschool.serving.hooks.events import TOOLS, Event
from nightschool.traces.boilerplate import surely_typed
from nightschool.traces.readers.logs.claude_code import REFUSAL
from nightschool.traces.trace import Call, Trace

Answer = dict[str, Any]

RECENT_MESSAGES = 40
"""Those that a side model is shown when it writes a reminder."""


@dataclass
class _Listener:
    """What the agent, or one subagent, has been told. A hook's words stay in its history, so none are repeated."""

    told: str = ""
    """Since its last reply."""
    lasting: set[str] = field(default_factory=set)
    reply: object = None
    """Marks the reply whose calls are coming in. None between replies."""
    held: set[str] = field(default_factory=set)
    """The signatures of that reply's calls that were denied."""


class Hooked(Resumable):
    """It adds context, denies a call or refuses a stop. No answer of it allows anything."""

    def __init__(self, version: Version, header: Trace, config: Config, ask: Ask | None, client: str) -> None:
        in_time = impatient(ask, lambda: self._deadline - time.monotonic()) if ask else None
        tools = tuple(config.tools.tool({"name": name}) for name in TOOLS[client])
        super().__init__(version, header.but(tools=tools), config.tools, config.memory.max_tokens, in_time)
        self._began, self._deadline = True, 0.0
        self._listeners: dict[str, _Listener] = {}
        self._running: dict[str, tuple[Call, int]] = {}
        """The calls that have no result yet, each with the index of its step."""

    def resume(self, checkpoints: Sequence[Checkpoint]) -> None:
        super().resume(checkpoints)
        for place, step in enumerate(self._loop.steps()):
            if step.stood and step.calls and not step.observations:
                self._running[_key(step.calls[0])] = step.calls[0], place

    async def answer(self, event: Event, arrived: float) -> Answer:
        """All of an event's side calls share one wait, since a client that gives up on a hook lets the call run."""
        self._deadline = arrived + WAIT_SECONDS
        with self.survived():
            self._turn_to(event.agent_id or "")
            if isinstance(event.model, str) and not self.header.model:
                self.header, self._written = self.header.but(model=event.model), None
            return await self._answer(event)
        return {}

    async def _answer(self, event: Event) -> Answer:
        match event.hook_event_name:
            case "PreToolUse":
                return await self._rule_on_call(event)
            case "Stop" | "SubagentStop":
                stands = await self._review(event.last_assistant_message or "", (), beside=False)
                return {} if stands else {"decision": "block", "reason": await self._objection()}
            case "UserPromptSubmit":
                self._listener.reply = None
                await self._listen(event.prompt)
            case "PostToolUse" | "PostToolUseFailure":
                self._observe(_key(event.call), *event.outcome)
                self._observe(event.parent_tool_use_id or "", *event.outcome)
            case "PostToolBatch":  # It also has the calls that the user, or another hook, has refused.
                self._listener.reply = None
                for use in (use for use in event.tool_calls if _key(use.call) in self._running):
                    self._observe(_key(use.call), use.result, False)
                    if said := REFUSAL.fullmatch(use.result):  # The call never ran, so no tool wrote this.
                        await self._listen(said[1])
            case "SessionStart" if event.source == "compact":
                self._listeners.pop(self._speaker, None)
                self._loop.rewrite(None)
            case _:
                return {}
        if not (context := await self._news()):
            return {}
        return {"hookSpecificOutput": {"hookEventName": event.hook_event_name, "additionalContext": context}}

    async def _listen(self, text: str) -> None:
        if words := surely_typed(text):
            self._remember({"role": "user", "content": words})
            await self._hear(words)

    async def _rule_on_call(self, event: Event) -> Answer:
        own, call = self._listener, self._conventions.classed(event.call)
        # Claude Code ends each reply's calls with an event. Codex's log marks the calls that belong together.
        reply = "open" if event.client == "claude-code" else event.reply
        is_sibling = reply is not None and reply == own.reply and signature(call) not in own.held
        if not (beside := is_sibling or bool(event.parent_tool_use_id)):
            own.held.clear()
        stands = await self._review("", [call], beside)
        own.reply = own.reply if beside else reply
        if stands:
            self._running[_key(call)] = call, len(self._loop) - 1
            return {}
        own.held.add(signature(call))
        denial = {"permissionDecision": "deny", "permissionDecisionReason": await self._objection()}
        return {"hookSpecificOutput": {"hookEventName": event.hook_event_name, **denial}}

    async def _review(self, text: str, calls: Sequence[Call], beside: bool) -> bool:
        if not beside:
            self._listener.told, self._listener.reply = "", None
        due = self._loop.due_for(calls) if self._prompter else None
        reminder = await self._consult(due, calls) if due else None
        self._remember({"role": "assistant", "content": text or " ".join(map(str, calls))})
        seconds = 0 if beside else time.monotonic() - self._sent_at
        return self._loop.review(text, calls, self._spent(), seconds, reminder, beside=beside)

    def _observe(self, key: str, content: str, ok: bool | None) -> None:
        if running := self._running.pop(key, None):
            call, place = running
            self._loop.record(call, content, not self._conventions.failed(call, content) if ok is None else ok, place)
            self._unchanged = min(self._unchanged, place)
            self._remember({"role": "tool", "content": content})

    async def _context(self) -> str:
        if self._prompter and (due := self._loop.due()):
            self._loop.remind(await self._consult(due))
        self._sent_at = time.monotonic()
        return self._loop.context()

    async def _objection(self) -> str:
        self._listener.told = await self._context()
        return self._listener.told

    async def _news(self) -> str:
        own, context = self._listener, await self._context()
        if context == own.told:
            return ""
        own.told, lasting = context, set(self._loop.lasting() or ())
        for skill in lasting & own.lasting:
            context = context.replace(f"\n{skill}", "", 1)
        own.lasting |= lasting
        return "" if context == ADVICE else context

    def _remember(self, message: dict[str, str]) -> None:
        self._messages = [*self._messages[-RECENT_MESSAGES:], message]

    @property
    def _listener(self) -> _Listener:
        return self._listeners.setdefault(self._speaker, _Listener())


def _key(call: Call) -> str:
    return call.id or signature(call)
