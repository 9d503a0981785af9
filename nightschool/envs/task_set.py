"""The tasks, their splits, and the fingerprint of everything that a verdict depends on."""

from dataclasses import dataclass, replace
from typing import Any

from nightschool.config import Config
from nightschool.contract import Split, Task
from nightschool.envs.corrections.runner import MomentRunner
from nightschool.envs.corrections.snapshot import refresh_moments
from nightschool.envs.recorded.snapshot import refresh_recordings
from nightschool.envs.runner import ReferenceRunner, Runner
from nightschool.envs.source import source_digest
from nightschool.errors import BadInput
from nightschool.frozen import digest
from nightschool.gate.copies import likeness, plain
from nightschool.gate.power import min_tasks
from nightschool.gate.splits import assign, rotated
from nightschool.store.database import transaction
from nightschool.store.workspace import WorkspaceFolder

_SAMPLING = dict.fromkeys(("model", "temperature", "max_tokens", "params"), True)
_BEHAVIOUR: dict[str, Any] = _SAMPLING | {
    "tool_calls": True,
    "max_steps": True,
    "conversation": True,
    "placement": True,
    "keep_model": True,
    "calls_in_text": True,
    "side": _SAMPLING,
}


@dataclass(frozen=True)
class TaskSet:
    runner: Runner
    splits: dict[str, Split]
    rotating: bool = False
    source: str | None = None
    """A hash of the environment's code as it was loaded, if that is the user's own."""

    @classmethod
    def load(cls, workspace: WorkspaceFolder) -> "TaskSet":
        """Loads the tasks and assigns their splits. New assignments are stored only when a run uses them."""
        if workspace.config.environment == "recorded":
            refresh_recordings(workspace)
        elif workspace.config.environment == "corrections":
            refresh_moments(workspace)
        runner = runner_for(workspace)
        rotating = workspace.config.gate.rotate
        module, is_own, _ = (workspace.config.environment or "").partition(":")
        source = source_digest(module, workspace.root) if is_own else None
        with transaction(workspace.storage) as store:
            return cls(runner, assign(runner.tasks, *store.logbook.splits(), rotating), rotating, source)

    async def for_tonight(self, workspace: WorkspaceFolder) -> "TaskSet":
        """Rotating tasks change places once a night has ended on them, and nothing that they judged is undecided."""
        if not self.rotating:
            return self
        with transaction(workspace.storage) as store:
            last = store.logbook.last_run("night")
            undecided = any(p.status in ("gating", "runner-up", "pending") for p in store.logbook.proposals())
        if undecided or not last or last.resumable or last.fingerprint != await self.fingerprint(workspace.config):
            return self
        return replace(self, splits=rotated(self.splits))

    async def night_that_held_out_training(self, workspace: WorkspaceFolder, tonight: str) -> str:
        """The night before tonight, if the same agent's tasks have changed places since. Otherwise empty."""
        if not self.rotating:
            return ""
        with transaction(workspace.storage) as store:
            nights = [run for run in store.logbook.runs() if run.kind == "night" and run.id != tonight]
        if not nights:  # A fingerprint starts a world, which may call a model.
            return ""
        before = await replace(self, splits=rotated(self.splits)).fingerprint(workspace.config)
        return nights[-1].id if nights[-1].fingerprint == before else ""

    def split(self, name: Split) -> list[Task]:
        return sorted((task for task in self.runner.tasks if self.splits[task.id] == name), key=lambda t: t.id)

    def require_heldout(self) -> None:
        least = min_tasks(self.rotating)
        if isinstance(self.runner, MomentRunner):
            self.runner.require_enough(self.split("heldout"), least)
        if self.rotating and (count := len(self.split("train"))) < least:
            raise BadInput(f"gate.rotate needs at least {least} training tasks, and there are {count}. Add some.")
        if (count := len(self.split("heldout"))) < least:
            raise BadInput(
                f"The gate needs at least {least} held-out tasks, and {count} of the {len(self.splits)} tasks "
                'are held out. Add tasks or scored logs (half go to that split), or give some split = "heldout".'
            )

    def warnings(self) -> list[str]:
        """Only a task's own `split`, or one that was stored before, can put its copies on both sides."""
        taught = set(map(likeness, self.split("train")))
        if not (copies := [task.id for task in self.split("heldout") if likeness(task) in taught]):
            return []
        return [f"{len(copies)} held-out tasks, such as {copies[0]!r}, are copies of training tasks. Replace them."]

    async def fingerprint(self, config: Config) -> str:
        """A hash of the agent, its tools, the grader and the held-out tasks. A verdict is stale once this changes."""
        heldout = self.split("heldout")
        return digest(
            {
                "agent": config.require_agent().model_dump(include=_BEHAVIOUR, exclude_defaults=True),
                "cap": config.memory.max_tokens,
                "tools": config.tools.model_dump(exclude_defaults=True),
                "world": await self.runner.describe(heldout or self.runner.tasks),
                "heldout": [[task.id, task.prompt, plain(task.data)] for task in heldout],
            }
            | ({"grader": [self.source, config.options]} if self.source else {})
            | ({"groups": groups} if any(groups := [task.group for task in heldout]) else {})
        )


def task_digest(task: Task) -> str:
    return digest([task.id, task.prompt, plain(task.data)])


def runner_for(workspace: WorkspaceFolder) -> Runner:
    if workspace.config.environment == "command":
        from nightschool.envs.command_runner import CommandRunner  # Importing aiohttp is slow.

        return CommandRunner(workspace)
    if workspace.config.environment == "coding":
        from nightschool.envs.coding import CodingRunner

        return CodingRunner(workspace)
    if workspace.config.environment == "recorded":
        from nightschool.envs.recorded.runner import RecordedRunner

        return RecordedRunner(workspace)
    if workspace.config.environment == "corrections":
        return MomentRunner(workspace)
    return ReferenceRunner(workspace)
