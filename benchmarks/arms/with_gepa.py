"""The `gepa` package on the system prompt, with its default settings and the grader's own feedback."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gepa

from benchmarks.arms.episodes import Agent, Player, Say
from nightschool.contract import Task
from nightschool.errors import BadInput, RunFailed
from nightschool.files import write_atomically
from nightschool.frozen import digest
from nightschool.llm.failures import CallFailed
from nightschool.llm.model import Model, Reply
from nightschool.traces.chat import text_of, tool_schema
from nightschool.traces.trace import Trace, Usage

PROMPT = "system_prompt"


def optimised(
    player: Player, strong: Model, train: list[Task], heldout: list[Task], episodes: int, folder: Path, say: Say
) -> Agent:
    """GEPA is seeded, and its episodes and reflections are stored, so a killed run replays to where it stopped."""
    adapter = _Adapter(player, strong, folder, player.play(Agent(), heldout[:1])[0].instructions)
    result = gepa.optimize(
        {PROMPT: adapter.first_prompt},
        trainset=train,
        valset=heldout,
        adapter=adapter,
        reflection_lm=adapter.reflect,
        # An episode that GEPA needs twice counts once, and it may finish the step that it is in.
        stop_callbacks=lambda _: len(adapter.traces) >= episodes or adapter.failure is not None,
        max_metric_calls=10 * episodes,
        logger=SimpleNamespace(log=say),
    )
    if adapter.failure:
        raise adapter.failure
    best = result.best_candidate[PROMPT]
    write_atomically(folder / "best_prompt.txt", best)
    return Agent(
        instructions=adapter.agent(best).instructions,
        episodes=len(adapter.traces),
        usage=sum([*(trace.usage for trace in adapter.traces.values()), *adapter.reflections.values()], Usage()),
    )


@dataclass
class _Adapter:
    player: Player
    strong: Model
    folder: Path
    first_prompt: str
    traces: dict[str, Trace] = field(default_factory=dict)
    reflections: dict[str, Usage] = field(default_factory=dict)
    failure: RunFailed | None = None
    """GEPA logs a failed reflection and goes on, which would spend its budget on nothing."""
    propose_new_texts: None = None

    def agent(self, prompt: str) -> Agent:
        return Agent(instructions=None if prompt == self.first_prompt else prompt)

    def evaluate(self, batch: list[Task], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        traces = self.player.play(self.agent(candidate[PROMPT]), batch)
        if any(trace.instructions != candidate[PROMPT] for trace in traces if candidate[PROMPT] == self.first_prompt):
            raise BadInput("GEPA tunes one prompt, and these tasks have several. Leave `gepa` out of --arms.")
        self.traces |= {trace.id: trace for trace in traces}
        scores = [trace.score or 0.0 for trace in traces]
        return gepa.EvaluationBatch([trace.id for trace in traces], scores, traces if capture_traces else None)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        """It sees what Nightschool's meta model may see: the tools, the whole episode, the score and the feedback."""
        records = [
            {
                "Inputs": {"Request": trace.opening, "Tools": json.dumps([tool_schema(tool) for tool in trace.tools])},
                "Generated Outputs": "\n".join(_transcript(trace)),
                "Feedback": f"Score: {trace.score:.2g} of 1. {trace.feedback}",
            }
            for trace in eval_batch.trajectories
        ]
        return {PROMPT: records}

    def reflect(self, prompt: str | list[dict[str, Any]]) -> str:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        if not (path := self.folder / f"{digest(messages)}.json").exists():
            try:
                write_atomically(
                    path, json.dumps(self.player.loop.run(self.strong.complete({"messages": messages})).response)
                )
            except (CallFailed, RunFailed) as error:
                self.failure = RunFailed(f"The strong model failed: {error}\nRun again to resume.")
                raise self.failure from None
        response = json.loads(path.read_bytes())
        self.reflections[path.stem] = usage = self.strong.usage(response.get("usage"))
        return text_of(Reply(response, usage).message.get("content"))


def _transcript(trace: Trace) -> Iterator[str]:
    for step in trace.steps:
        yield from (f"User: {text}" for text in step.user)
        yield from [f"Assistant: {step.text}"] if step.text else []
        yield from (f"Assistant called {seen.call} -> {seen.content}" for seen in step.observations)
