"""How a run tells of its progress: to a terminal, to Prefect, or to no one."""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Observer(Protocol):
    async def stage(self, name: str, work: Callable[[], Awaitable[T]]) -> T:
        """Runs one named part of the run."""

    def progress(self, label: str, done: int, total: int) -> None: ...

    def say(self, text: str) -> None: ...


class Silent:
    async def stage(self, name: str, work: Callable[[], Awaitable[T]]) -> T:
        return await work()

    def progress(self, label: str, done: int, total: int) -> None:
        pass

    def say(self, text: str) -> None:
        pass
