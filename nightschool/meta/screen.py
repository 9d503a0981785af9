"""The screens: what can be known of a patch at no model cost."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from nightschool.components.entry import tokens
from nightschool.components.memory import Memory
from nightschool.components.patches import Patch, PatchMisfit, patch_key, touches_pinned
from nightschool.components.skills import Skill
from nightschool.components.words import identifiers, mentions
from nightschool.meta.evidence import MIN_QUOTED_PROMPT, Evidence
from nightschool.traces.trace import Trace

MAX_OPERATIONS = 8
MAX_PATCH_TOKENS = 2000
MAX_SKILL_TOKENS = 400


class Screened(ValueError):
    """Why a patch goes no further. A meta model is shown this, so it names nothing held out."""


@dataclass(frozen=True)
class Screen:
    evidence: Evidence
    pinned: Sequence[str]
    tried: Collection[str]
    """The keys of the patches already gated on this parent, or rejected by a person."""

    def edit(self, patch: Patch) -> Memory:
        """The screens that a person's own edit faces too. Gives the patched memory."""
        if pinned := touches_pinned(patch, self.pinned):
            raise Screened(f"it changes {', '.join(pinned)}, which memory.pinned protects")
        try:
            candidate = patch.apply(self.evidence.memory)
        except PatchMisfit as error:
            raise Screened(str(error)) from None
        if candidate == self.evidence.memory:
            raise Screened("it changes nothing")
        if patch_key(patch) in self.tried:
            raise Screened("the same patch has been tried on this version")
        if leaked := _leaked(_added_text(self.evidence.memory, patch), self.evidence):
            raise Screened(f"it holds {leaked[0]!r}, which belongs to one task and cannot help on others")
        return candidate

    def repair(self, patch: Patch, failures: Sequence[Trace]) -> Memory:
        """All the screens."""
        if len(patch.put) + len(patch.remove) > MAX_OPERATIONS:
            raise Screened(f"it has more than {MAX_OPERATIONS} operations")
        if tokens(patch.model_dump_json()) > MAX_PATCH_TOKENS:
            raise Screened(f"it is longer than {MAX_PATCH_TOKENS} tokens")
        if any(isinstance(entry, Skill) and tokens(entry.body) > MAX_SKILL_TOKENS for entry in patch.put):
            raise Screened(f"a skill's body is longer than {MAX_SKILL_TOKENS} tokens")
        candidate = self.edit(patch)
        if not self.fires(candidate, failures):
            raise Screened("replayed over the failing episodes, it changes no request and holds no call")
        return candidate

    def fires(self, candidate: Memory, traces: Sequence[Trace]) -> bool:
        return any(self.evidence.replayer.fires(self.evidence.memory, candidate, trace) for trace in traces)

    def would_hold(self, candidate: Memory) -> int:
        """The passing episodes in which the candidate would have held a write."""
        replayer, parent = self.evidence.replayer, self.evidence.memory
        return sum(replayer.holds_more(parent, candidate, trace) for trace in self.evidence.passing)


def _added_text(parent: Memory, patch: Patch) -> str:
    """The patch's own words: no source ids, and no lines that the parent has already."""
    known = {line.strip() for skill in parent.skills for line in skill.body.splitlines()}
    values = [v for entry in patch.put for v in entry.model_dump(exclude={"sources", "extra"}).values()]
    texts = [text for v in values for text in (v if isinstance(v, tuple) else [v]) if isinstance(text, str)]
    return "\n".join(line for text in texts for line in text.splitlines() if line.strip() not in known)


def _leaked(text: str, evidence: Evidence) -> list[str]:
    """Literals that only a few tasks have, and that no instruction, schema or general error states."""
    tasks_with: Counter[str] = Counter()
    general: set[str] = set()
    for traces in evidence.by_task.values() if text else ():
        tasks_with.update({literal for trace in traces for literal in _literals(trace)})
        general |= {part for trace in traces for part in _general(trace)}
    rare = [literal for literal, count in tasks_with.items() if count <= max(1, len(evidence.by_task) // 4)]
    return sorted(x for x in rare if mentions(text, x) and not any(mentions(part, x) for part in general))


def _literals(trace: Trace) -> set[str]:
    said = [text for step in trace.steps for text in step.user]
    arguments = [value for step in trace.steps for call in step.calls for value in call.arguments.values()]
    found = set(identifiers(" ".join([*said, trace.task, trace.feedback, json.dumps(arguments)])))
    # A word is one task's own when it is a name: capitalised in the request, and passed to a tool.
    found |= {v for v in arguments if isinstance(v, str) and v[:1].isupper() and any(v in text for text in said)}
    found |= {text for text in said[:1] if len(text) >= MIN_QUOTED_PROMPT}
    return {literal for literal in found if len(literal) > 1}


def _general(trace: Trace) -> set[str]:
    parts = {
        trace.instructions,
        *(f"{tool.name} {tool.description} {tool.parameters}" for tool in trace.tools),
    }
    said = " ".join(text for step in trace.steps for text in step.user)
    for _, seen in trace.observations():
        if not seen.ok:  # The limit in "at most 100 an order" is a rule. The order's number is not.
            parts |= identifiers(seen.content[:300]) - identifiers(f"{said} {seen.call}")
    return parts
