"""Gates each memory twice on the same held-out tasks: in the sandbox, and on the incumbent's unscored logs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nightschool.components.memory import Memory
from nightschool.components.patches import SkillsPatch
from nightschool.components.versions import Version
from nightschool.config import JudgeConfig
from nightschool.contract import Task
from nightschool.files import write_atomically
from nightschool.flows.gating import Gate
from nightschool.ingest.importing import ingest
from nightschool.ingest.judging import judge_stored
from nightschool.records.runs import Proposal
from nightschool.records.verdict import Verdict
from nightschool.runs.lifecycle import open_run
from nightschool.runs.observer import Observer
from nightschool.runs.rollouts import Job
from nightschool.store.database import transaction
from nightschool.traces.trace import Trace, serialised
from nightschool.workspace import WorkspaceFolder

SERIES = "both gates"
"""Episodes are stored under this name, so a second run pays for none of them again."""


class Verdicts(NamedTuple):
    sandbox: Verdict
    recorded: Verdict


async def in_both(
    sandbox: WorkspaceFolder,
    folder: Path,
    judge: JudgeConfig,
    incumbent: Memory,
    candidates: Mapping[str, Memory],
    observer: Observer,
) -> dict[str, Verdicts]:
    """`folder` becomes the workspace of a team that has only the logs."""
    true, episodes = await _gated(sandbox, incumbent, candidates, observer)
    logs_only = WorkspaceFolder(folder, sandbox.config.but(environment="recorded", options={}, judge=judge))
    write_atomically(folder / "logs.jsonl", "\n".join(map(serialised, _as_logs(episodes))))
    ingest(logs_only, [folder / "logs.jsonl"], None, observer)
    await judge_stored(logs_only)
    with transaction(logs_only) as store:
        tasks = [Task(trace.task, trace.opening) for trace in episodes]
        store.ledger.save_splits(tasks, {task.id: "heldout" for task in tasks}, logs_only.redactor.text)
    recorded, _ = await _gated(logs_only, incumbent, candidates, observer)
    return {name: Verdicts(true[name], recorded[name]) for name in candidates}


async def _gated(
    workspace: WorkspaceFolder, incumbent: Memory, candidates: Mapping[str, Memory], observer: Observer
) -> tuple[dict[str, Verdict], list[Trace]]:
    """The verdicts, and the incumbent's episodes."""
    config, versions, verdicts = workspace.config, workspace.versions, {}
    before = versions.save(Version.of(incumbent))
    async with open_run(workspace, "propose", observer) as run:
        heldout, recorded = run.tasks.split("heldout"), config.environment == "recorded"
        gate = Gate(config.gate.plan, heldout, versions, run.rollouts, run.replayer, run.journal, recorded)
        for name, memory in candidates.items():
            proposal = Proposal(
                id=name,
                run=SERIES,
                patch=SkillsPatch(),  # The gate reads the versions, and not the patch.
                parent=before.id,
                incumbent=before.id,
                version=versions.save(Version.of(memory)).id,
                fingerprint=run.journal.run.fingerprint,
                author=SERIES,
            )
            verdict = (await gate.test(proposal)).verdict
            assert verdict
            verdicts[name] = verdict
            observer.say(f"{name}, in {config.environment}: {verdict.outcome}, {100 * verdict.gain:+.1f}")
        with run.journal.database() as store:
            return verdicts, store.episodes.traces([Job(task, before, SERIES).id for task in heldout])


def _as_logs(episodes: Sequence[Trace]) -> Iterator[Trace]:
    """Without the sandbox's scores and feedback."""
    for trace in episodes:
        yield Trace(id=f"log-{trace.id}", **{key: getattr(trace, key) for key in _LOGGED})


_LOGGED = ("task", "model", "conversation", "instructions", "tools", "steps", "ending", "started")
