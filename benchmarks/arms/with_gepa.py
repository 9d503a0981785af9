"""The `gepa` package on an addition to the system prompt, run for each family of tasks, with the grader's feedback."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import gepa

from benchmarks.arms.episodes import Agent, Player, Say, family_of
from benchmarks.arms.lessons import by_family, records, setting
from benchmarks.arms.strong import Strong
from nightschool.contract import Task
from nightschool.errors import RunFailed
from nightschool.traces.chat import text_of
from nightschool.traces.trace import Trace

PROMPT = "system_prompt"
FEW_TASKS = 10
"""A family with no more is not split: GEPA reflects on all of its tasks, and selects on all of them."""
MINIBATCH = 30
"""The tasks of one reflection. GEPA's own three would mostly pass, and a strong model can read many more at once."""


async def optimised(
    player: Player, strong: Strong, train: list[Task], heldout: list[Task], episodes: int, say: Say
) -> Agent:
    """GEPA is seeded, and its episodes and reflections are stored, so a killed run replays to where it stopped."""
    loop, families = asyncio.get_running_loop(), by_family([*train, *heldout])
    adapters = {family: _Adapter(player, strong, loop) for family in families}

    def best(family: str) -> str:
        adapter, tasks, share = adapters[family], families[family], episodes * len(families[family]) / total
        few = len(tasks) <= FEW_TASKS
        trainset = [task for task in tasks if few or task in train]
        result = gepa.optimize(
            {PROMPT: ""},
            trainset=trainset,
            valset=[task for task in tasks if few or task in heldout],
            reflection_minibatch_size=min(len(trainset), MINIBATCH),
            adapter=adapter,
            reflection_lm=adapter.reflect,
            # An episode that GEPA needs twice counts once, and it may finish the step that it is in.
            stop_callbacks=lambda _: len(adapter.traces) >= share or adapter.failure is not None,
            max_metric_calls=10 * episodes,
            logger=SimpleNamespace(log=lambda line: say(f"  {family}: {line.splitlines()[0][:160]}")),
        )
        if adapter.failure:
            raise adapter.failure
        # GEPA breaks a tie for the empty prompt, although each later one has beaten its parent in training.
        scores = result.val_aggregate_scores
        return result.candidates[max(reversed(range(len(scores))), key=scores.__getitem__)][PROMPT]

    total, threads = len(train) + len(heldout), ThreadPoolExecutor(len(families))
    try:
        prompts = await asyncio.gather(*(loop.run_in_executor(threads, best, family) for family in families))
    finally:
        for adapter in adapters.values():
            adapter.failure = RunFailed("The run has ended.")
        threads.shutdown(wait=False)
    traces = [trace for adapter in adapters.values() for trace in adapter.traces.values()]
    usage = sum((trace.usage for trace in traces), strong.usage)
    return Agent(prefaces=dict(zip(families, prompts, strict=True)), episodes=len(traces), usage=usage)


@dataclass
class _Adapter:
    """GEPA calls it from a thread, and its episodes run on `loop`."""

    player: Player
    strong: Strong
    loop: asyncio.AbstractEventLoop
    traces: dict[str, Trace] = field(default_factory=dict)
    failure: BaseException | None = None
    """GEPA logs a failed reflection and goes on, which would spend its budget on nothing."""
    propose_new_texts: None = None

    def evaluate(self, batch: list[Task], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        traces = self._awaited(self.player.played(Agent(prefaces={family_of(batch[0]): candidate[PROMPT]}), batch))
        self.traces |= {trace.id: trace for trace in traces}
        scores = [trace.score or 0.0 for trace in traces]
        return gepa.EvaluationBatch([trace.id for trace in traces], scores, traces if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        first, *others = records(eval_batch.trajectories)
        context = f"The instructions that you write are added to what follows.\n{setting(eval_batch.trajectories[0])}"
        return {PROMPT: [{"Setting of every example": context} | first, *others]}

    def reflect(self, prompt: str | list[dict[str, Any]]) -> str:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return text_of(self._awaited(self.strong.reply({"messages": messages})).get("content"))

    def _awaited(self, work: Coroutine[Any, Any, Any]) -> Any:
        if self.failure:
            work.close()
            raise self.failure
        try:
            return asyncio.run_coroutine_threadsafe(work, self.loop).result()
        except (RunFailed, CancelledError) as error:
            self.failure = error
            raise
