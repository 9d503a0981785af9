"""A 1,000-episode night's call rate beside a bare litellm loop's: `python -m benchmarks.throughput`."""

import asyncio
import tempfile
import time
from pathlib import Path

from benchmarks.slow_model import slow_model
from nightschool.envs.order_desk import Desk
from nightschool.flows.prefect.evolve import evolve
from nightschool.llm.provider import litellm
from nightschool.observer import Observer
from nightschool.traces.chat import tool_schema
from tests.support.workspaces import make_workspace

LATENCY, AT_ONCE, BARE_CALLS = 0.5, 32, 40
IDEAL = AT_ONCE / LATENCY


class Stopwatch(Observer):
    """Times each set of episodes from its start to the end of its slowest."""

    def __init__(self) -> None:
        self._spans: dict[str, tuple[float, float]] = {}

    def progress(self, label: str, done: int, total: int) -> None:
        now = time.perf_counter()
        self._spans[label] = self._spans.get(label, (now, now))[0], now

    @property
    def seconds(self) -> dict[str, float]:
        return {label: end - start for label, (start, end) in self._spans.items()}


async def bare_rate(url: str) -> float:
    messages = [{"role": "system", "content": Desk.instructions}, {"role": "user", "content": "Ship order 11."}]
    request = {"model": "openai/scripted", "api_base": url, "api_key": "none", "tools": [*map(tool_schema, Desk.tools)]}

    async def loop(calls: int) -> None:
        for _ in range(calls):
            await litellm().acompletion(messages=messages, **request)

    await loop(1)
    began = time.perf_counter()
    await asyncio.gather(*(loop(BARE_CALLS) for _ in range(AT_ONCE)))
    return AT_ONCE * BARE_CALLS / (time.perf_counter() - began)


def main() -> None:
    with slow_model(LATENCY) as url, tempfile.TemporaryDirectory() as folder:
        bare = asyncio.run(bare_rate(url))
        print(f"Bare litellm loop: {bare:.1f} calls/s, {bare / IDEAL:.1%} of the ideal {IDEAL:.0f}", flush=True)
        tables = {"options": {"train": 200, "heldout": 400}, "agent": {"concurrency": AT_ONCE}}
        watch, began = Stopwatch(), time.perf_counter()
        run = evolve(make_workspace(Path(folder), url, **tables), watch).run
        rollouts, whole = sum(watch.seconds.values()), time.perf_counter() - began
        rate = run.usage.calls / rollouts
        print(f"Night of {run.episodes:,} episodes: {rate:.1f} calls/s, {rate / IDEAL:.1%} of the ideal")
        print(f"{run.usage.calls:,} calls in {rollouts:.0f} s of rollouts, {whole:.0f} s in all")
        for label, seconds in watch.seconds.items():
            print(f"  {label}: {seconds:.1f} s")


if __name__ == "__main__":
    main()
