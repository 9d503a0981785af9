"""How a candidate's episode follows a finished one, its lead, so that only their difference is paid for.

Where the two memories do the same throughout the lead, the candidate's episode is a copy. Elsewhere it runs on the
lead's replies. If the world repeats itself, that brings it to the step at which the memories part.

A clock or a simulated user may take it elsewhere first, to an episode in which they never part. That one must not
count. The copies already stand for such episodes, and a patch that speaks only after a mistake would be credited with
a second attempt at each mistake. So it is run again, until the memories part in it too. This is a maximal coupling:
each arm is distributed as if it ran alone, and on average the reruns cost no more than the copies save.

That holds only if replay can tell as much about the lead as about the attempt. So where the memories have different
triggers, the side model first reads each episode for the memory that did not run it.
"""

from dataclasses import dataclass, field

from nightschool.components.memory import Memory
from nightschool.flows.episodes.job import Job
from nightschool.harness.replay import Replayer
from nightschool.traces.redact import MASK
from nightschool.traces.trace import Sharing, Trace, Usage, serialised

MAX_STRAYS = 8
"""After so many episodes in which the memories never part, the pair is a tie. That hides at most 4.4% of the effect
that the patch has where it acts."""


@dataclass
class Follower:
    job: Job
    lead: Trace
    lead_memory: Memory
    incumbent: Trace
    """It is the lead, unless the job's version is an edit of one that has run."""
    replayer: Replayer
    run: str
    reading: Usage = field(default_factory=Usage)
    """What it took to read the lead's messages for the triggers of the job's memory."""
    _strays: int = 0

    def needs_no_run(self) -> bool:
        return self._never_part(self.lead_memory, self.job.version.memory, self.lead)

    def copy(self) -> Trace:
        """The lead, with the state that the job's memory would have kept and the skills that it passed over."""
        job, lead = self.job, self.lead
        steps = [
            step.but(before=own.before, after=own.after, passed_over=own.passed_over, readings=own.readings)
            for step, own in zip(lead.steps, self.replayer.steps(job.version.memory, lead), strict=True)
        ]
        if steps and not any(step.readings for step in lead.steps):  # Or the lead's own side calls stand for these.
            steps[0] = steps[0].but(usage=steps[0].usage + self.reading)
        sharing = Sharing(course=lead.course, paid=Usage(), repeat=True)
        return lead.but(id=job.id, version=job.version.id, run=self.run, steps=tuple(steps), sharing=sharing)

    def has_strayed(self, trace: Trace) -> bool:
        return trace.course not in (self.incumbent.course, self.lead.course)

    def accepted(self, trace: Trace) -> Trace | None:
        """The episode that counts after this attempt, or None to run again. `trace` is masked, as the lead is."""
        for twin in (self.incumbent, self.lead):
            if trace.course == twin.course:  # It gets the same grade, even from a grader that wavers.
                return trace.but(score=twin.score, feedback=twin.feedback, harm=twin.harm, judge=twin.judge)
        if not self._never_part(self.job.version.memory, self.lead_memory, trace):
            return trace
        self._strays += 1
        return self.copy() if self._strays == MAX_STRAYS else None

    def _never_part(self, own: Memory, other: Memory, trace: Trace) -> bool:
        """Replay is believed only on an episode that it sees whole, and can reproduce with the memory that ran."""
        if trace.faults or MASK[:-1] in serialised(trace) or self.replayer.fires(own, other, trace):
            return False
        replayed = self.replayer.steps(own, trace)
        return [(step.context, step.stood) for step in replayed] == [(step.context, step.stood) for step in trace.steps]
