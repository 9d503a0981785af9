"""Opening and closing a run, which is a night, a proposal or an evaluation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

from nightschool.components.versions import Version
from nightschool.config import Config, ModelConfig
from nightschool.errors import BadInput
from nightschool.frozen import digest
from nightschool.harness.replay import Replayer
from nightschool.llm.budget import Budget
from nightschool.llm.model import Model, connect
from nightschool.llm.provider import prices
from nightschool.records.runs import Run
from nightschool.runs.dask_executor import open_cluster
from nightschool.runs.executor import LocalExecutor
from nightschool.runs.journal import Journal
from nightschool.runs.lock import exclusive
from nightschool.runs.observer import Observer
from nightschool.runs.rollouts import Rollouts
from nightschool.runs.staleness import remember_fingerprint
from nightschool.runs.task_set import TaskSet
from nightschool.store.active import active_version
from nightschool.store.database import transaction
from nightschool.store.intake import drain
from nightschool.workspace import WorkspaceFolder

Kind = Literal["night", "propose", "evaluate"]


@dataclass(frozen=True)
class OpenRun:
    """The parts of a run in progress. Hand each step only the parts that it uses."""

    tasks: TaskSet
    parent: Version
    """The version that was active when the run began."""
    journal: Journal
    rollouts: Rollouts
    replayer: Replayer
    meta: Model | None


@asynccontextmanager
async def open_run(workspace: WorkspaceFolder, kind: Kind, observer: Observer) -> AsyncIterator[OpenRun]:
    """Takes the lock, connects the models, and resumes or starts a run. Leaving the block marks it done or failed."""
    config = workspace.config
    with exclusive(workspace, "evolve" if kind == "night" else kind), ExitStack() as models:
        tasks = TaskSet.load(workspace)
        if kind != "evaluate":
            tasks.require_heldout()
        require_prices(config)
        model = models.enter_context(connect(config.require_agent(), workspace.root, observer.say, remember=True))
        wanted = config.meta if kind == "night" else None
        meta = models.enter_context(connect(wanted, workspace.root, observer.say)) if wanted else None
        parent = active_version(workspace)
        fingerprint = await tasks.fingerprint(config)
        if kind != "evaluate":
            remember_fingerprint(workspace, fingerprint)
        else:  # `--api-base` can put another model behind the same name.
            fingerprint = digest([fingerprint, model.config.api_base])
        run = _resume_or_start(workspace, tasks, kind, parent, fingerprint, observer)
        model.budget = Budget(config.budget, run.usage, run.episodes, run.seconds)
        if meta:
            meta.budget = model.budget
        journal = Journal(run, partial(transaction, workspace), observer, model.budget, workspace.redactor.text)
        rollouts = Rollouts(workspace, tasks.splits, LocalExecutor(tasks.runner, model), journal)
        try:
            async with AsyncExitStack() as running:
                if config.dask:
                    observer.say("Connecting to Dask.")
                    rollouts.executor = await running.enter_async_context(open_cluster(workspace, model))
                else:
                    await running.enter_async_context(tasks.runner.running(model))
                yield OpenRun(tasks, parent, journal, rollouts, Replayer(config.tools, config.memory.max_tokens), meta)
        except (asyncio.CancelledError, KeyboardInterrupt) as stop:
            journal.save(status="cancelled", cause=str(stop) or "Its process was told to stop.")
            raise
        except BaseException as error:
            journal.save(status="failed", error=workspace.describe(error))
            raise
        if rollouts.exhausted:
            journal.save(status="stopped", cause=f"{rollouts.exhausted}.")
        else:
            journal.save(status="done")


def check_night(workspace: WorkspaceFolder) -> None:
    """Raises for what would stop a night at once. On recordings, the night may yet import the tasks that it needs."""
    tasks = TaskSet.load(workspace)
    if workspace.config.environment != "recorded":
        tasks.require_heldout()
    require_prices(workspace.config)


def require_prices(config: Config) -> None:
    side = config.agent.side if config.agent else None
    tables: dict[str, ModelConfig | None] = {"agent": config.agent, "agent.side": side, "meta": config.meta}
    tables |= {"judge": config.judge} if config.environment == "recorded" else {}
    limit = "budget" if config.budget.max_usd else "meta" if config.meta and config.meta.max_usd else None
    for table, model in tables.items():
        if limit and model and prices(model) is None:
            raise BadInput(
                f"{limit}.max_usd cannot be enforced, because the price of {model.model} is unknown. Set "
                f"input_usd_per_million and output_usd_per_million in [{table}], or remove max_usd."
            )


def _resume_or_start(
    workspace: WorkspaceFolder, tasks: TaskSet, kind: Kind, parent: Version, fingerprint: str, observer: Observer
) -> Run:
    drain(workspace)
    with transaction(workspace) as store:
        store.ledger.save_splits(tasks.runner.tasks, tasks.splits, workspace.redactor.text)
        last = store.ledger.last_run(kind)
        number = int(last.id.rpartition("-")[2]) + 1 if last else 1
        run = Run(id=f"{kind}-{number}", kind=kind, parent=parent.id, fingerprint=fingerprint)
        if last and last.resumable:
            episodes, usage = store.ledger.spent(last.id)
            last = last.but(episodes=episodes, usage=usage)
            if kind != "propose" and (last.parent, last.fingerprint) == (parent.id, fingerprint):
                run = last.but(status="running", error="", cause="")
                store.ledger.move_to_end(run.id)
                observer.say(f"Resuming {run.id}: {episodes} episodes are already done.")
            else:
                store.ledger.save(last.but(status="abandoned"))
        store.ledger.save(run)
    return run
