"""The bench of one night: it runs drafts on the training tasks, and remembers earlier nights."""

from collections.abc import Sequence

from nightschool.components.memory import Memory
from nightschool.components.versions import Version, Versions
from nightschool.contract import Task
from nightschool.llm.budget import OutOfBudget
from nightschool.meta.bench import Attempt
from nightschool.runs.rollouts import Job, Outage, Rollouts
from nightschool.traces.trace import Trace


class TrainingBench:
    def __init__(self, train: Sequence[Task], parent: Version, versions: Versions, rollouts: Rollouts) -> None:
        self._train = {task.id: task for task in train}
        self._parent, self._versions, self._rollouts = parent, versions, rollouts
        self.tasks = list(self._train)
        with rollouts.journal.database() as store:
            self.attempts = [Attempt(p.patch, p.rationale, p.status) for p in store.ledger.proposals()]
            earlier = [run for run in store.ledger.runs() if run.id != rollouts.journal.run.id]
        self.lessons = [run.lesson for run in earlier if run.lesson]

    async def run(self, memory: Memory, tasks: Sequence[str]) -> list[Trace]:
        """Each task has the seed that it had tonight without the draft, so the two episodes make a pair."""
        journal, version = self._rollouts.journal, self._versions.save(Version.of(memory, self._parent.id))
        jobs = [Job(self._train[task], version, journal.run.id) for task in tasks]
        try:
            scores = await self._rollouts.scores(jobs, "Trying a draft")
        except Outage:
            if len(jobs) > 1:
                raise
            return []  # One task that cannot be run is no reason to end the night.
        if self._rollouts.exhausted:
            raise OutOfBudget(self._rollouts.exhausted)
        with journal.database() as store:
            return store.episodes.traces([job.id for job in jobs if scores[job.id] is not None])
