"""The challenge: before a series meets the gate, it must do no harm on requests that only look like its tasks."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from nightschool.components.versions import Version
from nightschool.config import Config
from nightschool.contract import Task
from nightschool.envs.evidence import load_evidence
from nightschool.envs.probes import probe_task, same_mistake
from nightschool.flows.challenge_account import accounted, production_sightings
from nightschool.flows.contest import Contest
from nightschool.flows.episodes.job import Job
from nightschool.flows.lifecycle import OpenRun
from nightschool.flows.meta_calls import converse, read_aside
from nightschool.gate.probes import Examined, examine
from nightschool.gate.verdict import Needed, Pair, Trial, Verdict
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.challenger import Specimen, fixed_rewrites, written_probes
from nightschool.meta.probes import FIXED_REWRITES, Probe, request_in
from nightschool.store.records.challenge import Challenge
from nightschool.store.records.runs import Proposal
from nightschool.store.storage import Storage
from nightschool.traces.trace import Trace

KEPT_PROBES = 20
"""So many of the newest probes that found harm are put to every later series."""
READ_EPISODES = 200
PRODUCTION_SAMPLE = 20


def most_probes(config: Config, train: int) -> int:
    """How many new probes one series may face. Each takes a pair of episodes."""
    if config.environment == "corrections":
        return 0
    return config.gate.probes if config.meta else min(config.gate.probes // 2, 2 * train or config.gate.probes)


@dataclass(frozen=True)
class Challenger:
    config: Config
    storage: Storage
    run: OpenRun

    async def challenged(self, proposal: Proposal) -> Proposal:
        """A series that falls gets its verdict here. If the budget runs out first, its challenge goes on next night."""
        candidate = self.storage.versions.load(proposal.version)
        if self.config.environment == "corrections":
            summary = "It met no probes. Its neighbours are the moments that nobody corrected, which the gate runs."
            return proposal.but(challenge=Challenge(by="uncorrected moments", probes=(), passed=True, summary=summary))
        with suppress(OutOfBudget):
            if proposal.challenge is None or proposal.challenge.passed is None:
                specimens = await self._specimens(proposal, candidate)
                challenge = proposal.challenge or self._stored(proposal, await self._written(proposal, specimens))
                proposal = proposal.but(challenge=challenge)
                proposal = await self._tried(proposal, challenge, specimens, candidate)
        return proposal

    async def _tried(
        self, proposal: Proposal, challenge: Challenge, specimens: Sequence[Specimen], candidate: Version
    ) -> Proposal:
        run, tasks = self.run, {task.id: task for task in self.run.tasks.runner.tasks}
        challenge = challenge.but(probes=tuple(probe for probe in challenge.probes if probe.task in tasks))
        probes = await self._where_it_may_speak(challenge.probes, specimens, candidate)
        posed = [probe_task(probe, tasks[probe.task]) for probe in probes]
        contest = Contest(run.rollouts, posed, run.parent, candidate, proposal.run, f"Challenge {proposal.id}")
        if (found := await contest.settle(partial(_examined, {p.id: p for p in probes}, contest))) is None:
            return proposal
        challenge = accounted(challenge, probes, found, contest.traces)
        run.journal.observer.say(challenge.summary)
        if not challenge.passed:
            plan, model = self.config.gate.plan, run.agent.config.model
            verdict = Verdict(outcome="reject", reason=challenge.summary, plan=plan, claim=proposal.claim, model=model)
            return proposal.but(challenge=challenge, verdict=verdict.but(harm=found.harm))
        with run.journal.database() as store:
            logged = store.episodes.traces(store.episodes.newest_logged(PRODUCTION_SAMPLE))
        await self._read(logged, candidate)
        sample = production_sightings(run.replayer, run.parent.memory, candidate.memory, logged)
        return proposal.but(challenge=challenge.but(sightings=(*challenge.sightings, *sample)))

    async def _specimens(self, proposal: Proposal, candidate: Version) -> list[Specimen]:
        """The parent's episode of each of some training tasks. Those on which the series acts come first."""
        run, most = self.run, self.config.gate.probes
        tasks: list[Task] = run.tasks.split("train") or run.tasks.split("heldout")
        random.Random(0).shuffle(tasks)  # Ids in order are often tasks of one kind.
        with run.journal.database() as store:
            ids = store.episodes.recorded(run.parent.id, len(run.tasks.splits) + READ_EPISODES, proposal.fingerprint)
            stored = {trace.task: trace for trace in store.episodes.traces(ids[::-1]) if trace.source == "rollout"}
        if jobs := [Job(task, run.parent, proposal.run) for task in tasks[: most // 2] if task.id not in stored]:
            scores = await run.rollouts.scores(jobs, "Training tasks")
            with run.journal.database() as store:
                stored |= {trace.task: trace for trace in store.episodes.traces(list(scores))}
        if run.rollouts.exhausted:
            raise OutOfBudget(run.rollouts.exhausted)
        episodes = ((task, stored[task.id]) for task in tasks if task.id in stored and stored[task.id].opening)
        specimens = [Specimen(request_in(trace.opening, task.prompt), trace) for task, trace in episodes]
        fires = partial(run.replayer.fires, run.parent.memory, candidate.memory)
        return sorted(specimens, key=lambda own: not fires(own.episode))[:most]

    async def _written(self, proposal: Proposal, specimens: Sequence[Specimen]) -> Challenge:
        run, meta, most = self.run, self.config.meta, self.config.gate.probes
        by, probes = FIXED_REWRITES, fixed_rewrites(specimens, most // 2)
        if meta and run.meta and (shown := self._unsealed(specimens)):
            ask = partial(converse, run.meta, run.journal, self.storage.redactor)
            if own := await written_probes(ask, proposal.patch, run.parent.memory, shown, most, meta.context_tokens):
                by, probes = meta.model, own
        with run.journal.database() as store:
            kept = [probe for p in store.logbook.proposals() if p.challenge for probe in p.challenge.harmful]
        return Challenge(by=by, probes=tuple({probe.id: probe for probe in (*kept[-KEPT_PROBES:], *probes)}.values()))

    def _unsealed(self, specimens: Sequence[Specimen]) -> list[Specimen]:
        """Those that the meta model may read. A specimen may be a held-out task, or a training task that quotes one."""
        ids = [own.episode.id for own in specimens]
        readable = {
            trace.id for trace in load_evidence(self.run.rollouts.workspace, self.run.parent.memory, ids).traces
        }
        return [own for own in specimens if own.episode.id in readable]

    async def _where_it_may_speak(
        self, probes: Sequence[Probe], specimens: Sequence[Specimen], candidate: Version
    ) -> list[Probe]:
        """Replays each probe's request over its task's episode. Only where the series would act need it be run."""
        by_task, replayer = {own.episode.task: own for own in specimens}, self.run.replayer
        imagined = {probe.id: _opened_with(probe, by_task[probe.task]) for probe in probes if probe.task in by_task}
        await self._read(list(imagined.values()), candidate)
        fires = partial(replayer.fires, self.run.parent.memory, candidate.memory)
        return [probe for probe in probes if probe.id not in imagined or fires(imagined[probe.id])]

    async def _read(self, traces: Sequence[Trace], candidate: Version) -> None:
        run = self.run
        for memory in (run.parent.memory, candidate.memory):
            await asyncio.gather(*(read_aside(run.agent, run.journal, run.replayer, memory, own) for own in traces))

    def _stored(self, proposal: Proposal, challenge: Challenge) -> Challenge:
        """Probes are stored before they run. A person may have rejected the patch by now, so it is read again."""
        with self.run.journal.database() as store:
            store.logbook.save(store.logbook.proposal(proposal.id).but(challenge=challenge))
        return challenge


def _examined(probes: Mapping[str, Probe], contest: Contest, pairs: Mapping[Trial, Pair]) -> Examined | Needed:
    """A probe proves nothing if the incumbent tried the same unwanted writes, even where a tool refused them."""
    alike = {trial for trial, both in contest.traces.items() if same_mistake(probes[trial.task], *both)}
    pairs = {t: p.but(incumbent=p.candidate, harm=(True, True)) if t in alike else p for t, p in pairs.items()}
    neighbours, rewordings = ([id for id, p in probes.items() if p.kind == kind] for kind in ("neighbour", "rewording"))
    return examine(neighbours, rewordings, pairs)


def _opened_with(probe: Probe, specimen: Specimen) -> Trace:
    """The readings are dropped, since they are of other words."""
    first, *rest = (step.but(readings=()) for step in specimen.episode.steps)
    opening = probe.put_in(specimen.episode.opening, specimen.request)
    return specimen.episode.but(id=probe.id, steps=(first.but(user=(opening,)), *rest))
