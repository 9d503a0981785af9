"""One run's life: the lock, the model, the budget, and the record that lets it resume."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any, Literal

from nightschool.components.versions import Version
from nightschool.config import ModelConfig
from nightschool.errors import BadInput, NightschoolError
from nightschool.flows.cluster import open_cluster
from nightschool.flows.history import active_version
from nightschool.flows.lock import exclusive
from nightschool.flows.observer import Observer
from nightschool.flows.rollouts import Job, Rollouts
from nightschool.flows.setting import Setting
from nightschool.flows.venue import ThisProcess
from nightschool.frozen import digest
from nightschool.harness.replay import Replayer
from nightschool.llm.budget import Budget
from nightschool.llm.model import Model, connect
from nightschool.llm.provider import prices
from nightschool.records.history import Run
from nightschool.store.database import Store, transaction
from nightschool.store.intake import drain
from nightschool.workspace import Workspace

Kind = Literal["night", "propose", "evaluate"]


@dataclass
class Session:
    workspace: Workspace
    setting: Setting
    parent: Version
    run: Run
    rollouts: Rollouts
    observer: Observer
    meta: Model | None

    @property
    def replayer(self) -> Replayer:
        return Replayer(self.workspace.config.tools, self.workspace.config.memory.max_tokens)

    async def scores(self, jobs: Sequence[Job], label: str) -> dict[str, float | None]:
        """`Rollouts.scores`, and a note of what was lost."""
        scores = await self.rollouts.scores(jobs, label)
        if lost := [job for job in jobs if scores.get(job.id, 0) is None]:
            tasks = sorted({job.task.id for job in lost})
            self.note(
                f"{label}: {len(lost)} episodes were lost to the model's endpoint or the environment, on "
                f"{', '.join(tasks[:5])}{', …' if tasks[5:] else ''}: {self.rollouts.cause(lost)}"
            )
        return scores

    def save(self, **changes: Any) -> None:
        with transaction(self.workspace) as store:
            self.save_in(store, **changes)

    def save_in(self, store: Store, **changes: Any) -> None:
        """The run with these changes and its cost so far, as part of the caller's transaction."""
        episodes, usage = store.ledger.spent(self.run.id)
        seconds = round(self.rollouts.model.budget.seconds, 1)
        self.run = self.run.but(episodes=episodes, usage=usage, seconds=seconds, **changes)
        store.ledger.save(self.run)

    def note(self, *texts: str) -> None:
        """Something that the user should hear, now and in the report."""
        for text in map(self.workspace.redactor.text, texts):
            if text not in self.run.notes:
                self.run = self.run.but(notes=(*self.run.notes, text))
                self.observer.say(text)


@asynccontextmanager
async def open_session(workspace: Workspace, kind: Kind, observer: Observer) -> AsyncIterator[Session]:
    config = workspace.config
    with exclusive(workspace, "evolve" if kind == "night" else kind), ExitStack() as models:
        setting = Setting.load(workspace)
        if kind != "evaluate":
            setting.require_heldout()
        require_prices(workspace)
        model = models.enter_context(connect(config.require_agent(), workspace.root, observer.say, remember=True))
        wanted = config.meta if kind == "night" else None
        meta = models.enter_context(connect(wanted, workspace.root, observer.say)) if wanted else None
        parent = active_version(workspace)
        fingerprint = await setting.fingerprint(workspace)
        if kind == "evaluate":  # `--api-base` can put another model behind the same name.
            fingerprint = digest([fingerprint, model.config.api_base])
        run = _resume_or_start(workspace, setting, kind, parent, fingerprint, observer)
        model.budget = Budget(config.budget, run.usage, run.episodes, run.seconds)
        if meta:
            meta.budget = model.budget
        rollouts = Rollouts(workspace, setting, model, ThisProcess(setting.runner, model), run.id, observer)
        session = Session(workspace, setting, parent, run, rollouts, observer, meta)
        try:
            async with AsyncExitStack() as running:
                if config.dask:
                    observer.say("Connecting to Dask.")
                    rollouts.venue = await running.enter_async_context(open_cluster(workspace, model))
                else:
                    await running.enter_async_context(setting.runner.running(model))
                yield session
        except BaseException as error:
            reason = str(error) if isinstance(error, NightschoolError) else repr(error)
            session.save(status="failed", error=workspace.redactor.text(reason))
            raise
        session.save(status="done")


def require_prices(workspace: Workspace) -> None:
    config = workspace.config
    side = config.agent.side if config.agent else None
    tables: dict[str, ModelConfig | None] = {"agent": config.agent, "agent.side": side, "meta": config.meta}
    for table, model in tables.items():
        if config.budget.max_usd is not None and model and prices(model) is None:
            raise BadInput(
                f"budget.max_usd cannot be enforced, because the price of {model.model} is unknown. Set "
                f"input_usd_per_million and output_usd_per_million in [{table}], or remove max_usd."
            )


def _resume_or_start(
    workspace: Workspace, setting: Setting, kind: Kind, parent: Version, fingerprint: str, observer: Observer
) -> Run:
    drain(workspace)
    with transaction(workspace) as store:
        store.ledger.save_splits(setting.runner.tasks, setting.splits, workspace.redactor.text)
        last = store.ledger.last_run(kind)
        number = int(last.id.rpartition("-")[2]) + 1 if last else 1
        run = Run(id=f"{kind}-{number}", kind=kind, parent=parent.id, fingerprint=fingerprint)
        if last and last.status in ("running", "failed"):
            episodes, usage = store.ledger.spent(last.id)
            last = last.but(episodes=episodes, usage=usage)
            if kind != "propose" and (last.parent, last.fingerprint) == (parent.id, fingerprint):
                run = last.but(status="running", error="")
                observer.say(f"Resuming {run.id}: {episodes} episodes are already done.")
            else:
                store.ledger.save(last.but(status="abandoned"))
        store.ledger.save(run)
    return run
