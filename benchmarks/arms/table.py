"""The arms' figures on the sealed tasks, as Markdown."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from benchmarks.arms.episodes import Agent
from nightschool.contract import Task
from nightschool.gate.stats import paired_interval

RIVALS = ("bare", "gepa")
"""The arms that each other arm is compared with, task by task."""


class Result(NamedTuple):
    agent: Agent
    scores: list[float]
    tokens: float = 0
    """The mean of a sealed episode."""


def lines(results: Mapping[str, Result], tasks: Sequence[Task]) -> Iterator[str]:
    rivals = [name for name in RIVALS if name in results]
    heads = ["Arm", "Score", "Solved", *(f"Over {name} (95% interval)" for name in rivals)]
    rows = [
        [
            name,
            f"{fmean(scores):.1%}",
            f"{scores.count(1)} of {len(scores)}",
            *("" if rival == name else gain(scores, results[rival].scores) for rival in rivals),
            f"{agent.episodes:,}",
            f"{agent.usage.tokens:,}",
            f"{tokens:,.0f}",
        ]
        for name, (agent, scores, tokens) in results.items()
    ]
    yield from markdown([*heads, "Episodes to learn", "Tokens to learn", "Tokens an episode"], rows)
    if templates := list(dict.fromkeys(task.data["template"] for task in tasks if "template" in task.data)):
        yield "\nThe splits share templates, so a gain shows transfer to new tasks of known kinds only.\n"
        yield from markdown(["Template", *results], [_template_row(name, results, tasks) for name in templates])


def gain(scores: Sequence[float], others: Sequence[float]) -> str:
    gains = [score - other for score, other in zip(scores, others, strict=True)]
    low, high = paired_interval(gains)
    return f"{100 * fmean(gains):+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def _template_row(template: str, results: Mapping[str, Result], tasks: Sequence[Task]) -> list[str]:
    places = [place for place, task in enumerate(tasks) if task.data.get("template") == template]
    sums = (sum(result.scores[place] for place in places) for result in results.values())
    return [f"{tasks[places[0]].id.rpartition('-')[0]}", *(f"{total:.3g} of {len(places)}" for total in sums)]


def markdown(heads: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield from (f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *rows])
