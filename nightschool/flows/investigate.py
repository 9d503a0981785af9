"""The learning part of a night: collect episodes, diagnose the failures, and write patches for them."""

from functools import partial

from nightschool.components.patches import patch_key
from nightschool.flows.candidates import Candidates
from nightschool.flows.upkeep import upkeep
from nightschool.ingest.importing import collect_folders
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.agent import Draft, MetaAgent
from nightschool.meta.clusters import Cluster
from nightschool.meta.screen import Screen
from nightschool.meta.signs import Kind
from nightschool.records.diagnosis import Diagnosis
from nightschool.records.runs import Proposal
from nightschool.runs.evidence import SAMPLE, load_evidence, meta_model
from nightschool.runs.journal import Journal
from nightschool.runs.lifecycle import OpenRun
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
    model = meta_model(workspace, run.meta, journal.run.id) if run.meta else None
    agent, diagnosed = MetaAgent(screen, model, tried), []
    try:
        diagnosed = await stage("diagnose", partial(_diagnose, journal, agent, under_way))
        await stage("patch", partial(agent.patch, diagnosed, most, under_way))
    except OutOfBudget as limit:
        run.rollouts.exhausted = str(limit)
    journal.note(*agent.notes)
    chosen = [candidates.proposal_for(draft, screen) for draft in agent.drafts]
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


async def _diagnose(journal: Journal, agent: MetaAgent, under_way: list[Draft]) -> list[tuple[Cluster, Diagnosis]]:
    evidence = agent.screen.evidence
    journal.run = journal.run.but(failures=len(evidence.failing))  # Set first, as the budget may end the diagnosis.
    diagnosed = await agent.diagnose(under_way)
    journal.save(diagnoses=tuple(diagnosis for _, diagnosis in diagnosed))
    journal.observer.say(f"{len(evidence.failing)} of {len(evidence.failing) + len(evidence.passing)} episodes failed.")
    for _, found in diagnosed[:3]:
        journal.observer.say(f"  {found.episodes} episodes, {found.component}: {found.summary}")
    return diagnosed
