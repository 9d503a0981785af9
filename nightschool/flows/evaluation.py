"""The sealed test: the active memory beside the bare agent. Nothing else reads that split."""

from statistics import fmean

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.errors import BadInput, RunFailed
from nightschool.flows.history import current_user
from nightschool.flows.observer import Observer
from nightschool.flows.rollouts import Job
from nightschool.flows.session import open_session
from nightschool.gate.stats import paired_interval
from nightschool.records.history import Arm, AuditEntry, Run
from nightschool.store.database import transaction
from nightschool.traces.trace import Trace
from nightschool.workspace import Workspace


async def evaluate(workspace: Workspace, trials: int, observer: Observer) -> Run:
    async with open_session(workspace, "evaluate", observer) as session:
        if not (tasks := session.setting.tasks("test")):
            raise BadInput('No task is in the test split. Add tasks, or give some split = "test".')
        arms = {"none": workspace.versions.save(Version.of(Memory())), "active": session.parent}
        with transaction(workspace) as store:
            why = f"read {len(tasks)} sealed tasks in {session.run.id}"
            store.ledger.append(AuditEntry(who=current_user(), action="evaluate", subject=session.parent.id, why=why))
        rounds = range(1, trials + 1)
        jobs = {name: [Job(t, arm, session.run.id, r) for r in rounds for t in tasks] for name, arm in arms.items()}
        interleaved = {job.id: job for together in zip(*jobs.values(), strict=True) for job in together}
        scores = await session.rollouts.scores(list(interleaved.values()), "Sealed test")
        if session.rollouts.exhausted:
            raise RunFailed(
                f"The sealed test is incomplete: {session.rollouts.exhausted}. Raise it, and run again to resume."
            )
        # A trial that any arm lost is left out of all, so that every figure is over the same episodes.
        whole = [all(scores[job.id] is not None for job in together) for together in zip(*jobs.values(), strict=True)]
        if not any(whole):
            raise RunFailed("No sealed task could be run in every arm. Run `nightschool doctor`.")
        if not all(whole):
            session.note(f"{whole.count(False)} trials were lost to infrastructure, and are left out of every arm.")
        with transaction(workspace) as store:
            traces = {
                name: store.episodes.traces([job.id for job, kept in zip(own, whole, strict=True) if kept])
                for name, own in jobs.items()
            }
        session.save(arms={name: _figures(arms[name], traces[name], traces["none"]) for name in arms})
    return session.run


def _figures(version: Version, traces: list[Trace], baseline: list[Trace]) -> Arm:
    own, bare = _by_task(traces), _by_task(baseline)
    differences = [own[task] - bare[task] for task in own]
    return Arm(
        version=version.id,
        tasks=len(own),
        mean=round(fmean(own.values()), 4),
        gain=round(fmean(differences), 4),
        interval=paired_interval(differences),
        tokens=round(fmean(trace.usage.tokens for trace in traces), 1),
        worse=tuple(task for task in own if own[task] < bare[task]),
    )


def _by_task(traces: list[Trace]) -> dict[str, float]:
    scores: dict[str, list[float]] = {}
    for trace in traces:
        scores.setdefault(trace.task, []).append(trace.score or 0)
    return {task: fmean(values) for task, values in scores.items()}
