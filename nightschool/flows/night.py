"""One night: collect, diagnose, patch and screen, challenge, gate, and leave the winner for a person."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nightschool.components.memory import read_memory
from nightschool.components.patches import patch_between, patch_key
from nightschool.envs.evidence import SAMPLE, load_evidence
from nightschool.errors import BadInput
from nightschool.flows.candidates import Candidates
from nightschool.flows.challenge import Challenger
from nightschool.flows.gating import Gate
from nightschool.flows.investigate import investigate, take_in_recordings
from nightschool.flows.lifecycle import OpenRun, open_run
from nightschool.flows.upkeep.worth import measure_worth
from nightschool.gate.plans import Terms
from nightschool.gate.power import min_improved
from nightschool.gate.verdict import Claim
from nightschool.meta.agent import Draft
from nightschool.meta.screen import Screen, Screened
from nightschool.observer import Observer
from nightschool.review.alerts import alerts
from nightschool.review.canary_runs import look
from nightschool.review.decisions import apply
from nightschool.review.merges import follow_merges
from nightschool.store.active import active_version, refuse_secrets
from nightschool.store.records.runs import Proposal, Run
from nightschool.store.workspace import WorkspaceFolder

AUTO_APPROVER = "auto-approval"


class Outcome(NamedTuple):
    run: Run
    proposals: list[Proposal]


async def run_night(workspace: WorkspaceFolder, observer: Observer) -> Outcome:
    notes = await asyncio.to_thread(follow_merges, workspace)
    most, notes = workspace.config.gate.candidates, [*notes, *await take_in_recordings(workspace)]
    async with open_run(workspace, "night", observer) as run:
        run.journal.note(*notes)
        candidates, gate = _prepare(workspace, run)
        if run.journal.run.candidates is None:  # A resumed night may have chosen them already.
            chosen = candidates.carried_over(most)
            # If the budget cut a test short last night, all of tonight's budget goes to finishing it.
            if len(chosen) < most and all(p.verdict.final for p in chosen if p.verdict):
                chosen += await investigate(workspace, run, candidates, most - len(chosen))
            candidates.choose(chosen)
        with run.journal.database() as store:  # Checked now, so that tonight's imported traces count.
            run.journal.note(*map(str, alerts(store, workspace.config.agent)))
        run.journal.note(*(str(canary) for canary in [look(workspace)] if canary and not canary.ended))
        judged = await gate.judge_candidates()
        if workspace.config.budget.upkeep_share:
            await measure_worth(candidates, run.rollouts)
        proposals = [_auto_approve(workspace, proposal) for proposal in judged]
    return Outcome(run.journal.run, proposals)


async def run_proposal(
    workspace: WorkspaceFolder, folder: Path, who: str, why: str, observer: Observer, claim: Claim = "gain"
) -> Outcome:
    """A night whose one candidate is a person's edit of the memory, which may change several components."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder. Pass an edited copy of the memory that `nightschool export` writes.")
    edited = read_memory(folder, observer.say)
    refuse_secrets(workspace.redactor, edited)
    patch = patch_between(active_version(workspace.storage).memory, edited)
    async with open_run(workspace, "propose", observer) as run:
        candidates, gate = _prepare(workspace, run)
        if (chosen := candidates.unfinished(patch, claim)) is None:
            with run.journal.database() as store:
                traces = store.episodes.teachable(run.parent.id, SAMPLE)
            # A person may overrule another person's rejection, but may not ask the gate twice.
            tried = set(map(patch_key, candidates.tried(rejections=False, claim=claim)))
            evidence, terms = load_evidence(workspace, run.parent.memory, traces), candidates.vouched_in(patch)
            trusted = workspace.config.memory.trusted_tools
            screen = Screen(evidence, candidates.pinned, tried, terms=terms, trusted_tools=trusted)
            try:
                draft = Draft(patch, screen.edit(patch), None, workspace.redactor.text(why), who, claim=claim)
            except Screened as error:
                raise BadInput(f"That edit cannot be gated: {error}. Change it and propose it again.") from None
            chosen = candidates.proposal_for(draft._replace(terms=terms), screen, candidates.edited(patch))
        candidates.choose([chosen])
        proposals = [_auto_approve(workspace, proposal) for proposal in await gate.judge_candidates()]
    return Outcome(run.journal.run, proposals)


def _prepare(workspace: WorkspaceFolder, run: OpenRun) -> tuple[Candidates, Gate]:
    """Tells the user what this run can detect, and gives each step the parts that it uses."""
    config, versions, heldout = workspace.config, workspace.versions, run.tasks.split("heldout")
    run.journal.observer.say(
        f"{run.journal.run.id} on version {run.parent.id}. With {len(heldout)} held-out tasks, the {config.gate.plan} "
        f"plan can show a gain from a patch that improves at least {min_improved(Terms(config.gate.plan))} of them."
    )
    candidates = Candidates(run.parent, run.tasks, run.journal, run.replayer, versions, config.memory.pinned)
    challenge, recorded = Challenger(config, workspace.storage, run).challenged, config.environment == "recorded"
    return candidates, Gate(config.gate, candidates, run.rollouts, challenge, recorded)


def _auto_approve(workspace: WorkspaceFolder, proposal: Proposal) -> Proposal:
    """This happens before the run is marked done, so that a killed run still approves its patch when it resumes."""
    config = workspace.config
    if config.approval.auto and not config.runs_on_logs and proposal.status == "pending":
        with suppress(BadInput):  # The patch went stale during the night, so the next night gates it again.
            return apply(workspace, proposal.id, proposal.fingerprint, AUTO_APPROVER, "approval.auto is set")[0]
    return proposal
