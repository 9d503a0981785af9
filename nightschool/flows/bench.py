"""The bench of one night: it runs drafts on the training tasks and on probes of them, and remembers earlier nights."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.contract import Task, ToolResult
from nightschool.envs.agent import mistake_in
from nightschool.envs.guarded import WorldFailed
from nightschool.envs.probes import probe_task
from nightschool.envs.runner import ReferenceRunner
from nightschool.flows.episodes.job import Job
from nightschool.flows.episodes.outage import set_aside_outage
from nightschool.flows.episodes.rollouts import Outage
from nightschool.flows.lifecycle import OpenRun
from nightschool.flows.meta_calls import ask_aside, once
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.bench import Attempt
from nightschool.meta.probes import Probe
from nightschool.store.records.runs import UPKEEP, Proposal
from nightschool.store.versions import Versions
from nightschool.traces.chat import Message
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import Call, Observation, Trace, Usage

TRYING = "Trying a draft"


class TrainingBench:
    def __init__(
        self, train: Sequence[Task], run: OpenRun, versions: Versions, conventions: Conventions, rotating: bool
    ) -> None:
        self._train, self._run = {task.id: task for task in train}, run
        self._versions, self._conventions = versions, conventions
        self.tasks, self.can_look = list(self._train), isinstance(run.tasks.runner, ReferenceRunner)
        tonight = run.journal.run
        with run.journal.database() as store:
            proposals, runs = store.logbook.proposals(), [own for own in store.logbook.runs() if own.id != tonight.id]
        # Where the splits change places, the notes of the other nights describe tonight's held-out tasks.
        hidden = {own.fingerprint for own in runs if rotating} - {tonight.fingerprint}
        self.lessons = [own.lesson for own in runs if own.lesson and own.fingerprint not in hidden]
        # Upkeep reads held-out episodes, and so may a person who writes a rationale.
        self.attempts = [
            Attempt(p.patch, p.diagnoses, p.rationale if p.diagnosis else "", _fate(p))
            for p in proposals
            if p.author != UPKEEP and p.fingerprint not in hidden
        ]

    async def run(self, memory: Memory, tasks: Sequence[str | Probe]) -> list[Trace]:
        """A task shares its seed and its replies with tonight's episode of it. A probe has no such partner."""
        journal, rollouts, parent = self._run.journal, self._run.rollouts, self._run.parent
        version = parent if memory == parent.memory else self._versions.save(Version.of(memory, parent.id))
        job = partial(Job, series=journal.run.id)
        pairs = [(job(self._train[t], parent), job(self._train[t], version)) for t in tasks if isinstance(t, str)]
        probes = [job(probe_task(own, self._train[own.task]), version) for own in tasks if isinstance(own, Probe)]
        try:
            paired = await rollouts.pairs(pairs, TRYING) if pairs else {}
            scores = await rollouts.scores(probes, TRYING) if probes else {}
        except Outage as outage:  # The draft itself may crash the environment, so the night goes on.
            journal.note(f"{TRYING}: {str(outage).splitlines()[0]}")
            return []
        if rollouts.exhausted:
            raise OutOfBudget(rollouts.exhausted)
        ids = [*(id for id, pair in paired.items() if pair.candidate), *(id for id in scores if scores[id] is not None)]
        with journal.database() as store:
            down = set_aside_outage(store.episodes, parent.id, store.episodes.traces(ids))
            traces = store.episodes.traces(ids)
        if down:
            journal.note(down)
        return traces

    async def ask_aside(self, messages: list[Message], schema: dict[str, Any]) -> tuple[str, Usage]:
        return await ask_aside(self._run.agent, self._run.journal, messages, schema)

    async def look(self, task: str, calls: Sequence[Call]) -> list[Observation]:
        async def answer() -> tuple[list[tuple[str, bool]], Usage]:
            try:
                results = await self._read(self._train[task], calls)
            except WorldFailed as error:
                results = [ToolResult(f"The world failed: {error}", ok=False)] * len(calls)
            return [(self._run.journal.redact(own.content), own.ok) for own in results], Usage()

        found, _ = await once(self._run.journal, ["look", task, list(map(str, calls))], answer)
        return [Observation(call=call, content=text, ok=ok) for call, (text, ok) in zip(calls, found, strict=True)]

    async def _read(self, task: Task, calls: Sequence[Call]) -> list[ToolResult]:
        runner, results = self._run.tasks.runner, []
        assert isinstance(runner, ReferenceRunner)
        seed = self._run.rollouts.seed_of(Job(task, self._run.parent, self._run.journal.run.id))
        async with runner.world(task, seed) as world:
            declared = {tool.name: tool.writes for tool in world.tools}
            for call in calls:
                refusal = mistake_in(call, world.tools)
                if not refusal and self._conventions.classed(call, declared[call.name]).writes:
                    refusal = "That call may write, so it was not made."
                results.append(
                    ToolResult(refusal, ok=False) if refusal else await world.call(call.name, call.arguments)
                )
        return results


def _fate(proposal: Proposal) -> str:
    verdict, challenge = proposal.verdict, proposal.challenge
    if challenge and challenge.passed is False:
        return f"It fell at the challenge. {challenge.lesson}"
    if proposal.status != "not admitted" or verdict is None:
        return proposal.status
    if verdict.harm and verdict.harm.worse:
        return "It fell at the gate, where it made writes that were not wanted."
    return f"It fell at the gate, which did not confirm its claim of {verdict.claim}."
