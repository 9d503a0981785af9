"""How often each tracker would refuse a correct stop, and an early one, in the passing episodes of a τ-bench file."""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path

from benchmarks.relay import through_relay
from nightschool.components.memory import Memory
from nightschool.components.working_memory import WorkingMemory
from nightschool.config import ModelConfig
from nightschool.harness.replay import Replayer, with_tools
from nightschool.llm.model import connect
from nightschool.printable import table
from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import read
from nightschool.traces.trace import Call, Step, Trace, Usage

CONVENTIONS = Conventions(terminal=("done", "transfer_to_human_agents"))
REPLAYER = Replayer(CONVENTIONS, 1000)
ENGLISH, LEDGER = (
    Memory(working_memory=WorkingMemory(goals=goals, board="all", stop_with_open_goals=False))
    for goals in ("sentences", "ledger")
)


def refuses_stop(memory: Memory, trace: Trace, place: int) -> bool:
    """Puts a stop in the place of a step. What the user said before that step is still heard."""
    step = trace.steps[place] if place < len(trace.steps) else Step()
    stop = Step(user=step.user, readings=step.readings, calls=(Call(name="done"),))
    return REPLAYER.steps(memory, trace.but(steps=(*trace.steps[:place], stop)))[-1].action == "stop_refused"


def row(name: str, memory: Memory, traces: Sequence[Trace]) -> list[str]:
    final, early, held, unsure = [], [], [], []
    for trace in traces:
        last = max(place for place, step in enumerate(trace.steps) if step.text or step.calls)
        final.append(refuses_stop(memory, trace, last + bool(trace.steps[last].calls)))
        if writes := [place for place, seen in trace.observations() if seen.ok and seen.call.writes]:
            early.append(refuses_stop(memory, trace, writes[-1]))
        steps = REPLAYER.steps(memory, trace)
        held.append(any(step.action == "stop_refused" for step in steps[: last + 1]))
        unsure.append(any(step.after and step.after.unsure for step in steps))
    return [name, *(f"{sum(own)}/{len(own)}" for own in (final, early, held, unsure))]


async def with_readings(traces: Sequence[Trace], config: ModelConfig) -> list[tuple[Trace, Usage]]:
    with connect(config, Path.cwd(), remember=True) as model:
        if model.concurrency == 1:  # One conversation at a time keeps a local model's prompt cache warm.
            return [await REPLAYER.with_readings(LEDGER, trace, model.ask) for trace in traces]
        return await asyncio.gather(*(REPLAYER.with_readings(LEDGER, trace, model.ask) for trace in traces))


def add_model_options(parser: argparse.ArgumentParser, required: bool) -> None:
    either = parser.add_mutually_exclusive_group(required=required)
    either.add_argument("--model", help="the side model")
    either.add_argument("--relay", metavar="URL", help="a strong model as the side model")


def side_model(given: argparse.Namespace) -> ModelConfig:
    return through_relay(given.relay).but(concurrency=64) if given.relay else ModelConfig(model=given.model)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ledger", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--skip", type=int, default=0, help="leave out the file's first episodes")
    parser.add_argument("--count", type=int, help="use only so many passing episodes")
    add_model_options(parser, required=False)
    given = parser.parse_args()
    traces = with_tools([item for item in read([given.results], CONVENTIONS) if isinstance(item, Trace)])
    traces = [trace for trace in traces[given.skip :] if trace.passed][: given.count]
    rows = [["Tracker", "Final stop refused", "Early stop refused", "Any reply held", "Ever unsure"]]
    rows.append(row("english", ENGLISH, traces))
    if given.model or given.relay:
        done = asyncio.run(with_readings(traces, side_model(given)))
        rows.append(row("ledger", LEDGER, [trace for trace, _ in done]))
        spent, count = sum((usage for _, usage in done), Usage()), len(traces)
        print(f"An episode adds {spent.calls / count:.1f} calls,", end=" ")
        print(f"{spent.input_tokens / count:,.0f} input tokens and {spent.output_tokens / count:,.0f} output tokens.")
    print(*table(rows), sep="\n")


if __name__ == "__main__":
    main()
