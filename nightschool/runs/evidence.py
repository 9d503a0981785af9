"""Loading traces for the meta-agent. This is its only access to the store, and it withholds held-out tasks."""

from collections.abc import Iterable, Sequence
from typing import Any

from nightschool.components.memory import Memory
from nightschool.contract import Task
from nightschool.errors import RunFailed
from nightschool.frozen import digest
from nightschool.harness.replay import Replayer
from nightschool.llm.failures import CallFailed
from nightschool.llm.model import Model
from nightschool.meta.consult import MetaModel
from nightschool.meta.evidence import Evidence
from nightschool.store.database import Store, transaction
from nightschool.traces.chat import Message
from nightschool.workspace import WorkspaceFolder

SAMPLE = 2000
"""The meta-agent reads this many of the newest traces."""


def load_evidence(
    workspace: WorkspaceFolder, memory: Memory, ids: Sequence[str], unsaved: Iterable[Task] = ()
) -> Evidence:
    """`unsaved` are held-out and test tasks whose split no run has stored yet."""
    with transaction(workspace) as store:
        traces, sealed = store.episodes.traces(ids), sealed_tasks(workspace, store, unsaved)
    return Evidence(memory, traces, Replayer(workspace.config.tools, workspace.config.memory.max_tokens), *sealed)


def sealed_tasks(workspace: WorkspaceFolder, store: Store, unsaved: Iterable[Task]) -> tuple[list[str], list[str]]:
    """The ids of the held-out and test tasks, and the texts that they open with."""
    tasks = [*store.ledger.sealed(), *((task.id, workspace.redactor.text(task.prompt)) for task in unsaved)]
    return [id for id, _ in tasks], [*store.episodes.sealed_openings(), *(prompt for _, prompt in tasks)]


def meta_model(workspace: WorkspaceFolder, model: Model, run: str | None) -> MetaModel:
    """Within a run, each reply is stored before it is used, so that a resumed night does not pay for it again."""
    assert workspace.config.meta

    async def ask(messages: list[Message], schema: dict[str, Any]) -> str:
        request = digest([model.config.model, messages], 32)
        if run:
            with transaction(workspace) as store:
                if (stored := store.ledger.meta_reply(run, request)) is not None:
                    return stored
        try:
            reply, usage = await model.ask(messages, schema)
        except CallFailed as error:
            raise RunFailed(f"The meta model failed: {error}\nCheck [meta], and run again to resume.") from None
        reply = workspace.redactor.text(reply.encode(errors="replace").decode())
        if run:
            with transaction(workspace) as store:
                store.ledger.save_meta_reply(run, request, reply, usage)
        return reply

    return MetaModel(model.config.model, ask, workspace.config.meta.context_tokens)
