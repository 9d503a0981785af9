"""Whether a version does worse in production than its parent did, by a test that may be repeated at will.

A fixed test at 5%, repeated as episodes arrive, is sooner or later wrong about most versions. This is Robbins's
normal mixture: while the means are equal its likelihood ratio is a martingale, so the chance that it ever
reaches `ODDS` is about 1 in `ODDS`, however often it is read. Half of that chance is for a decline.
"""

import math

from nightschool.records.watch import Sample

MIN_EPISODES = 20
ODDS = 20
LIKELY_EFFECT = 0.3
"""In standard deviations. It sets the sample size at which the test is keenest, and not its error rate."""


def declined(parent: Sample, own: Sample) -> bool:
    drop = parent.mean - own.mean
    if min(parent.episodes, own.episodes) < MIN_EPISODES or round(drop, 2) <= 0:
        return False
    total = parent.episodes + own.episodes
    information = parent.episodes * own.episodes / total
    pooled = (parent.episodes * parent.variance + own.episodes * own.variance + information * drop**2) / total
    # The larger estimate, because either alone can be near zero by luck when failures or passes are rare.
    variance = max(pooled / information, parent.variance / parent.episodes + own.variance / own.episodes)
    spread = information * LIKELY_EFFECT**2
    return drop**2 / variance * spread / (1 + spread) - math.log1p(spread) >= 2 * math.log(ODDS)
