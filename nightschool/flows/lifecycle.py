"""Opening and closing a run, which is a night, a proposal or an evaluation."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

from nightschool.components.versions import Version
from nightschool.envs.task_set import TaskSet
from nightschool.flows.episodes.dask_executor import open_cluster
from nightschool.flows.episodes.executor import LocalExecutor
from nightschool.flows.episodes.rollouts import Rollouts
from nightschool.flows.journal import Journal
from nightschool.frozen import digest
from nightschool.harness.replay import Replayer
from nightschool.llm.budget import Budget
from nightschool.llm.model import Model, connect
from nightschool.llm.provider import require_prices
from nightschool.observer import Observer
from nightschool.review.staleness import remember_fingerprint
from nightschool.store.active import active_version
from nightschool.store.database import transaction
from nightschool.store.intake import drain
from nightschool.store.lock import exclusive
from nightschool.store.records.runs import Run
from nightschool.store.storage import Storage
from nightschool.store.workspace import WorkspaceFolder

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
    agent: Model
    meta: Model | None


@asynccontextmanager
async def open_run(workspace: WorkspaceFolder, kind: Kind, observer: Observer) -> AsyncIterator[OpenRun]:
    """Takes the lock, connects the models, and resumes or starts a run. Leaving the block marks it done or failed."""
    config = workspace.config
    with exclusive(workspace.data, "evolve" if kind == "night" else kind), ExitStack() as models:
        tasks = TaskSet.load(workspace)
        if kind == "night":
            tasks = await tasks.for_tonight(workspace)
        if kind != "evaluate":
            tasks.require_heldout()
        require_prices(config)
        model = models.enter_context(connect(config.require_agent(), workspace.root, observer.say, remember=True))
        wanted = config.meta if kind != "evaluate" else None
        meta = models.enter_context(connect(wanted, workspace.root, observer.say)) if wanted else None
        parent = active_version(workspace.storage)
        fingerprint = await tasks.fingerprint(config)
        if kind != "evaluate":
            remember_fingerprint(workspace, fingerprint)
        else:  # `--api-base` can put another model behind the same name.
            fingerprint = digest([fingerprint, model.config.api_base])
        run = _resume_or_start(workspace.storage, tasks, kind, parent, fingerprint, observer)
        model.budget = Budget(config.budget, run.usage, run.episodes, run.seconds)
        if meta:
            meta.budget = model.budget
        journal = Journal(run, partial(transaction, workspace.storage), observer, model.budget, workspace.redactor.text)
        rollouts = Rollouts(workspace, tasks.splits, LocalExecutor(tasks.runner, model), journal, model)
        if kind == "night":
            rollouts.handed_over = await tasks.night_that_held_out_training(workspace, run.id)
        try:
            async with AsyncExitStack() as running:
                if config.dask:
                    observer.say("Connecting to Dask.")
                    rollouts.executor = await running.enter_async_context(open_cluster(workspace, model))
                else:
                    await running.enter_async_context(tasks.runner.running(model))
                replayer = Replayer(config.tools, config.memory.max_tokens)
                yield OpenRun(tasks, parent, journal, rollouts, replayer, model, meta)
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
        with journal.database() as store:
            open_tests = [
                own.run for own in store.logbook.proposals() if own.status in ("gating", "pending", "runner-up")
            ]
            resumable = [own.id for own in store.logbook.runs() if own.resumable]
            night = store.logbook.last_run("night") if tasks.rotating else None  # The next one takes over its episodes.
            rollouts.tapes.keep_only([*open_tests, *resumable, *([night.id] if night else [])])


def check_night(workspace: WorkspaceFolder) -> None:
    """Raises for what would stop a night at once. On recordings, the night may yet import the tasks that it needs."""
    tasks = TaskSet.load(workspace)
    if not workspace.config.runs_on_logs:
        tasks.require_heldout()
    require_prices(workspace.config)


def _resume_or_start(
    storage: Storage, tasks: TaskSet, kind: Kind, parent: Version, fingerprint: str, observer: Observer
) -> Run:
    drain(storage)
    with transaction(storage) as store:
        store.logbook.save_splits(tasks.runner.tasks, tasks.splits, storage.redactor.text)
        last = store.logbook.last_run(kind)
        number = int(last.id.rpartition("-")[2]) + 1 if last else 1
        run = Run(id=f"{kind}-{number}", kind=kind, parent=parent.id, fingerprint=fingerprint)
        if last and last.resumable:
            episodes, usage = store.logbook.spent(last.id)
            last = last.but(episodes=episodes, usage=usage)
            if kind != "propose" and (last.parent, last.fingerprint) == (parent.id, fingerprint):
                run = last.but(status="running", error="", cause="")
                store.logbook.move_to_end(run.id)
                observer.say(f"Resuming {run.id}: {episodes} episodes are already done.")
            else:
                store.logbook.save(last.but(status="abandoned"))
        store.logbook.save(run)
    return run
