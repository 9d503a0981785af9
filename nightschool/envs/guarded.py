"""Running a user's `World` so that an exception or a hang in it loses only that episode."""

import asyncio
import inspect
import queue
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from typing import Any, TypeVar

from nightschool.contract import Environment, Score, Task, Tool, ToolResult

T = TypeVar("T")


class WorldFailed(Exception):
    """The environment's own code raised, hung, or returned the wrong kind of value."""


class GuardedWorld:
    """Runs a world's synchronous code on one thread, as SQLite requires. If it hangs, the thread is abandoned."""

    instructions: str
    tools: Sequence[Tool]
    opening: str

    def __init__(self, seconds: float) -> None:
        self._seconds, self._hung = seconds, False
        self._world: Any = None
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    async def start(self, environment: Environment, task: Task, seed: int) -> None:
        # A copy of the task, so that a world which changes its data cannot change the next episode's.
        world = self._world = await self._run("start", lambda: environment.start(deepcopy(task), seed), object)
        self.instructions = await self._run("instructions", lambda: world.instructions, str)
        self.tools = await self._run("tools", lambda: tuple(world.tools), tuple)
        if not all(isinstance(tool, Tool) for tool in self.tools):
            raise WorldFailed("the world's tools must all be nightschool.Tool")
        self.opening = await self._run("opening", lambda: getattr(world, "opening", lambda: task.prompt)(), str)

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        return await self._run("call", lambda: self._world.call(name, deepcopy(arguments)), ToolResult)

    async def reply(self, text: str) -> str | None:
        answer = await self._run("reply", lambda: self._world.reply(text), object)
        if answer is None or isinstance(answer, str):
            return answer
        raise WorldFailed(f"reply() gave {type(answer).__name__}, and must give str or None")

    async def score(self) -> Score:
        score: Any = await self._run("score", lambda: self._world.score(), object)
        try:
            return score if isinstance(score, Score) else Score(float(score))
        except (TypeError, ValueError, OverflowError):
            raise WorldFailed(f"the world's score() gave {score!r:.80}, not a number from 0 to 1") from None

    async def close(self) -> None:
        try:
            if not self._hung:
                with suppress(WorldFailed):  # The episode is over, and its score stands.
                    await self._run("close", lambda: getattr(self._world, "close", lambda: None)(), object)
        finally:
            self._jobs.put(None)

    async def _run(self, name: str, job: Callable[[], Any], kind: type[T]) -> T:
        future: Future[Any] = Future()
        self._jobs.put((job, future))
        try:
            async with asyncio.timeout(self._seconds) as limit:
                value = await asyncio.wrap_future(future)
                value = await value if inspect.isawaitable(value) else value
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            self._hung = not future.done() or future.cancelled()
            # A world can also leak the cancellation of a task of its own.
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            if limit.expired():
                raise WorldFailed(f"{name}() took over agent.environment_timeout ({self._seconds:g} s)") from None
            raise WorldFailed(f"{name}() raised {type(error).__name__}: {error}") from None
        if not isinstance(value, kind):
            raise WorldFailed(f"{name}() gave {type(value).__name__}, and must give {kind.__name__}")
        return value

    def _work(self) -> None:
        while item := self._jobs.get():
            job, future = item
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    passes = isinstance(error, Exception) and not isinstance(error, StopIteration)
                    future.set_exception(error if passes else RuntimeError(repr(error)))  # Through an event loop.


@asynccontextmanager
async def guarded(environment: Environment, task: Task, seed: int, seconds: float) -> AsyncIterator[GuardedWorld]:
    world = GuardedWorld(seconds)
    try:
        await world.start(environment, task, seed)
        yield world
    finally:
        await world.close()
