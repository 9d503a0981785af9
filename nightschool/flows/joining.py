"""Joins the unrelated series that passed in one night, so that a person can approve them together."""

from collections.abc import Sequence
from contextlib import suppress

from nightschool.components.patches import PatchMisfit, patch_between, patch_key
from nightschool.flows.candidates import Candidates, entries_of
from nightschool.gate.verdict import Claim, Verdict
from nightschool.meta.agent import Draft
from nightschool.store.records.challenge import Challenge
from nightschool.store.records.runs import Proposal

_STRONGEST_FIRST: tuple[Claim, ...] = ("gain", "saving", "no-loss")


def joined(candidates: Candidates, judged: Sequence[Proposal]) -> Proposal | None:
    """The best of those that passed, with each other one that changes other entries and mostly fixes other tasks."""
    passed = [(p, p.verdict) for p in judged if p.verdict and p.verdict.outcome == "pass"]
    parts, memory, entries, fixed = list[Proposal](), candidates.parent.memory, set[str](), set[str]()
    for part, verdict in sorted(passed, key=lambda own: (-own[1].gain, own[1].p_value, own[0].id)):
        if entries.isdisjoint(entries_of(part.patch)) and 2 * len(fixed & {*verdict.fixed}) <= len(verdict.fixed):
            with suppress(PatchMisfit):
                memory = part.patch.apply(memory)
                parts.append(part)
                entries |= entries_of(part.patch)
                fixed |= {*verdict.fixed}
    if len(parts) < 2:
        return None
    patch = patch_between(candidates.parent.memory, memory)
    if patch_key(patch) in map(patch_key, candidates.tried()):
        return None
    reasons = (f"{part.id}: {part.rationale or ' '.join(own.summary for own in part.diagnoses)}" for part in parts)
    draft = Draft(
        patch,
        memory,
        None,
        rationale=" ".join(["These passed on their own, and are checked together.", *reasons]),
        author=", ".join(dict.fromkeys(part.author for part in parts)),
        claim=min((part.claim for part in parts), key=_STRONGEST_FIRST.index),
        terms=tuple(dict.fromkeys(term for part in parts for term in part.terms)),
    )
    origins = tuple(dict.fromkeys(origin for part in parts for origin in part.origins))
    faced = [part.challenge for part in parts if part.challenge]
    probes = {probe.id: probe for own in faced for probe in own.probes}
    challenge = Challenge(by=", ".join(dict.fromkeys(own.by for own in faced)), probes=tuple(probes.values()))
    joins = tuple(part.id for part in parts)
    return candidates.proposal_for(draft).but(run=parts[0].run, joins=joins, origins=origins, challenge=challenge)


def worth_joining(joint: Verdict, parts: Sequence[Verdict]) -> Verdict:
    """Series that get in each other's way may still pass together, so they must also keep up with the best one."""
    alone = max(part.gain for part in parts)
    if joint.outcome != "pass" or joint.gain >= alone:
        return joint
    reason = f"Together they gain {100 * joint.gain:+.1f} points, and the best of them {100 * alone:+.1f} alone."
    return joint.but(outcome="reject", reason=reason)
