"""Simulated canaries, with a look after every episode: how often a useless patch wins, and how long a verdict takes."""

import argparse
import random
from collections import Counter, defaultdict
from statistics import quantiles
from typing import NamedTuple

from nightschool.gate.canary import finding
from nightschool.printable import table


class Traffic(NamedTuple):
    name: str
    effect: float
    share: float = 0.1
    base: float = 0.6
    missing: float = 0.0
    late: int = 0
    """A score comes up to so many episodes after its own."""
    hidden: float = 0.0
    """The share of the patch's failures that never get a score."""


CASES = (
    Traffic("No effect", 0),
    Traffic("No effect, half of the traffic", 0, share=0.5),
    Traffic("No effect, 30% of scores missing and the rest late", 0, missing=0.3, late=300),
    Traffic("No effect, but half of the patch's failures go unscored", 0, hidden=0.5),
    Traffic("10 points worse", -0.1),
    Traffic("10 points worse, half of the traffic", -0.1, share=0.5),
    Traffic("10 points better", 0.1),
    Traffic("10 points better, half of the traffic", 0.1, share=0.5),
    Traffic("10 points better, 30% of scores missing and the rest late", 0.1, missing=0.3, late=300),
)


def simulate(traffic: Traffic, episodes: int, draw: random.Random) -> tuple[str, int]:
    """The first finding, and the episodes of both arms that it took."""
    arms, due = (Counter[float | None](), Counter[float | None]()), defaultdict(list)
    for now in range(episodes):
        patched = draw.random() < traffic.share
        score = float(draw.random() < traffic.base + traffic.effect * patched)
        arms[patched][None] += 1
        if draw.random() >= traffic.missing and not (patched and not score and draw.random() < traffic.hidden):
            due[now + draw.randint(0, traffic.late)].append((patched, score))
        for arm, own in due.pop(now, ()):
            arms[arm].update({None: -1, own: 1})
        if (found := finding(*arms, traffic.share)) != "undecided":
            return found, now + 1
    return "undecided", episodes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.canary", description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--episodes", type=int, default=6000)
    given, rows = parser.parse_args(), [["Patch", "Gain", "Harm", "Episodes, median", "In 4 of 5 runs"]]
    for traffic in CASES:
        draw = random.Random(traffic.name)
        ends = [simulate(traffic, given.episodes, draw) for _ in range(given.runs)]
        found, cuts = Counter(end for end, _ in ends), quantiles([count for _, count in ends], n=10)
        times = [f"{cut:,.0f}" if cut < given.episodes else "more" for cut in (cuts[4], cuts[7])]
        shares = (f"{found[end] / given.runs:.1%}" for end in ("gain", "harm"))
        rows.append([traffic.name, *shares, *(times if traffic.effect else ["", ""])])
    print(*table(rows), sep="\n")


if __name__ == "__main__":
    main()
