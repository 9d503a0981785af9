"""Diagnosis of the stored traces, outside a night. It changes no memory."""

from contextlib import ExitStack
from dataclasses import replace

from nightschool.contract import Task
from nightschool.envs.command import read_tasks
from nightschool.envs.loading import load_environment
from nightschool.errors import BadInput, RunFailed
from nightschool.flows.evidence import SAMPLE, load_evidence, meta_model
from nightschool.flows.observer import Observer
from nightschool.flows.scoring import score_spooled
from nightschool.flows.session import require_prices
from nightschool.frozen import Frozen
from nightschool.gate.splits import assign
from nightschool.llm.budget import Budget, OutOfBudget
from nightschool.llm.model import connect
from nightschool.meta.agent import MetaAgent
from nightschool.meta.clusters import pass_hat, recurring_errors
from nightschool.meta.screen import Screen
from nightschool.records.diagnosis import Diagnosis
from nightschool.store.database import transaction
from nightschool.store.intake import drain
from nightschool.workspace import Workspace


class ToolError(Frozen):
    tool: str
    error: str
    count: int


class Findings(Frozen):
    version: str
    episodes: int
    failures: int
    unscored: int
    lost: int
    """Ended by infrastructure or the environment, and so neither passed nor failed."""
    read: int
    """The episodes that the clusters and errors come from."""
    pass_k: dict[int, float]
    clusters: tuple[Diagnosis, ...]
    errors: tuple[ToolError, ...]
    notes: tuple[str, ...]


async def diagnose(workspace: Workspace, use_meta: bool, observer: Observer) -> Findings:
    drain(workspace)
    config, version, notes = (
        workspace.config.meta if use_meta else None,
        workspace.versions.active(),
        score_spooled(workspace),
    )
    with transaction(workspace) as store:
        if not (ids := store.episodes.teachable(version.id, SAMPLE)) and (
            older := store.episodes.newest_taught_version()
        ):
            ids = store.episodes.teachable(older, SAMPLE)
            notes.append(f"The active version has no traces yet. These are of version {older}.")
            try:
                version = workspace.versions.load(older)
            except BadInput:
                version = replace(version, id=older)
                notes.append("That version is not in this workspace, so they are read against the active memory.")
        totals, trials = store.episodes.totals(version.id), store.episodes.trials(version.id)
    evidence = load_evidence(workspace, version.memory, ids, _sealed_tasks(workspace, notes))
    with ExitStack() as stack:
        agent = MetaAgent(Screen(evidence, (), ()), notes=notes)
        if config and evidence.failing:
            require_prices(workspace)
            model = stack.enter_context(connect(config, workspace.root, observer.say))
            model.budget = Budget(workspace.config.budget)
            agent.model = meta_model(workspace, model, None)
        try:
            diagnosed = await agent.diagnose()
        except OutOfBudget as limit:
            raise RunFailed(f"{limit}. Raise it, or pass --no-meta.") from None
    return Findings(
        version=version.id,
        episodes=totals.traces,
        failures=totals.failures,
        unscored=totals.unscored,
        lost=totals.infrastructure + totals.environment,
        read=len(evidence.traces),
        pass_k={k: round(value, 4) for k, value in pass_hat(trials).items()},
        clusters=tuple(diagnosis for _, diagnosis in diagnosed),
        errors=tuple(ToolError(tool=t, error=e, count=n) for t, e, n in recurring_errors(evidence)[:50]),
        notes=tuple(agent.notes),
    )


def _sealed_tasks(workspace: Workspace, notes: list[str]) -> list[Task]:
    """Only the tasks are loaded: nothing is run, so neither `[agent]` nor a sandbox is needed."""
    config = workspace.config
    if not config.environment:
        return []
    try:
        if config.environment == "command" and config.command:
            tasks = read_tasks(workspace.root / config.command.tasks)
        else:
            _, tasks = load_environment(workspace)
        with transaction(workspace) as store:
            splits = assign(tasks, *store.ledger.splits())
    except BadInput as error:
        cause = workspace.redactor.text(str(error))
        notes.append(f"Traces of held-out and test tasks may show here, because the tasks cannot be loaded: {cause}")
        return []
    return [task for task in tasks if splits[task.id] != "train"]
