"""Telling a test that met an outage of the tools from one that the patch lost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from nightschool.components.words import error_message, tells_of_outage
from nightschool.store.episodes import Episodes
from nightschool.traces.trace import Trace

OUTAGE_SHARE = 0.2
"""An outage is when this share of a round's pairs, beyond the usual one, got nothing but errors from the service."""
RECENT = 200


def set_aside_outage(episodes: Episodes, parent: str, before: Sequence[Trace], after: Sequence[Trace]) -> str | None:
    """If these pairs met an outage, marks the episodes that it hit as lost, and describes it."""
    down = [{(trace.task, trace.seed) for trace in arm if _is_down(trace)} for arm in (before, after)]
    pairs = len(down[0] & down[1])  # An episode that was lost is in neither list.
    if pairs <= OUTAGE_SHARE * len(before) or pairs <= (OUTAGE_SHARE + _usual(episodes, parent)) * len(before):
        return None
    hit = list(filter(_is_down, [*before, *after]))
    errors = Counter(error_message(seen.content) for trace in hit for _, seen in trace.observations())
    cause = errors.most_common(1)[0][0][:200]
    episodes.mark_lost([trace.id for trace in hit], cause)
    return (
        f"The tools were down in {pairs} of {len(before)} pairs of the gate's episodes: {cause}\n"
        "That is no verdict on the patch. Run again when they are back, and only those episodes are repeated."
    )


def _is_down(trace: Trace) -> bool:
    results = [seen for _, seen in trace.observations()]
    return trace.failed and bool(results) and all(not seen.ok and tells_of_outage(seen.content) for seen in results)


def _usual(episodes: Episodes, version: str) -> float:
    """Some environments fail on purpose, to teach a retry. Then even the best night's training episodes show it."""
    nights: dict[str | None, list[bool]] = defaultdict(list)
    for trace in episodes.traces(episodes.teachable(version, RECENT)):
        nights[trace.run].append(_is_down(trace))
    return min(map(fmean, nights.values()), default=0.0)
