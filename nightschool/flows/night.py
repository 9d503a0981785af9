"""One night: collect, diagnose, patch and screen, gate, and leave the winner for a person."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nightschool.components.memory import read_memory
from nightschool.components.patches import patch_between, patch_key
from nightschool.errors import BadInput
from nightschool.flows import candidates, history
from nightschool.flows.evidence import SAMPLE, load_evidence, meta_model
from nightschool.flows.gating import admit, gate
from nightschool.flows.importing import collect_folders
from nightschool.flows.observer import Observer
from nightschool.flows.rollouts import Job
from nightschool.flows.session import Session, open_session
from nightschool.flows.upkeep import tidied
from nightschool.flows.watch import alerts
from nightschool.gate.power import detectable_gain
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.agent import Draft, MetaAgent
from nightschool.meta.clusters import Cluster
from nightschool.meta.screen import Screen, Screened
from nightschool.meta.signs import Kind
from nightschool.records.diagnosis import Diagnosis
from nightschool.records.history import Proposal, Run
from nightschool.store.database import transaction
from nightschool.workspace import Workspace

AUTO_APPROVER = "auto-approval"


@dataclass(frozen=True)
class Outcome:
    run: Run
    proposals: list[Proposal]


async def run_night(workspace: Workspace, observer: Observer) -> Outcome:
    async with open_session(workspace, "night", observer) as session:
        _announce(session)
        if session.run.candidates is None:
            chosen = candidates.carried_over(session)
            # A test that the budget cut short gets all of tonight's.
            if len(chosen) < workspace.config.gate.candidates and not any(
                p.verdict and not p.verdict.final for p in chosen
            ):
                chosen += await _learn(session, workspace.config.gate.candidates - len(chosen))
            _choose(session, chosen)
        with transaction(workspace) as store:  # By now the night's folders have been imported.
            session.note(*map(str, alerts(workspace, store)))
        proposals = _auto_approve(session, await _gate_all(session))
    return Outcome(session.run, proposals)


async def run_proposal(workspace: Workspace, folder: Path, who: str, why: str, observer: Observer) -> Outcome:
    """A person's own edit of the active memory, through the same gate."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder. Pass an edited copy of the memory that `nightschool export` writes.")
    edited = read_memory(folder)
    history.refuse_secrets(workspace, edited)
    patch = patch_between(history.active_version(workspace).memory, edited)
    why = workspace.redactor.text(why)
    async with open_session(workspace, "propose", observer) as session:
        _announce(session)
        if (chosen := candidates.unfinished(patch, session)) is None:
            # A person may overrule a person's rejection, but not ask the gate twice.
            screen = _screen(session, _teachable(session), {patch_key(p) for p in candidates.tried(session, False)})
            try:
                chosen = candidates.proposal_for(Draft(patch, screen.edit(patch), None, why, who), session, screen)
            except Screened as error:
                raise BadInput(f"That edit cannot be gated: {error}. Change it and propose it again.") from None
        _choose(session, [chosen])
        proposals = _auto_approve(session, await _gate_all(session))
    return Outcome(session.run, proposals)


async def _learn(session: Session, most: int) -> list[Proposal]:
    stage = session.observer.stage
    if session.run.evidence is None:
        await stage("collect", partial(_collect, session))
    tried, under_way = candidates.tried(session), candidates.under_way(session)
    screen = _screen(session, session.run.evidence or (), set(map(patch_key, tried)))
    model = meta_model(session.workspace, session.meta, session.run.id) if session.meta else None
    agent, diagnosed = MetaAgent(screen, model, tried), []
    try:
        diagnosed = await stage("diagnose", partial(_diagnose, session, agent, under_way))
        await stage("patch", partial(agent.patch, diagnosed, most, under_way))
    except OutOfBudget as limit:
        session.rollouts.exhausted = str(limit)
    session.note(*agent.notes)
    chosen = [candidates.proposal_for(draft, session, screen) for draft in agent.drafts]
    if session.parent.memory.skills and not session.rollouts.exhausted:
        lacked = [cluster.subject for cluster, _ in diagnosed if cluster.kind is Kind.NOT_DELIVERED]
        chosen += filter(None, [await stage("upkeep", partial(tidied, session, lacked, len(chosen) < most))])
    return chosen


async def _collect(session: Session) -> None:
    session.note(*collect_folders(session.workspace))
    jobs = [Job(task, session.parent, session.run.id) for task in session.setting.tasks("train")]
    await session.scores(jobs, "Training tasks")
    with transaction(session.workspace) as store:
        session.save_in(store, evidence=tuple(store.episodes.teachable(session.parent.id, SAMPLE, session.run.id)))


async def _diagnose(session: Session, agent: MetaAgent, under_way: list[Draft]) -> list[tuple[Cluster, Diagnosis]]:
    evidence = agent.screen.evidence
    session.run = session.run.but(failures=len(evidence.failing))  # The budget may end the diagnosis.
    diagnosed = await agent.diagnose(under_way)
    session.save(diagnoses=tuple(diagnosis for _, diagnosis in diagnosed))
    session.observer.say(f"{len(evidence.failing)} of {len(evidence.failing) + len(evidence.passing)} episodes failed.")
    for _, found in diagnosed[:3]:
        session.observer.say(f"  {found.episodes} episodes, {found.component}: {found.summary}")
    return diagnosed


async def _gate_all(session: Session) -> list[Proposal]:
    with transaction(session.workspace) as store:
        chosen = [store.ledger.proposal(id) for id in session.run.candidates or ()]
    judged = []
    for proposal in chosen:
        if proposal.status == "rejected":  # By a person, before this night was resumed.
            judged.append(proposal)
            continue
        session.observer.say(
            f"Patch {proposal.id} to {proposal.patch.component}, by {proposal.author}: {proposal.rationale}"
        )
        name = f"gate {proposal.id} ({proposal.patch.component})"
        judged.append(await session.observer.stage(name, partial(gate, session, proposal)))
    if session.rollouts.exhausted:
        then = "An unfinished test resumes next night." if chosen else "That left none for a patch, so raise it."
        session.note(f"Stopped early: {session.rollouts.exhausted}. {then}")
    return admit(session, judged)


def _auto_approve(session: Session, proposals: list[Proposal]) -> list[Proposal]:
    """Before the run is marked done, so that a kill cannot leave its patch waiting for no one."""

    def approved(proposal: Proposal) -> Proposal:
        if session.workspace.config.approval.auto and proposal.status == "pending":
            with suppress(BadInput):  # It went stale during the night, and waits for the next.
                why = "approval.auto is set"
                return history.approve(session.workspace, proposal.id, session.run.fingerprint, AUTO_APPROVER, why)[0]
        return proposal

    return list(map(approved, proposals))


def _announce(session: Session) -> None:
    tasks, plan = len(session.setting.tasks("heldout")), session.workspace.config.gate.plan
    session.observer.say(
        f"{session.run.id} on version {session.parent.id}. With {tasks} held-out tasks, the {plan} plan "
        f"reliably detects a gain of about {detectable_gain(tasks, plan) * 100:.0f} points."
    )


def _choose(session: Session, chosen: list[Proposal]) -> None:
    """In one transaction, so that a resumed night finds all of its candidates or none."""
    session.run = session.run.but(candidates=tuple(proposal.id for proposal in chosen))
    with transaction(session.workspace) as store:
        known = {proposal.id for proposal in store.ledger.proposals()}
        store.ledger.save(session.run)
        for proposal in chosen:
            if proposal.id not in known:
                store.ledger.save(proposal)


def _teachable(session: Session) -> tuple[str, ...]:
    with transaction(session.workspace) as store:
        return tuple(store.episodes.teachable(session.parent.id, SAMPLE))


def _screen(session: Session, ids: tuple[str, ...], tried: set[str]) -> Screen:
    evidence = load_evidence(session.workspace, session.parent.memory, ids)
    return Screen(evidence, session.workspace.config.memory.pinned, tried)
