"""What the investigator can read. Text from traces is always quoted as JSON, so it cannot pass for our own words."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from statistics import fmean
from typing import Any

from nightschool.meta.bench import Bench
from nightschool.meta.clusters import Cluster
from nightschool.meta.corrections import ranked
from nightschool.meta.diagnosis import Citation
from nightschool.meta.evidence import Evidence
from nightschool.meta.investigator.actions import Cited, ListEpisodes, ReadEpisodes, ReadSetup
from nightschool.meta.investigator.documents import (
    as_json,
    change_document,
    corrections_document,
    episode_document,
    memory_document,
    shortened,
    state_document,
)
from nightschool.traces.chat import tool_schema
from nightschool.traces.trace import Step, Trace

LISTED_CLUSTERS = 12
RECENT_LESSONS = 5
RECENT_ATTEMPTS = 5
MAX_PAGE = 100_000
LINE = 4000
"""About the most characters in an episode's line."""
EXCERPTS, AROUND = 4, 150


class Casebook:
    """Tonight's episodes are E1, E2 and so on. Those of the draft D1 are D1-1, D1-2 and so on."""

    def __init__(
        self, evidence: Evidence, clusters: Sequence[Cluster], context: int, bench: Bench | None = None
    ) -> None:
        self._evidence, self._clusters = evidence, clusters
        self._tasks, self._lessons = (bench.tasks, bench.lessons) if bench else ((), ())
        self.attempts = {f"A{number}": own for number, own in enumerate(bench.attempts if bench else (), 1)}
        # A page has as many characters as the context has tokens, and so fills about a quarter of it.
        self._page_size = min(context, MAX_PAGE)
        self._read: dict[str, None] = {}
        self._episodes_read: set[str] = set()
        # A draft is measured against these scores, and the last tenth of a score may be all that there is to win.
        traces = map(evidence.unrounded, evidence.traces) if bench else evidence.traces
        ordered = sorted(traces, key=lambda trace: (trace.source != "rollout", trace.task, trace.id))
        self.tonight = {f"E{number}": trace for number, trace in enumerate(ordered, 1)}
        self.episodes = dict(self.tonight)

    def overview(self) -> dict[str, Any]:
        found = [cluster.diagnosis() for cluster in self._clusters[:LISTED_CLUSTERS]]
        labels = {trace.id: label for label, trace in self.tonight.items()}
        corrections = [
            {"episodes": own.episodes, "user_said": {labels[cited.trace]: cited.quote for cited in own.citations}}
            for own in ranked(self.tonight.values())[:LISTED_CLUSTERS]
        ]
        return {
            "failing_episodes": sum(trace.failed for trace in self.tonight.values()),
            "passing_episodes": sum(trace.passed for trace in self.tonight.values()),
            "harmful_episodes": sum(trace.harm for trace in self.tonight.values()),
            "training_tasks": len(self._tasks),
            "tokens_an_episode": round(fmean([trace.usage.tokens for trace in self.tonight.values()] or [0])),
            "user_answers": any(trace.conversation for trace in self._evidence.traces),
            "clusters": {
                number: {"sign": own.summary, "guess": own.cause or own.component, "failing": own.episodes}
                for number, own in enumerate(found, 1)
            },
            "earlier_attempts": {name: own.fate for name, own in [*self.attempts.items()][-RECENT_ATTEMPTS:]},
            "recent_lessons": self._lessons[-RECENT_LESSONS:],
        } | ({"corrections": corrections} if corrections else {})

    def account(self) -> str:
        """What has been read, for a person."""
        read = [*self._read, *([f"{len(self._episodes_read)} whole episodes"] if self._episodes_read else [])]
        return f"It read {', '.join(read) or 'only the overview'}."

    def mark_read(self, labels: Iterable[str]) -> None:
        self._episodes_read.update(self.episodes.keys() & labels)

    def setup(self, asked: ReadSetup) -> str:
        self._read[f"the {asked.part}"] = None
        parts: dict[str, Iterable[Any]] = {
            "instructions": dict.fromkeys(trace.instructions for trace in self.tonight.values()),
            "tools": (tool_schema(t)["function"] | {"writes": t.writes} for t in self._evidence.tools.values()),
            "memory": [memory_document(self._evidence.memory)],
            "history": [{"lessons": self._lessons}, *self._attempts()],
        }
        return self.paged(parts[asked.part], asked.page)

    def listing(self, asked: ListEpisodes) -> str:
        if asked.cluster is not None and not 1 <= asked.cluster <= len(self._clusters):
            raise ValueError(f"there is no cluster {asked.cluster}")
        self._read["the list of episodes"] = None
        members = {trace.id for trace in self._clusters[asked.cluster - 1].traces} if asked.cluster else None
        found = [
            label
            for label, trace in self.episodes.items()
            if {"failed": trace.faulted, "passed": trace.passed, "any": True}[asked.outcome]
            and (members is None or trace.id in members)
            and (not asked.contains or asked.contains.lower() in as_json(episode_document(trace)).lower())
        ]
        room = self.room_for(len(found))
        lines = (self.line(label, room) | _excerpts(self.episodes[label], asked.contains) for label in found)
        return f"{len(found)} episodes.\n{self.paged(lines, asked.page)}"

    def reading(self, asked: ReadEpisodes) -> str:
        self.mark_read(asked.episodes)
        documents = ({label: episode_document(self.trace(label), asked.view)} for label in asked.episodes)
        return self.paged(documents, asked.page)

    def room_for(self, lines: int) -> int:
        """The characters that each line may take, so that a list of long episodes still fits half a page or so."""
        return max(LINE // 4, min(LINE, self._page_size // max(1, 2 * lines)))

    def line(self, label: str, room: int) -> dict[str, Any]:
        trace = self.episodes[label]
        did = [f"{index} {_summary(step)}" for index, step in enumerate(trace.steps)]
        did = did if len(did) <= 8 else [*did[:4], f"[{len(did) - 7} more]", *did[-3:]]
        about: dict[str, Any] = {"episode": label, "task": trace.task, "score": trace.score}
        about |= ({"harm": True} if trace.harm else {}) | shortened(corrections_document(trace), 200, 3)
        about |= shortened({"request": trace.opening, "grader": trace.feedback}, room // 3, 0)
        if read := trace.steps and state_document(trace.steps[0].before):
            about["read_as"] = shortened(read, 80, 12)
        return about | {"steps": shortened(did, room // (len(did) + 1), len(did))}

    def citation(self, cited: Cited, failing: bool = True) -> Citation:
        """With `failing`, only an episode that failed or was corrected may be cited."""
        trace = self.trace(cited.episode)
        if failing and not trace.faulted:
            raise ValueError(f"{cited.episode} did not fail")
        if not 0 <= cited.step < len(trace.steps):
            raise ValueError(f"{cited.episode} has no step {cited.step}: its steps are 0 to {len(trace.steps) - 1}")
        step = trace.steps[cited.step]
        did = "; ".join(f"{seen.call} -> {seen.content}" for seen in step.observations)
        quote = did or f"{step.action}: {', '.join(map(str, step.calls)) or step.text}"
        if said := min(trace.corrections, key=lambda own: abs(own.step - cited.step), default=None):
            quote = f"The user said: “{said.quote}” {quote}"
        return Citation(trace=trace.id, task=trace.task, step=cited.step, quote=quote[:400])

    def trace(self, label: str) -> Trace:
        if label not in self.episodes:
            raise ValueError(f"there is no episode {label!r}")
        return self.episodes[label]

    def _attempts(self) -> Iterable[dict[str, Any]]:
        for name, own in reversed(self.attempts.items()):
            patches = change_document(own.change)
            yield {"attempt": name, "outcome": own.fate, "rationale": own.rationale, "patches": patches}

    def paged(self, values: Iterable[Any], page: int) -> str:
        """Nothing is cut: whatever does not fit is on a later page."""
        text = "\n".join(map(as_json, values))
        pages = max(1, math.ceil(len(text) / self._page_size))
        if page > pages:
            raise ValueError(f"the last page is {pages}")
        return f"Page {page} of {pages}.\n{text[(page - 1) * self._page_size : page * self._page_size]}"


def _summary(step: Step) -> str:
    told = f"[told {', '.join(own.skill for own in step.delivered)}] " if step.delivered else ""
    held = "".join(f" by {ruling.check}" for ruling in step.rulings if not ruling.passed)
    errors = "".join(f" -> {seen.content[:80]}" for seen in step.observations if not seen.ok)
    cut = " (cut off at the token limit)" * bool(step.usage.cut_off)
    return f"{told}{step.action}{held}: {', '.join(map(str, step.calls)) or step.text}{errors}{cut}"


def _excerpts(trace: Trace, text: str) -> dict[str, Any]:
    """The feedback stands first in the document, so an accepted answer's places are the first to be shown."""
    if not text:
        return {}
    whole = as_json(episode_document(trace))
    found = islice(re.finditer(rf"(?i){re.escape(text)}.{{0,{AROUND}}}", whole), EXCERPTS)
    return {"found": [whole[max(0, own.start() - AROUND) : own.end()] for own in found]}
