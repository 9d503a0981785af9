"""The learning part of a night: collect episodes, diagnose the failures, and write patches for them."""

from dataclasses import replace
from functools import partial

from nightschool.components.memory import Memory
from nightschool.components.patches import patch_key, patches_of
from nightschool.components.retrieval import Retrieval
from nightschool.envs.corrections.claims import fairly_claimed
from nightschool.envs.corrections.runner import MomentRunner
from nightschool.envs.evidence import SAMPLE, load_evidence
from nightschool.envs.judging import judge_stored
from nightschool.errors import BadInput
from nightschool.flows.bench import TrainingBench
from nightschool.flows.candidates import Candidates
from nightschool.flows.challenge import most_probes
from nightschool.flows.episodes.rollouts import Job
from nightschool.flows.journal import Journal
from nightschool.flows.lifecycle import OpenRun
from nightschool.flows.meta_calls import converse
from nightschool.flows.upkeep.retiring import Upkeep
from nightschool.gate.plans import Terms
from nightschool.harness.retrieve import budget_of
from nightschool.meta.agent import Draft, MetaAgent
from nightschool.meta.bench import MAX_TRIED_TASKS, Setting
from nightschool.meta.clusters import Cluster
from nightschool.meta.diagnosis import Diagnosis
from nightschool.meta.investigator.experiments import Investigator
from nightschool.meta.rules import stacking
from nightschool.meta.screen import Screen
from nightschool.meta.signs import Kind
from nightschool.store.ingest.importing import collect_folders
from nightschool.store.records.runs import Proposal
from nightschool.store.workspace import WorkspaceFolder

Diagnosed = list[tuple[Cluster, Diagnosis]]


async def investigate(workspace: WorkspaceFolder, run: OpenRun, candidates: Candidates, most: int) -> list[Proposal]:
    """Returns up to `most` new patches for the gate, and those with which upkeep would retire entries."""
    journal, stage = run.journal, run.journal.observer.stage
    if journal.run.evidence is None:  # A resumed night has collected already.
        await stage("collect", partial(_collect, workspace, run))
    evidence = load_evidence(workspace, run.parent.memory, journal.run.evidence or ())
    tried, rejected = (set(map(patch_key, own)) for own in (candidates.tried(), candidates.rejected()))
    screen = Screen(evidence, candidates.pinned, tried, rejected, trusted_tools=workspace.config.memory.trusted_tools)
    diagnosed = await stage("diagnose", partial(_diagnose, journal, MetaAgent(screen)))
    if run.meta:
        drafts = await stage("patch", partial(_experiment, workspace, run, screen, diagnosed, candidates, most))
    else:
        drafts = await stage("patch", partial(_repair, workspace, run, screen, diagnosed, candidates, most))
    if isinstance(runner := run.tasks.runner, MomentRunner):
        terms, heldout = Terms(workspace.config.gate.plan), runner.moments(run.tasks.split("heldout"))
        drafts = [fairly_claimed(draft, runner.moments(run.tasks.split("train")), heldout, terms) for draft in drafts]
    chosen = [candidates.proposal_for(draft, screen) for draft in drafts]
    if workspace.config.budget.upkeep_share and not run.rollouts.exhausted:
        lacked = [cluster.subject for cluster, _ in diagnosed if cluster.kind is Kind.NOT_DELIVERED]
        chosen += await stage("upkeep", partial(Upkeep(candidates, run.rollouts, chosen).proposals, lacked))
    return chosen


async def take_in_recordings(workspace: WorkspaceFolder) -> list[str]:
    """Where the tasks come from the logs, those are needed before the run opens."""
    config = workspace.config
    if not config.runs_on_logs:
        return []
    if config.environment == "corrections" and config.meta is None:
        raise BadInput("Only a meta model can turn a correction into a lesson. Add [meta] with a `model`.")
    return [*collect_folders(workspace), *await judge_stored(workspace)]


async def _collect(workspace: WorkspaceFolder, run: OpenRun) -> None:
    """Imports the configured trace folders, runs each training task once, and fixes which traces the night reads."""
    journal, night = run.journal, run.journal.run.id
    journal.note(*collect_folders(workspace), *await judge_stored(workspace))
    jobs = [Job(task, run.parent, night) for task in run.tasks.split("train")]
    run.rollouts.take_over(jobs)
    await run.rollouts.scores(jobs, "Training tasks")
    with journal.database() as store:
        journal.save_in(store, evidence=tuple(store.episodes.teachable(run.parent.id, SAMPLE, night)))


async def _experiment(
    workspace: WorkspaceFolder, run: OpenRun, screen: Screen, diagnosed: Diagnosed, candidates: Candidates, most: int
) -> list[Draft]:
    """Lets the meta model investigate. It submits up to `most` series."""
    config, journal = workspace.config, run.journal
    assert config.meta and run.meta
    evidence = screen.evidence
    if not any(trace.harm or evidence.unrounded(trace).faulted for trace in evidence.traces) or run.rollouts.exhausted:
        return []
    if any(draft.author == config.meta.model for draft in candidates.under_way()):
        journal.note("No investigation was paid for, because the last one's patch still awaits the gate or a person.")
        return []
    clusters, ideas = [cluster for cluster, _ in diagnosed], await MetaAgent(screen).patch(diagnosed, stacking.CHOICES)
    bench, episodes = _bench(workspace, run, screen, config.meta.max_episodes)
    agent, cap = config.require_agent(), config.memory.max_tokens
    setting = Setting(
        agent_model=agent.model,
        side_model=(agent.side or agent).model,
        room_for_skills=budget_of(Memory(retrieval=Retrieval(max_tokens=cap)), cap),
        episodes=episodes,
        gate_tasks=len(run.tasks.split("heldout")),
        gate_only_rules_out_a_loss=config.gate.rotate,
        series_allowed=1 if config.gate.rotate else most,  # So few tasks can test only all lessons together.
    )
    ask = partial(converse, run.meta, journal, workspace.redactor)
    found = await Investigator(config.meta, ask, screen, clusters, bench, setting).investigate(ideas)
    if not found.drafts:
        journal.note(" ".join(["The investigation found no patch.", *found.account]))
    journal.save(lesson=found.lesson)
    return list(found.drafts)


async def _repair(
    workspace: WorkspaceFolder,
    run: OpenRun,
    screen: Screen,
    diagnosed: Diagnosed,
    candidates: Candidates,
    most: int,
) -> list[Draft]:
    """Lets the rules write patches and try them. A series that was gated would only grow again from its first patch."""
    gated = candidates.tried()
    tried = [*gated, *(patches_of(change)[0] for change in gated), *candidates.dropped()]
    stacker = stacking.Stacker(screen, *_bench(workspace, run, screen, stacking.MAX_EPISODES))
    while True:  # When every first choice leads nowhere, the operators offer their next ones.
        known = [*tried, *stacker.dropped]
        agent = MetaAgent(replace(screen, tried=set(map(patch_key, known))), tried=known)
        drafts = await stacker.choose(await agent.patch(diagnosed, stacking.CHOICES, candidates.under_way()))
        if drafts or known == [*tried, *stacker.dropped] or stacker.episodes_left < MAX_TRIED_TASKS:
            break
    run.journal.note(*agent.notes, *([] if drafts and drafts[0].investigation else stacker.account))
    run.journal.save(dropped=tuple(stacker.dropped))
    return drafts[:most]


def _bench(workspace: WorkspaceFolder, run: OpenRun, screen: Screen, wanted: int) -> tuple[TrainingBench, int]:
    """The bench, and the episodes that may be spent at it while leaving enough for a challenge and a round."""
    train, heldout = run.tasks.split("train"), run.tasks.split("heldout")
    pairs = most_probes(workspace.config, len(train)) + len(heldout)
    spare = workspace.config.budget.max_episodes - len(train) - 2 * pairs
    readable = {trace.task for trace in screen.evidence.traces}  # A training task may quote a held-out one.
    tasks, config = [task for task in train if task.id in readable], workspace.config
    bench = TrainingBench(tasks, run, workspace.versions, config.tools, config.gate.rotate)
    return bench, max(0, min(wanted, spare))


async def _diagnose(journal: Journal, agent: MetaAgent) -> Diagnosed:
    evidence, diagnosed = agent.screen.evidence, await agent.diagnose()
    journal.save(failures=len(evidence.failing), diagnoses=tuple(diagnosis for _, diagnosis in diagnosed))
    journal.observer.say(f"{len(evidence.failing)} of {len(evidence.failing) + len(evidence.passing)} episodes failed.")
    for _, found in diagnosed[:3]:
        journal.observer.say(f"  {found.episodes} episodes, {found.component}: {found.summary}")
    return diagnosed
