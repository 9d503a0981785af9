"""Rollouts are the episodes that we run ourselves. Each has a fixed id, so a stored one is never run again."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from uuid import uuid4

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.contract import Split
from nightschool.envs.probes import ProbeTask
from nightschool.errors import RunFailed
from nightschool.flows.episodes.executor import Executor, Planned
from nightschool.flows.episodes.following import Follower
from nightschool.flows.episodes.job import Job, Paired
from nightschool.flows.episodes.tapes import Tapes
from nightschool.flows.journal import Journal
from nightschool.flows.meta_calls import read_aside
from nightschool.harness.replay import Replayer
from nightschool.llm import tape
from nightschool.llm.budget import OutOfBudget
from nightschool.llm.labels import labelled
from nightschool.llm.model import Model
from nightschool.store.database import transaction
from nightschool.store.intake import drain
from nightschool.store.workspace import WorkspaceFolder
from nightschool.traces.trace import Sharing, Trace, Usage, parse_trace, serialised

__all__ = ["Job", "Outage", "Rollouts"]

ATTEMPTS = 3
TOLERATED_LOST_TASKS = 5


class Outage(RunFailed):
    """Too many of a set of episodes were lost for its scores to mean anything."""


@dataclass
class Rollouts:
    workspace: WorkspaceFolder
    splits: Mapping[str, Split]
    executor: Executor
    journal: Journal
    agent: Model
    handed_over: str = ""
    """Where the splits rotate, the night whose held-out tasks are tonight's training tasks."""
    exhausted: str = ""
    """Empty until the budget runs out, and then a description of the limit that was reached."""
    _finished_any: bool = False
    _given_up: set[str] = field(default_factory=set)
    _last_errors: dict[str, str] = field(default_factory=dict)

    @property
    def tapes(self) -> Tapes:
        return Tapes(self.workspace.data / "replies")

    def seed_of(self, job: Job) -> int:
        """A training task keeps the seed of the episode that was handed over, so that its pairs stay matched."""
        return self._as_handed_over(job).seed

    def take_over(self, jobs: Sequence[Job]) -> None:
        """Last night's gate has run these tasks on this version, so its episodes are copied and not paid for again."""
        earlier = {job.id: self._as_handed_over(job) for job in jobs}
        stored = self._stored([*earlier, *(own.id for own in earlier.values())])
        for job in jobs:
            if job.id not in stored and (trace := stored.get(earlier[job.id].id)) and not trace.missing:
                self.tapes.save(job, self.tapes.load(earlier[job.id]))
                sharing = Sharing(course=trace.course, paid=Usage(), repeat=True)
                self.workspace.spool.put(trace.but(id=job.id, run=job.series, split="train", sharing=sharing))

    def _as_handed_over(self, job: Job) -> Job:
        is_training = job.series == self.journal.run.id and self.splits.get(job.task.id) == "train"
        return replace(job, series=self.handed_over) if self.handed_over and is_training else job

    async def scores(self, jobs: Sequence[Job], label: str) -> dict[str, float | None]:
        """Returns scores by job id. None means that every attempt was lost. Jobs beyond the budget are left out."""
        return await self._scores(jobs, label, {})

    async def pairs(
        self, pairs: Sequence[tuple[Job, Job]], label: str, edited: Version | None = None
    ) -> dict[str, Paired]:
        """Runs each incumbent, and then its candidate on the same replies. Returns the pairs by the candidate's job id.

        Pairs beyond the budget are left out. A candidate follows the version that it was `edited` from, wherever
        that has run in the same series.
        """
        first = await self.scores([incumbent for incumbent, _ in pairs], label)
        pairs, config = [pair for pair in pairs if pair[0].id in first], self.workspace.config
        ahead = {job.id: [replace(own, version=edited or own.version), own] for own, job in pairs}
        traces = self._stored(own.id for job in pairs for own in (*job, *ahead[job[1].id]))
        replayer, followers = Replayer(config.tools, config.memory.max_tokens), {}
        for job in (job for _, job in pairs if job.id not in traces and self.tapes.has(job)):
            leads = [(traces[own.id], own.version.memory) for own in ahead[job.id] if own.id in traces]
            if leads:
                followers[job.id] = Follower(job, *leads[0], leads[-1][0], replayer, self.journal.run.id)
        await asyncio.gather(*map(self._copy_if_alike, followers.values()))
        second = await self._scores([job for _, job in pairs], label, followers)
        traces |= self._stored(second.keys() - traces.keys())
        return {job.id: Paired(traces.get(own.id), traces.get(job.id)) for own, job in pairs if job.id in second}

    async def _copy_if_alike(self, follower: Follower) -> None:
        follower.reading = await self._read(follower, follower.job.version.memory, follower.lead)
        if follower.needs_no_run():
            self.workspace.spool.put(follower.copy())

    async def _read(self, follower: Follower, memory: Memory, trace: Trace) -> Usage:
        """Replay needs the side model's word on the other memory's triggers. The pair's episodes share its answers."""
        job = follower.job
        token = tape.playing.set(own := tape.Tape(self.tapes.load(job)))
        try:
            with labelled(self._planned(job).header, job.version.id), suppress(OutOfBudget):
                return await read_aside(self.agent, self.journal, follower.replayer, memory, trace)
            return Usage()
        finally:
            tape.playing.reset(token)
            self.tapes.save(job, own.recorded)

    def _stored(self, ids: Iterable[str]) -> dict[str, Trace]:
        with transaction(self.workspace.storage) as store:
            return {trace.id: trace for trace in store.episodes.traces(list(set(ids)))}

    async def _scores(
        self, jobs: Sequence[Job], label: str, followers: Mapping[str, Follower]
    ) -> dict[str, float | None]:
        scores: dict[str, float | None] = dict.fromkeys(self._given_up & {job.id for job in jobs})
        drain(self.workspace.storage)
        with transaction(self.workspace.storage) as store:
            scores |= store.episodes.scores([job.id for job in jobs])
        by_id, losses = {job.id: job for job in jobs}, Counter[str]()

        async def keep(trace: Trace, replies: Mapping[str, str]) -> None:
            losses[trace.id] += trace.missing
            kept = None if trace.missing else trace
            if kept and (follower := followers.get(trace.id)):
                masked = await asyncio.to_thread(lambda: parse_trace(self.workspace.redactor.json(serialised(trace))))
                if follower.has_strayed(masked):
                    await self._read(follower, follower.lead_memory, masked)
                kept = await asyncio.to_thread(follower.accepted, masked)
            await asyncio.to_thread(self._store, by_id[trace.id], trace, replies, kept)
            if kept:
                scores[trace.id], self._finished_any = kept.score, True
                self.journal.observer.progress(label, len(scores), len(jobs))

        try:
            while not self.exhausted and (left := [j for j in jobs if j.id not in scores and losses[j.id] < ATTEMPTS]):
                self.journal.observer.progress(label, len(scores), len(jobs))
                self.exhausted = await self.executor.run(list(map(self._planned, left)), keep)
        finally:
            drain(self.workspace.storage)
        lost = [job for job in jobs if job.id not in scores and job.id in self._last_errors]
        if self.exhausted and not scores and not self._finished_any:
            self._refuse_outage(lost, lost)  # It was the outage that used the budget up.
        if not self.exhausted:
            self._refuse_outage(lost, jobs)
            self._given_up |= {job.id for job in lost}
            scores |= {job.id: None for job in lost}
        if lost := [job for job in jobs if scores.get(job.id, 0) is None]:
            tasks = sorted({job.task.id for job in lost})
            self.journal.note(
                f"{label}: {len(lost)} episodes were lost to the model's endpoint or the environment, on "
                f"{', '.join(tasks[:5])}{', …' if tasks[5:] else ''}: {self._commonest_error(lost)}"
            )
        return scores

    def _commonest_error(self, lost: Sequence[Job]) -> str:
        return self.workspace.redactor.text(Counter(self._last_errors[job.id] for job in lost).most_common(1)[0][0])

    def _store(self, job: Job, trace: Trace, replies: Mapping[str, str], kept: Trace | None) -> None:
        """`kept` is the job's episode, or None if it must run again. An attempt is then stored for its cost alone."""
        if trace.missing and trace.ending != "out_of_budget":  # A reply may be what broke it, so none is kept.
            self._last_errors[job.id] = trace.error
        else:
            self.tapes.save(job, replies)
        if trace.missing:
            self.workspace.spool.put(trace.but(id=f"{job.id}-lost-{uuid4().hex[:6]}"))
        elif kept is None or kept.course != trace.course:
            self.workspace.spool.put(
                trace.but(id=f"{job.id}-stray-{uuid4().hex[:6]}", steps=(), score=None, harm=False)
            )
        if kept:
            self.workspace.spool.put(kept)

    def _planned(self, job: Job) -> Planned:
        agent = self.workspace.config.require_agent()
        header = Trace(
            id=job.id,
            source="rollout",
            task=job.task.id,
            seed=self.seed_of(job),
            run=self.journal.run.id,
            split="probe" if isinstance(job.task, ProbeTask) else self.splits[job.task.id],
            model=agent.model,
            preface=job.preface,
            conversation=agent.conversation,
        )
        return Planned(job.task, job.version, header, self.tapes.load(job))

    def _refuse_outage(self, lost: list[Job], jobs: Sequence[Job]) -> None:
        """Fails the run if most tasks were lost, so that an outage is not mistaken for "no improvement"."""
        tasks, lost_tasks = {job.task.id for job in jobs}, {job.task.id for job in lost}
        whole_split = bool(lost) and len(lost) == len(jobs) and jobs[0].round == 1
        if whole_split or len(lost_tasks) > max(len(tasks) // 2, TOLERATED_LOST_TASKS):
            raise Outage(
                f"{len(lost)} of {len(jobs)} episodes could not be run: "
                f"{self._commonest_error(lost)}\nCorrect that and run again. Finished episodes are kept."
            )
