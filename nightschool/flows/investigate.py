"""The learning part of a night: collect episodes, diagnose the failures, and write patches for them."""

from functools import partial

from nightschool.components.patches import patch_key
from nightschool.flows.bench import TrainingBench
from nightschool.flows.candidates import Candidates
from nightschool.flows.upkeep import upkeep
from nightschool.ingest.importing import collect_folders
from nightschool.meta.agent import Draft, MetaAgent
from nightschool.meta.clusters import Cluster
from nightschool.meta.investigator.loop import Investigator
from nightschool.meta.screen import Screen
from nightschool.meta.signs import Kind
from nightschool.records.diagnosis import Diagnosis
from nightschool.records.runs import Proposal
from nightschool.runs.evidence import SAMPLE, load_evidence
from nightschool.runs.journal import Journal
from nightschool.runs.lifecycle import OpenRun
from nightschool.runs.meta_calls import converse
from nightschool.runs.rollouts import Job
from nightschool.workspace import WorkspaceFolder


async def investigate(workspace: WorkspaceFolder, run: OpenRun, candidates: Candidates, most: int) -> list[Proposal]:
    """Returns up to `most` new patches for the gate, and perhaps one more from upkeep that costs no episodes."""
    journal, stage = run.journal, run.journal.observer.stage
    if journal.run.evidence is None:  # A resumed night has collected already.
        await stage("collect", partial(_collect, workspace, run))
    tried, under_way = candidates.tried(), candidates.under_way()
    evidence = load_evidence(workspace, run.parent.memory, journal.run.evidence or ())
    screen = Screen(evidence, candidates.pinned, set(map(patch_key, tried)))
    agent = MetaAgent(screen, tried=tried)
    diagnosed = await stage("diagnose", partial(_diagnose, journal, agent))
    if run.meta:
        clusters = [cluster for cluster, _ in diagnosed]
        drafts = await stage("patch", partial(_experiment, workspace, run, screen, clusters, under_way))
    else:
        drafts = await stage("patch", partial(agent.patch, diagnosed, most, under_way))
    journal.note(*agent.notes)
    chosen = [candidates.proposal_for(draft, screen) for draft in drafts]
    if run.parent.memory.skills and not run.rollouts.exhausted:
        lacked = [cluster.subject for cluster, _ in diagnosed if cluster.kind is Kind.NOT_DELIVERED]
        tidy = partial(upkeep, candidates, run.rollouts, lacked, len(chosen) < most)
        chosen += filter(None, [await stage("upkeep", tidy)])
    return chosen


async def _collect(workspace: WorkspaceFolder, run: OpenRun) -> None:
    """Imports the configured trace folders, runs each training task once, and fixes which traces the night reads."""
    journal, night = run.journal, run.journal.run.id
    journal.note(*collect_folders(workspace))
    await run.rollouts.scores([Job(task, run.parent, night) for task in run.tasks.split("train")], "Training tasks")
    with journal.database() as store:
        journal.save_in(store, evidence=tuple(store.episodes.teachable(run.parent.id, SAMPLE, night)))


async def _experiment(
    workspace: WorkspaceFolder, run: OpenRun, screen: Screen, clusters: list[Cluster], under_way: list[Draft]
) -> list[Draft]:
    """Lets the meta model investigate. It submits at most one series."""
    config, journal = workspace.config, run.journal
    assert config.meta and run.meta
    if not screen.evidence.failing or run.rollouts.exhausted:
        return []
    if any(draft.author == config.meta.model for draft in under_way):
        journal.note("No investigation was paid for, because the last one's patch still awaits the gate or a person.")
        return []
    train, heldout = run.tasks.split("train"), run.tasks.split("heldout")
    spare = config.budget.max_episodes - len(train) - 2 * len(heldout)  # The gate needs at least one round.
    readable = {trace.task for trace in screen.evidence.traces}  # A training task may quote a held-out one.
    bench = TrainingBench([task for task in train if task.id in readable], run.parent, workspace.versions, run.rollouts)
    investigator = Investigator(config.meta, screen, clusters, bench, max(0, min(config.meta.max_episodes, spare)))
    finding = await investigator.investigate(partial(converse, run.meta, journal, workspace.redactor))
    if finding.draft is None:
        journal.note(" ".join(["The investigation found no patch.", *finding.account]))
    journal.save(lesson=finding.lesson)
    return [finding.draft] if finding.draft else []


async def _diagnose(journal: Journal, agent: MetaAgent) -> list[tuple[Cluster, Diagnosis]]:
    evidence, diagnosed = agent.screen.evidence, await agent.diagnose()
    journal.save(failures=len(evidence.failing), diagnoses=tuple(diagnosis for _, diagnosis in diagnosed))
    journal.observer.say(f"{len(evidence.failing)} of {len(evidence.failing) + len(evidence.passing)} episodes failed.")
    for _, found in diagnosed[:3]:
        journal.observer.say(f"  {found.episodes} episodes, {found.component}: {found.summary}")
    return diagnosed
