"""Run memories that differ in one feature on the same sealed tasks, and print a table. Run it again to resume."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.arms.episodes import Agent, Say, player
from benchmarks.arms.table import gain, markdown
from benchmarks.features.experiments import EXPERIMENTS, Experiment
from nightschool.cli.terminal import Terminal
from nightschool.components.versions import Version
from nightschool.envs.loading import load_environment
from nightschool.errors import NightschoolError


def measured(experiment: Experiment, out: Path, say: Say) -> Iterator[str]:
    _, tasks = load_environment(experiment.workspace)
    sealed = sorted((task for task in tasks if task.split == "test"), key=lambda task: task.id)
    with player(experiment.workspace, out, say) as playing:
        arms = {name: playing.play(Agent(Version.of(memory)), sealed) for name, memory in experiment.memories.items()}
    scores = {name: [trace.score or 0.0 for trace in traces] for name, traces in arms.items()}
    first = next(iter(arms))
    rows = [
        [
            name,
            f"{fmean(scores[name]):.1%}",
            f"{scores[name].count(1)} of {len(sealed)}",
            "" if name == first else gain(scores[name], scores[first]),
            f"{fmean(trace.usage.input_tokens for trace in traces):,.0f}",
        ]
        for name, traces in arms.items()
    ]
    return markdown(["Memory", "Score", "Solved", "Over the first (95% interval)", "Input tokens an episode"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("name", choices=EXPERIMENTS)
    parser.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="where the episodes are kept")
    given = parser.parse_args()
    with Terminal(as_json=False) as terminal:
        try:
            print(*measured(EXPERIMENTS[given.name](), given.out / given.name, terminal.say), sep="\n")
        except NightschoolError as error:
            parser.exit(terminal.fail(str(error), error.exit_code))


if __name__ == "__main__":
    main()
