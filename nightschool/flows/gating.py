"""Running the trials that the gate asks for, until it gives a verdict."""

from collections.abc import Sequence
from statistics import fmean

from nightschool.flows.rollouts import Job
from nightschool.flows.session import Session
from nightschool.gate import power
from nightschool.gate.judge import best, judge, unchanged
from nightschool.gate.rule import too_many_missing
from nightschool.records.history import Proposal, Status
from nightschool.records.verdict import Needed, Pair, Trial, Verdict
from nightschool.store.database import transaction
from nightschool.traces.trace import Trace


async def gate(session: Session, proposal: Proposal) -> Proposal:
    """The proposal with its verdict. Candidates of one night share the incumbent's episodes by their ids."""
    if proposal.test == "unchanged":
        return proposal.but(verdict=unchanged(session.workspace.config.gate.plan, proposal.effects.episodes))
    contest = _Contest(session, proposal)
    while isinstance(answer := contest.judged(), Needed):
        await contest.run(answer.trials)
    return contest.concluded(answer)


def admit(session: Session, judged: Sequence[Proposal]) -> list[Proposal]:
    """Only the passer with the highest gain goes to a person."""
    with transaction(session.workspace) as store:
        status = {proposal.id: store.ledger.proposal(proposal.id).status for proposal in judged}
        winner = best({p.id: p.verdict for p in judged if p.verdict and status[p.id] != "rejected"})
        for proposal in judged:
            if status[proposal.id] in ("gating", "runner-up"):
                store.ledger.save(proposal.but(status=_status(proposal, winner)))
        return [store.ledger.proposal(proposal.id) for proposal in judged]


def _status(proposal: Proposal, winner: str | None) -> Status:
    if proposal.verdict is None or not proposal.verdict.final or _spoiled(proposal.verdict):
        return "gating"
    if proposal.verdict.outcome != "pass":
        return "not admitted"
    return "pending" if proposal.id == winner else "runner-up"


def _spoiled(verdict: Verdict) -> bool:
    """A test with too many lost episodes stays open, so that the next night pays for those alone."""
    lost = too_many_missing(verdict.missing, verdict.tasks * verdict.rounds)
    return verdict.outcome == "inconclusive" and lost is not None


class _Contest:
    def __init__(self, session: Session, proposal: Proposal) -> None:
        self._session, self._proposal = session, proposal
        self._tasks = {task.id: task for task in session.setting.tasks("heldout")}
        self._arms = [session.workspace.versions.load(id) for id in (proposal.incumbent, proposal.version)]
        self._pairs: dict[Trial, Pair] = {}
        self._tokens: tuple[list[int], list[int]] = ([], [])
        self._fired, self._uses, self._starved = 0, 0, False

    def judged(self) -> Verdict | Needed:
        no_worse = self._proposal.test == "no worse"
        return judge(
            list(self._tasks),
            self._pairs,
            self._session.workspace.config.gate.plan,
            fired=self._fired > 0 or no_worse,
            non_inferiority=no_worse,
            out_of_budget=self._starved,
        )

    async def run(self, trials: Sequence[Trial]) -> None:
        """The arms are interleaved, so that drift in the provider hits them alike."""
        jobs = {t: [Job(self._tasks[t.task], arm, self._proposal.run, t.round) for arm in self._arms] for t in trials}
        label = f"Gate {self._proposal.id} ({self._proposal.patch.component})"
        scores = await self._session.scores([job for pair in jobs.values() for job in pair], label)
        whole = {trial: pair for trial, pair in jobs.items() if all(job.id in scores for job in pair)}
        self._pairs |= {t: Pair(incumbent=scores[a.id], candidate=scores[b.id]) for t, (a, b) in whole.items()}
        self._starved = len(whole) < len(jobs)
        with transaction(self._session.workspace) as store:
            before, after = (store.episodes.traces([pair[arm].id for pair in whole.values()]) for arm in (0, 1))
            self._uses = store.episodes.heldout_uses(list(self._tasks))
            self._session.save_in(store)
        self._tokens[0].extend(trace.usage.tokens for trace in before)
        self._tokens[1].extend(trace.usage.tokens for trace in after)
        self._fired += sum(map(self._fires, after))

    def concluded(self, verdict: Verdict) -> Proposal:
        warnings = dict.fromkeys([*verdict.warnings, *power.warnings(len(self._tasks), self._uses)])
        before, after = (round(fmean(tokens or [0]), 1) for tokens in self._tokens)
        effects = self._proposal.effects.but(
            fired=self._fired,
            episodes=len(self._tokens[1]),
            tokens_before=before,
            tokens_after=after,
            heldout_uses=self._uses,
        )
        return self._proposal.but(verdict=verdict.but(warnings=tuple(warnings)), effects=effects)

    def _fires(self, trace: Trace) -> bool:
        return self._session.replayer.fires(self._session.parent.memory, self._arms[1].memory, trace)
