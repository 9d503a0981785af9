"""Episodes outside a night: the rivals' training, and every arm's sealed test. Each is stored, so none runs twice."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from filelock import AsyncFileLock

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.config import Config
from nightschool.contract import Environment, Task
from nightschool.envs.guarded import guarded
from nightschool.envs.runner import ReferenceRunner
from nightschool.errors import RunFailed
from nightschool.files import write_atomically
from nightschool.frozen import digest
from nightschool.gate.splits import assign
from nightschool.llm.labels import labelled
from nightschool.llm.model import Model, connect
from nightschool.store.workspace import WorkspaceFolder
from nightschool.traces.trace import Trace, Usage, parse_trace, serialised

Say = Callable[[str], None]


def family_of(task: Task) -> str:
    """Tasks that share unwritten rules, as a company's do, have ids that are equal up to their first colon."""
    return task.id.partition(":")[0] if ":" in task.id else "all"


@dataclass(frozen=True)
class Agent:
    """What an arm ends up with, and what it spent to get there."""

    version: Version = field(default_factory=lambda: Version.of(Memory()))
    prefaces: Mapping[str, str] = field(default_factory=dict)
    """What is added to the system prompt, for each family of tasks."""
    episodes: int = 0
    usage: Usage = field(default_factory=Usage)
    """Of the agent and the strong model together."""


class Rig(NamedTuple):
    runner: ReferenceRunner
    model: Model


class Player:
    def __init__(
        self, workspace: WorkspaceFolder, own: Rig, bare: Rig, folder: Path, loop: asyncio.Runner, say: Say
    ) -> None:
        """`bare` plays the episodes to which an arm adds nothing. Those are shared by all arms."""
        self._workspace, self._own, self._bare = workspace, own, bare
        self._folder, self.loop, self._say = folder, loop, say
        self._places, self._splits = asyncio.Semaphore(own.model.concurrency), assign(own.runner.tasks, {}, {})

    def play(self, agent: Agent, tasks: Sequence[Task]) -> list[Trace]:
        return self.loop.run(self.played(agent, tasks))

    async def played(self, agent: Agent, tasks: Sequence[Task]) -> list[Trace]:
        traces = await asyncio.gather(*(self._stored(agent, task) for task in tasks))
        if lost := [trace for trace in traces if trace.missing]:  # A zero would be unfair to whichever arm it hit.
            raise RunFailed(f"An episode of {lost[0].task} was lost: {lost[0].error}\nRun again to resume.")
        return traces

    async def _stored(self, agent: Agent, task: Task) -> Trace:
        preface = agent.prefaces.get(family_of(task), "")
        name = digest([agent.version.id, preface or None, task.id, task.prompt], 16)
        path = self._folder / f"{name}.json"
        runner, model = self._own if preface or agent.version.id != Agent().version.id else self._bare
        async with self._places, AsyncFileLock(path.with_suffix(".lock"), poll_interval=1):  # Arms may run at once.
            if not path.exists():
                header = self._header(name, task, preface)
                with labelled(header, agent.version.id):
                    trace = await runner.run(task, agent.version, header, model)
                if trace.missing:
                    return trace
                write_atomically(path, self._workspace.redactor.json(serialised(trace)))
                self._say(f"  {task.id}: {trace.score:.2g} in {sum(step.seconds for step in trace.steps):.0f} s")
        return parse_trace(path.read_text("utf-8"))

    def _header(self, name: str, task: Task, preface: str) -> Trace:
        agent = self._workspace.config.require_agent()
        return Trace(
            id=name,
            source="rollout",
            task=task.id,
            seed=int(digest(task.id, 7), 16),
            split="test" if self._splits[task.id] == "test" else "train",  # A rival learns from both other splits.
            model=agent.model,
            preface=preface,
            conversation=agent.conversation,
        )


@contextmanager
def player(workspace: WorkspaceFolder, folder: Path, say: Say, bare: Config | None = None) -> Iterator[Player]:
    """`bare` has the same models as the workspace, under the labels of the bare arm."""

    def rig(config: Config) -> Rig:
        model = stack.enter_context(connect(config.require_agent(), workspace.root, say, remember=True))
        return Rig(ReferenceRunner(WorkspaceFolder(workspace.root, config)), model)

    with ExitStack() as stack:
        own = rig(workspace.config)
        shared = rig(bare) if bare and bare.agent != workspace.config.agent else own
        yield Player(workspace, own, shared, folder, stack.enter_context(asyncio.Runner()), say)


def without_a_model(environment: Environment, tasks: Sequence[Task], solve: bool) -> list[float]:
    """The scores of an agent that makes the benchmark's own calls, or that makes none."""

    async def score(task: Task) -> float:
        turns = iter(environment.solution(task) if solve else ())  # type: ignore[attr-defined]
        async with guarded(environment, task, 0, 60) as world:
            for _ in range(100):  # A user who never gives up must not hang the benchmark.
                for name, arguments in next(turns, ()):
                    await world.call(name, arguments)
                if await world.reply("") is None:
                    break
            return (await world.score()).value

    return [asyncio.run(score(task)) for task in tasks]
