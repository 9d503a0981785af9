"""One batch of episodes on a Dask worker. It brings all that it needs but code and keys, and leaves nothing behind."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from nightschool.components.versions import Version
from nightschool.config import Config
from nightschool.errors import BadInput, NightschoolError
from nightschool.flows.setting import runner_for
from nightschool.flows.venue import Planned, ThisProcess
from nightschool.llm.budget import Budget, Share
from nightschool.llm.limit import Limit
from nightschool.llm.model import connect
from nightschool.traces.trace import Trace, Usage, serialised
from nightschool.workspace import Workspace


@dataclass(frozen=True)
class Batch:
    root: str
    config: Config
    versions: dict[str, Version]
    episodes: list[tuple[Trace, str, str]]
    """Each one's header, version and prompt. A task's data need not pickle, so the worker finds it by its id."""
    share: Share
    ceiling: int
    width: float
    """Where the worker's last batch left its limit."""


@dataclass
class Returned:
    traces: list[str] = field(default_factory=list)
    """As JSON, with the worker's own secrets redacted."""
    spent: Usage = field(default_factory=Usage)
    width: float = 1
    exhausted: str = ""
    error: NightschoolError | None = None


def play(batch: Batch) -> Returned:
    returned = Returned()
    try:
        asyncio.run(_play(batch, returned))
    except NightschoolError as error:  # The episodes that had finished go home all the same.
        returned.error = error
    return returned


async def _play(batch: Batch, returned: Returned) -> None:
    workspace = Workspace(Path(batch.root) if Path(batch.root).is_dir() else Path.cwd(), batch.config)
    runner = runner_for(workspace)
    tasks = {(task.id, task.prompt): task for task in runner.tasks}
    if unknown := [header.task for header, _, prompt in batch.episodes if (header.task, prompt) not in tasks]:
        raise BadInput(f"A Dask worker's task {unknown[0]} is missing or differs. Give it this workspace's tasks.")
    planned = [Planned(tasks[h.task, prompt], batch.versions[version], h) for h, version, prompt in batch.episodes]

    async def keep(trace: Trace) -> None:
        returned.traces.append(workspace.redactor.json(serialised(trace)))

    with connect(batch.config.require_agent(), workspace.root) as model:
        model.budget, model.limit = Budget.of(batch.share), Limit(batch.ceiling, batch.width)
        try:
            async with runner.running(model):
                returned.exhausted = await ThisProcess(runner, model).run(planned, keep)
        finally:
            returned.spent, returned.width = model.budget.spent, model.limit.width
