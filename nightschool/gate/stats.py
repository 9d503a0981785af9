"""Paired statistics, with one value for each task. Trials of one task are not independent, so they are summed first."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_RESAMPLES = 2000
_TAIL = _RESAMPLES // 40


def sign_flip_p(sums: Sequence[int]) -> float:
    """The exact chance of a total this high if the sign of each task's difference were a coin toss."""
    unit = math.gcd(*sums)
    if unit == 0:
        return 1.0
    sizes = sorted(abs(value) // unit for value in sums if value)
    lost = sum(-value for value in sums if value < 0) // unit
    won = sum(sizes) - lost
    # A random total is at least the real one when the tasks that draw a minus sum to no more than the real losses. That
    # sum has a symmetric distribution, so we compute whichever tail is shorter.
    return _at_most(sizes, lost) if lost <= won else 1.0 - _at_most(sizes, won - 1)


def _at_most(sizes: Sequence[int], limit: int) -> float:
    """The chance that a random subset of `sizes` sums to `limit` or less."""
    if limit < 0:
        return 0.0
    chance = np.zeros(limit + 1)
    chance[0] = 1.0
    reach = 1
    for size in sizes:
        reach = min(reach + size, limit + 1)
        if size < reach:
            chance[size:reach] += chance[: reach - size]
        chance[:reach] *= 0.5
    # Unlike numpy's sum, fsum gives the same bytes on every processor.
    return min(1.0, math.fsum(chance.tolist()))


def z_score(sums: Sequence[int]) -> float:
    """The total in standard deviations of its sign-flip distribution; 0 when every task ties."""
    squares = sum(value * value for value in sums)
    return sum(sums) / math.sqrt(squares) if squares else 0.0


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """Return a seeded 95% bootstrap interval for the mean of the tasks' differences. Their order does not matter."""
    if len(differences) < 2:
        return (-1.0, 1.0)
    totals = np.sort(np.einsum("ij,j->i", _resamples(len(differences)), np.sort(differences)))
    # Rounding hides the last bits, which depend on the processor; adding zero turns -0.0 into 0.0.
    low, high = (round(float(totals[at]) / len(differences), 9) + 0.0 for at in (_TAIL, -1 - _TAIL))
    return (low, high)


@lru_cache(maxsize=4)
def _resamples(tasks: int) -> NDArray[np.uint8]:
    """Return a matrix that counts how often each bootstrap resample draws each task."""
    # RandomState's stream is frozen across numpy releases; Generator's is not.
    random = np.random.RandomState(0)
    counts = np.empty((_RESAMPLES, tasks), dtype=np.uint8)
    for row in counts:
        row[:] = np.bincount(random.randint(tasks, size=tasks), minlength=tasks)
    return counts
