"""The night as a Prefect flow."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from nightschool.flows.night import Outcome, run_night
from nightschool.flows.observer import Observer
from nightschool.workspace import Workspace

T = TypeVar("T")


@dataclass
class PrefectObserver:
    terminal: Observer

    async def stage(self, name: str, work: Callable[[], Awaitable[T]]) -> T:
        @task(name=name, cache_policy=NO_CACHE, persist_result=False)
        async def stage() -> T:
            return await self.terminal.stage(name, work)

        return await stage()

    def progress(self, label: str, done: int, total: int) -> None:
        self.terminal.progress(label, done, total)

    def say(self, text: str) -> None:
        self.terminal.say(text)


async def run_flow(workspace: Workspace, observer: Observer) -> Outcome:
    @flow(name="nightschool", persist_result=False)
    async def night() -> Outcome:
        return await run_night(workspace, PrefectObserver(observer))

    return await night()
