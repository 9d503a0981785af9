"""Describes one patch for a reviewer. The `show` command, the report and the Prefect UI all use this wording."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nightschool.components.patches import patches_of
from nightschool.gate.verdict import Harm, OnRecordings, Verdict
from nightschool.meta.diagnosis import Diagnosis
from nightschool.printable import table
from nightschool.review.report.viewer import clipped
from nightschool.store.records.canary import Canary
from nightschool.store.records.challenge import Challenge, Sighting
from nightschool.store.records.runs import Proposal, Status
from nightschool.store.versions import Versions

LISTED_TASKS = 12
LISTED_REQUESTS = 4
QUOTED = 200

Facts = list[tuple[str, str]]
Standing = Status | Literal["stale", "rolled back"]


def points(fraction: float) -> str:
    return f"{fraction * 100:+.1f}"


def cost(tokens: int, usd: float | None) -> str:
    return f"{tokens:,} tokens, " + ("price unknown" if usd is None else f"${usd:.2f}")


def headline(proposal: Proposal, harmful: Canary | None = None) -> str:
    """A patch in a few words, with any harm first."""
    verdict, parts = proposal.verdict, ["harm in its canary"] if harmful else []
    harm = verdict and verdict.harm
    parts += [f"harm in {harm.after} episodes against {harm.before}"] if harm and (harm.after or harm.before) else []
    if verdict and verdict.rounds:
        parts.append(f"{points(verdict.gain)} points")
        parts += [f"{verdict.saved:.0%} saved"] if verdict.claim == "saving" and verdict.saved is not None else []
        parts += [f"{len(verdict.broken)} broken"] if verdict.broken else []
    return proposal.components + (f" ({', '.join(parts)})" if parts else "")


@dataclass(frozen=True)
class Review:
    """A patch and its diff. The texts come from models, tools and users, so escape them before you display them."""

    proposal: Proposal
    diff: str
    standing: Standing
    history: tuple[tuple[str, str], ...] = ()
    """Its earlier tests, its canaries, and what people decided."""
    harmful: Canary | None = None
    """The canary that showed harm, if one did."""
    shadow: tuple[tuple[str, str], ...] = ()
    parts: tuple[Proposal, ...] = ()
    """The series that it joins, each of which was diagnosed and challenged by itself."""

    @classmethod
    def of(cls, proposal: Proposal, versions: Versions, known: Iterable[Proposal]) -> "Review":
        """`known` has the series that it joins, if it joins any."""
        diff = versions.load(proposal.parent).memory.diff(versions.load(proposal.version).memory)
        return cls(proposal, diff, proposal.status, parts=tuple(own for own in known if own.id in proposal.joins))

    @property
    def title(self) -> str:
        again = ". The next night tests it again" if self.standing == "stale" else ""
        return f"Patch {self.proposal.id} to {self.proposal.components}: {self.standing}{again}"

    @property
    def byline(self) -> str:
        """An edit carries the run of the patch whose episodes it shares, which is not the run that it was made in."""
        own = self.proposal
        return f"{own.author}, as an edit of {own.edits}" if own.edits else f"{own.author}, in {own.run}"

    @property
    def challenges(self) -> list[Challenge]:
        return [own.challenge for own in (self.proposal, *self.parts) if own.challenge]

    @property
    def diagnoses(self) -> list[Diagnosis]:
        return [found for own in (self.proposal, *self.parts) for found in own.diagnoses]

    def lines(self) -> list[str]:
        diff = [f"  {line}" for line in self.diff.split("\n")]
        facts = [*self.outcome(), *self.reach(), *self.why(), *self.workings()]
        return [self.title, *table(self.alarms(), "  "), "", *diff, *table(facts, "  "), ""]

    def alarms(self) -> Facts:
        """The harm that has been shown. Whatever displays a patch puts this first."""
        verdict = self.proposal.verdict
        facts = [("Harm", f"Its canary did harm in production. {self.harmful.scores}")] if self.harmful else []
        if verdict and verdict.harm and verdict.harm.worse:
            requests = [probe.request for challenge in self.challenges for probe in challenge.harmful]
            facts += [("Harm", verdict.reason), *(("Harmful on", _quoted(own)) for own in requests[:LISTED_REQUESTS])]
        return facts

    def outcome(self) -> Facts:
        """What the patch gained, what it broke, and who tried to break it."""
        facts = outcome_facts(self.proposal.verdict) if self.proposal.verdict else [("Verdict", "none yet")]
        for challenge in self.challenges:
            facts += [("Challenger", challenge.by), ("Challenge", challenge.summary or "not finished")]
        return facts if self.challenges else [*facts, ("Challenger", "none")]

    def sightings(self) -> dict[str, list[Sighting]]:
        """A few requests under each heading that has any."""
        seen = [sighting for challenge in self.challenges for sighting in challenge.sightings]
        spoken = {own.request for own in seen if own.says}  # A series is silent only where all of its parts are.
        seen = list({own.request: own for own in seen if own.says or own.request not in spoken}.values())
        groups = {
            "Acts on": [own for own in seen if own.origin != "production" and own.says],
            "Silent on": [own for own in seen if own.origin != "production" and not own.says],
            "In production": sorted((own for own in seen if own.origin == "production"), key=lambda own: not own.says),
        }
        return {heading: own[:LISTED_REQUESTS] for heading, own in groups.items() if own}

    def reach(self) -> Facts:
        """Where the patch speaks, and where it stays silent."""
        sightings = self.sightings().items()
        return [*((heading, _sighted(own)) for heading, group in sightings for own in group), *self.shadow]

    def why(self) -> Facts:
        proposal = self.proposal
        facts = [("Written by", self.byline), ("Rationale", proposal.rationale)]
        if proposal.terms:
            facts += [("Rare values", f"Check that none is one customer's: {', '.join(proposal.terms)}")]
        for found in self.diagnoses:
            facts += [
                ("Failures", f"{found.summary} ({found.episodes} failing and {found.passing} passing episodes)"),
                ("Diagnosed by", found.author + (f": {found.reasoning}" if found.reasoning else "")),
                *(("Evidence", f"{c.task or c.trace}, step {c.step}: {c.quote}") for c in found.citations),
            ]
        return [(label, text) for label, text in [*facts, *self.background()] if text]

    def background(self) -> Facts:
        """How the patch was found, and where each name and value in it came from."""
        proposal = self.proposal
        return [
            *(("Investigation", line) for line in proposal.investigation),
            *(("Origin", f"“{o.literal}” is in {', '.join(o.sources) or 'no episode'}") for o in proposal.origins),
        ]

    def workings(self) -> Facts:
        """The rest of the gate's figures, and what has happened since."""
        verdict, effects = self.proposal.verdict, self.proposal.effects
        if verdict is None:
            return [*self.history]
        facts = working_facts(verdict)
        if verdict.rounds:
            facts += [
                ("Fired", f"in {effects.fired} of {effects.episodes} held-out episodes"),
                ("Tokens", f"{effects.tokens_before:.0f} an episode before, {effects.tokens_after:.0f} after"),
            ]
        holding = any(patch.component in ("checkers", "skills") for patch in patches_of(self.proposal.patch))
        if holding and effects.passing:
            facts.append(("Would hold", f"a write in {effects.would_hold} of {effects.passing} passing episodes"))
        return [*facts, *self.history]


def outcome_facts(verdict: Verdict) -> Facts:
    facts = [("Verdict", f"{verdict.outcome}. {verdict.reason}")]
    if verdict.rounds:
        facts += [
            ("Claim", _claimed(verdict)),
            ("Score", f"{verdict.incumbent:.1%} before, {verdict.candidate:.1%} after, on {verdict.tasks} tasks"),
            ("Gain", f"{points(verdict.gain)} points, 95% interval {' to '.join(map(points, verdict.interval))}"),
        ]
    facts += [("Harm", _harm(verdict.harm))] if verdict.harm else []
    facts += [("Broken", _listed(verdict.broken))] if verdict.rounds else []
    facts += [("Holds for", f"{verdict.model}, and is unproved on any other model")] if verdict.model else []
    return [*facts, *(("Warning", warning) for warning in verdict.warnings)]


def working_facts(verdict: Verdict) -> Facts:
    return [
        *(_measured(verdict) if verdict.rounds else ()),
        *(_on_recordings(verdict.recordings) if verdict.recordings else ()),
    ]


def _quoted(text: str) -> str:
    return f"“{clipped(text, QUOTED)}”"


def _sighted(sighting: Sighting) -> str:
    heard = f"it says {_quoted(sighting.says)}" if sighting.says else "it is silent"
    return f"{_quoted(sighting.request)} ({sighting.origin}): {heard}"


def _claimed(verdict: Verdict) -> str:
    parts: list[str] = [verdict.claim]
    if verdict.ruled_out is not None:
        loss = f"A loss of more than {verdict.ruled_out * 100:.1f} points" if verdict.ruled_out > 0 else "Any loss"
        parts.append(f"{loss} is ruled out on these tasks")
    if verdict.saved:
        parts.append(f"An episode takes {abs(verdict.saved):.0%} {'fewer' if verdict.saved > 0 else 'more'} tokens")
    return ". ".join(parts)


def _harm(harm: Harm) -> str:
    counts = f"an unwanted write in {harm.before} episodes before and {harm.after} after"
    return f"{counts}. New on {_listed(harm.tasks)}" if harm.tasks else counts


def _on_recordings(found: OnRecordings) -> Facts:
    rows = (
        ("Unanswered", "a read that no recording answers", found.unanswered),
        ("Assumed", "a write whose real result is unknown", found.assumed),
        ("Played user", "a model in the user's place", found.played_user),
        ("Judged", "a score from the judge", found.judged),
    )
    return [(label, f"{own[0]:.0%} of episodes before and {own[1]:.0%} after have {what}") for label, what, own in rows]


def _measured(verdict: Verdict) -> Facts:
    copies = f"{verdict.groups} of the {verdict.tasks} tasks, since copies count once and so does a group"
    return [
        *([("Counted", copies)] if 0 < verdict.groups < verdict.tasks else []),
        *([("Acts on", f"{verdict.acts_on} of the tasks that count")] if verdict.acts_on is not None else []),
        *((f"Round {x.round}", f"sum of differences {x.sum:+g}, p = {x.p:.2g}, z = {x.z:.2f}") for x in verdict.looks),
        ("Fixed", _listed(verdict.fixed)),
        ("Interval", "It is optimistic after an early stop or after picking the best candidate."),
        *([("Missing", f"{verdict.missing} pairs, each counted against the patch")] if verdict.missing else []),
    ]


def _listed(tasks: tuple[str, ...]) -> str:
    more = ", …" if len(tasks) > LISTED_TASKS else ""
    return f"{len(tasks)}: {', '.join(tasks[:LISTED_TASKS])}{more}" if tasks else "none"
