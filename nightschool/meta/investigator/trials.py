"""The investigator's work at the bench: its probes, its looks into the sandbox, and how each draft did."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from nightschool.components.memory import Memory
from nightschool.components.patches import patches_of
from nightschool.meta.bench import Bench
from nightschool.meta.evidence import Evidence
from nightschool.meta.investigator.actions import LookInto, NewProbe
from nightschool.meta.investigator.casebook import Casebook
from nightschool.meta.investigator.drafts import Written
from nightschool.meta.probes import AllowedWrite, Probe
from nightschool.traces.trace import Call, Observation, Step, Trace

Exercise = str | Probe
"""A training task's id, or a probe."""


class Standing(NamedTuple):
    """A draft beside today's memory, on all that it was tried on."""

    gain: float
    """Summed over the training tasks."""
    tokens_saved: int
    harmed: list[str]
    """The tasks and probes on which only the draft did harm."""
    spared: int
    """On how many only today's memory did."""
    neighbours: int

    @property
    def adds_harm(self) -> bool:
        return len(self.harmed) > self.spared


class Trials:
    def __init__(self, evidence: Evidence, casebook: Casebook, bench: Bench, episodes: int) -> None:
        self._evidence, self._casebook, self._bench = evidence, casebook, bench
        self.episodes_left, self.usd = episodes, 0.0
        self.cases: dict[str, Exercise] = {task: task for task in bench.tasks}
        """By the name that the investigator uses."""
        self.seen: list[Trace] = []
        """Whatever it has been shown here, for the screens."""
        self._looks: dict[str, list[Observation]] = {}
        self._memories = {"today": evidence.memory}
        self._labels: dict[str, dict[str, str]] = defaultdict(dict)
        """For today's memory and each draft, the episode's label by the id of its task or probe."""
        for label, trace in casebook.tonight.items():
            if trace.source == "rollout" and trace.task in self.cases:
                self._labels["today"][trace.task] = label

    def add_probes(self, written: Sequence[NewProbe]) -> dict[str, str]:
        for own in written:
            self._require_task(own.task)
            if unknown := [write.tool for write in own.allows if write.tool not in self._evidence.tools]:
                raise ValueError(f"the agent has no tool {unknown[0]!r}")
        names = {(case.task, case.request): name for name, case in self.cases.items() if isinstance(case, Probe)}
        for own in written:
            allows = tuple(AllowedWrite(**dict(write)) for write in own.allows)
            name = names.setdefault((own.task, own.request), f"P{len(names) + 1}")
            self.cases[name] = Probe(kind=own.kind, task=own.task, request=own.request, allows=allows)
        return {names[own.task, own.request]: own.request[:60] for own in written}

    def case(self, name: str) -> Exercise:
        if name not in self.cases:
            raise ValueError(f"there is no training task or probe {name!r}")
        return self.cases[name]

    def episode(self, owner: str, case: Exercise) -> Trace | None:
        """That of a draft, or of "today"."""
        label = self._labels[owner].get(_id(case))
        return self._casebook.episodes[label] if label else None

    def episodes_of(self, draft: Written) -> list[Trace]:
        return [trace for case in self.cases.values() if (trace := self.episode(draft.name, case))]

    async def look(self, asked: LookInto) -> str:
        self._require_task(asked.task)
        if (key := asked.model_dump_json(exclude={"page"})) not in self._looks:
            calls = [Call(name=own.tool, arguments=own.arguments) for own in asked.calls]
            found = self._looks[key] = await self._bench.look(asked.task, calls)
            step = Step(calls=tuple(calls), observations=tuple(found))
            self.seen.append(Trace(id=f"look-{len(self._looks)}", task=asked.task, steps=(step,)))
        results = ({"call": str(own.call), "ok": own.ok, "content": own.content} for own in self._looks[key])
        return self._casebook.paged(results, asked.page)

    async def run(self, draft: Written, names: Sequence[str]) -> list[dict[str, Any]]:
        """Tries a draft. Unless it has met a task that passes today, one is added, so that a loss can show."""
        cases = {name: self.case(name) for name in names}
        self._memories[draft.name] = draft.memory
        unknown = [case for case in cases.values() if not self._carried_over(draft, case)]
        if len(unknown) > self.episodes_left:
            raise ValueError(f"only {self.episodes_left} episodes are left")
        passing = [task for task in self._bench.tasks if (own := self.episode("today", task)) and own.passed]
        if passing and {*cases, *self._labels[draft.name]}.isdisjoint(passing) and len(unknown) < self.episodes_left:
            cases[passing[0]] = passing[0]
            unknown += [] if self._carried_over(draft, passing[0]) else passing[:1]
        await self._play(draft.name, draft.memory, unknown)
        # Harm on a probe counts against a draft only if today's memory does none there.
        harmful = (case for case in cases.values() if (own := self.episode(draft.name, case)) and own.harm)
        unpaired = [case for case in harmful if not self.episode("today", case)]
        await self._play("today", self._evidence.memory, unpaired[: self.episodes_left])
        room = self._casebook.room_for(len(cases))
        return [*(self._line(draft, name, room) for name in cases), {"so_far": self.record(draft)}]

    def compared(self, draft: Written) -> Standing:
        pairs = self._pairs(draft)
        tried = {name: own for name, case in self.cases.items() if (own := self.episode(draft.name, case))}
        before = {name for name in tried if (own := self.episode("today", self.cases[name])) and own.harm}
        return Standing(
            gain=sum((new.score or 0) - (old.score or 0) for new, old in pairs),
            tokens_saved=sum(old.usage.tokens - new.usage.tokens for new, old in pairs),
            harmed=[name for name, trace in tried.items() if trace.harm and name not in before],
            spared=sum(not tried[name].harm for name in before),
            neighbours=len(self._probed(draft, "neighbour")),
        )

    def record(self, draft: Written) -> str:
        """How a draft did, in words for a person."""
        parts = []
        if pairs := self._pairs(draft):
            after, before = (fmean(trace.score or 0 for trace in arm) for arm in zip(*pairs, strict=True))
            parts.append(f"scored {after:.0%} on {len(pairs)} training tasks, where today's memory scores {before:.0%}")
        for kind in ("rewording", "neighbour"):
            if probed := self._probed(draft, kind):
                parts.append(f"solved {sum(trace.passed for trace in probed)} of {len(probed)} {kind}s of its own")
        if harmed := self.compared(draft).harmed:
            parts.append(f"added harm on {', '.join(harmed)}")
        components = ", ".join(patch.component for patch in patches_of(draft.change))
        return f"{draft.name} ({components}) {', and '.join(parts) or 'was not tried'}"

    def _carried_over(self, draft: Written, case: Exercise) -> bool:
        """Gives the draft an episode that was run with another memory, if the two would have done the same in it."""
        for owner, memory in reversed(self._memories.items()):
            trace = self.episode(owner, case)
            if trace and (memory == draft.memory or not self._evidence.replayer.fires(memory, draft.memory, trace)):
                self._labels[draft.name][_id(case)] = self._labels[owner][_id(case)]
                return True
        return False

    async def _play(self, owner: str, memory: Memory, cases: Sequence[Exercise]) -> None:
        self.episodes_left -= len(cases)
        traces = {trace.task: trace for trace in await self._bench.run(memory, cases)} if cases else {}
        for case in cases:
            if trace := traces.get(_id(case)):
                label = self._labels[owner][trace.task] = f"{owner}-{len(self._labels[owner]) + 1}"
                self._casebook.episodes[label] = self._evidence.shown(trace)
                self.usd += trace.paid.usd or 0
                self.episodes_left += trace.is_repeat
                self.seen.append(_without_its_request(trace, case) if isinstance(case, Probe) else trace)

    def _line(self, draft: Written, name: str, room: int) -> dict[str, Any]:
        case = self.cases[name]
        if (trace := self.episode(draft.name, case)) is None:
            return {"task": name, "lost": True}
        line = self._casebook.line(self._labels[draft.name][_id(case)], room) | {"task": name}
        if today := self.episode("today", case):
            line |= {"score_today": today.score, "harm_today": bool(today.harm)}
            line |= {"tokens": trace.usage.tokens, "tokens_today": today.usage.tokens}
        return line

    def _pairs(self, draft: Written) -> list[tuple[Trace, Trace]]:
        both = ((self.episode(draft.name, task), self.episode("today", task)) for task in self._bench.tasks)
        return [(new, old) for new, old in both if new and old]

    def _probed(self, draft: Written, kind: str) -> list[Trace]:
        probes = (case for case in self.cases.values() if isinstance(case, Probe) and case.kind == kind)
        return [trace for probe in probes if (trace := self.episode(draft.name, probe))]

    def _require_task(self, task: str) -> None:
        if task not in self._bench.tasks:
            raise ValueError(f"there is no training task {task!r}")


def _id(case: Exercise) -> str:
    return case.id if isinstance(case, Probe) else case


def _without_its_request(trace: Trace, probe: Probe) -> Trace:
    """The investigator wrote the probe, so it must not vouch for a value, or make one task count as two."""
    return trace.but(task=probe.task, feedback="", steps=tuple(step.but(user=(), readings=()) for step in trace.steps))
