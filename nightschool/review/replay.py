"""The `replay` command: what a memory would have said and held in episodes that are already recorded."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from nightschool.components.memory import Memory, read_memory
from nightschool.errors import BadInput
from nightschool.harness.replay import Replayer
from nightschool.results.replay import Intervention, Outcome, Replayed, ReplayedEpisode, Totals
from nightschool.traces.readers import read
from nightschool.traces.records import Rejected
from nightschool.traces.trace import Trace, parse_trace, serialised
from nightschool.workspace import WorkspaceFolder


def replay(workspace: WorkspaceFolder, paths: Sequence[Path], folder: Path | None) -> Replayed:
    """Stores nothing and calls no model."""
    config, memory = workspace.config, read_memory(folder) if folder else workspace.versions.active().memory
    replayer, episodes, rejections = Replayer(config.tools, config.memory.max_tokens), [], []
    for item in read(paths, config.tools, score_name=config.traces.score_name):
        if isinstance(item, Rejected):
            rejections.append(workspace.redactor.text(str(item)))
        else:
            episodes.append(_replayed(replayer, memory, parse_trace(workspace.redactor.json(serialised(item)))))
    if not episodes:
        raise BadInput("\n".join(rejections[:8]) or "There is no episode to replay. Name a file of traces.")
    groups = {outcome: [e for e in episodes if e.outcome == outcome] for outcome in get_args(Outcome)}
    totals = {outcome: _totals(own) for outcome, own in groups.items() if own}
    return Replayed(episodes=episodes, totals=totals, rejections=rejections[:100])


def _replayed(replayer: Replayer, memory: Memory, trace: Trace) -> ReplayedEpisode:
    steps = [
        Intervention(
            step=number,
            said=step.context,
            draft=", ".join(map(str, step.calls)) or step.text,
            stopped=step.action if step.action in ("held", "stop_refused") else None,
            checks=[ruling.check for ruling in step.rulings if not ruling.passed],
        )
        for number, step in enumerate(replayer.steps(memory, trace))
    ]
    outcome: Outcome = "passed" if trace.passed else "failed" if trace.failed else "unscored"
    acted = [step for step in steps if step.said or step.stopped]
    return ReplayedEpisode(id=trace.id, task=trace.task, outcome=outcome, steps=acted)


def _totals(episodes: Sequence[ReplayedEpisode]) -> Totals:
    return Totals(
        episodes=len(episodes),
        advised=sum(any(step.said for step in episode.steps) for episode in episodes),
        held=sum(any(step.stopped == "held" for step in episode.steps) for episode in episodes),
        stop_refused=sum(any(step.stopped == "stop_refused" for step in episode.steps) for episode in episodes),
    )
