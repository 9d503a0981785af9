"""Records of runs, of the patches that they proposed, and of the decisions that people made."""

import getpass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field, model_validator

from nightschool.components.patches import Change, patches_of
from nightschool.frozen import Frozen, optional
from nightschool.gate.verdict import Claim, Verdict
from nightschool.meta.diagnosis import Diagnosis, Origin
from nightschool.store.records.challenge import Challenge
from nightschool.store.records.evaluation import Arm, Evaluation
from nightschool.store.records.worth import Worth
from nightschool.traces.trace import Usage

UPKEEP = "upkeep"

Status = Literal["gating", "not admitted", "runner-up", "pending", "applied", "rejected", "superseded"]
"""The gate sets `not admitted`, and a person sets `rejected`. An outdated patch is `superseded` by its retest."""


def now() -> datetime:
    return datetime.now(UTC)


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


class Run(Frozen):
    id: str
    kind: Literal["night", "propose", "evaluate"] = "night"
    status: Literal["running", "done", "stopped", "cancelled", "interrupted", "failed", "abandoned"] = "running"
    """The budget has `stopped` a run. `interrupted` is never stored: it is a running one whose process has died."""
    parent: str
    fingerprint: str
    started: datetime = Field(default_factory=now)
    seconds: float = 0.0
    episodes: int = 0
    usage: Usage = Field(default_factory=Usage)
    evidence: tuple[str, ...] | None = None
    """The ids of the traces that the meta-agent read, kept so that a resumed night sends it the same requests."""
    failures: int = 0
    diagnoses: tuple[Diagnosis, ...] = ()
    candidates: tuple[str, ...] | None = None
    """The ids of the proposals that the run tests. It is None until they are chosen."""
    arms: dict[str, Arm] = Field(default_factory=dict)
    """The figures of an evaluation."""
    evaluation: Evaluation | None = None
    notes: tuple[str, ...] = ()
    lesson: str = optional("")
    """What the investigator wants later nights to know."""
    dropped: tuple[Change, ...] = optional(())
    """The repairs that the rules tried on training tasks in vain."""
    left_out: tuple[str, ...] = optional(())
    """The entries of the active memory that it tried doing without."""
    worth: Worth | None = optional(None)
    error: str = ""
    cause: str = optional("")
    """Why it was stopped, cancelled or interrupted."""

    @property
    def resumable(self) -> bool:
        return self.status in ("running", "failed", "cancelled") and bool(self.fingerprint)


class Effects(Frozen):
    """What a patch changes apart from the score."""

    fired: int = 0
    """In how many held-out episodes the patch changed a request or a call."""
    episodes: int = 0
    tokens_before: float = 0.0
    """The mean number of tokens in a held-out episode without the patch."""
    tokens_after: float = 0.0
    would_hold: int = 0
    """In how many passing training episodes the patch would have held back a write."""
    passing: int = 0
    heldout_uses: int = 0
    """How many candidates had been judged on the held-out tasks, including this one."""


class Proposal(Frozen):
    """A patch, or a series of them, proposed for one parent version and one fingerprint of the agent's setup."""

    id: str
    run: str
    """The run that began the patch's test. Its episodes stay under that run, so that a later night can find them."""
    patch: Change
    parent: str
    version: str
    incumbent: str
    """The version to compare with. It is the parent, except in some proposals of earlier releases."""
    claim: Claim = "gain"
    edits: str = optional("")
    """The id of the proposal whose episodes this one reuses, and which it replaces if it passes."""
    joins: tuple[str, ...] = optional(())
    """The ids of the proposals that passed on their own, and that this one applies together."""
    fingerprint: str
    author: str
    """Who wrote the patch: `repair operators`, `upkeep`, or the name of the meta model or of a person."""
    rationale: str = ""
    diagnosis: Diagnosis | None = None
    later_diagnoses: tuple[Diagnosis, ...] = optional(())
    """In a series, one for each patch after the first."""
    investigation: tuple[str, ...] = optional(())
    """What its proposer read, tried and dropped on the way."""
    origins: tuple[Origin, ...] = optional(())
    terms: tuple[str, ...] = optional(())
    """Its values that few tasks show, and that its author and a second reader took for the business's own."""
    status: Status = "gating"
    challenge: Challenge | None = optional(None)
    verdict: Verdict | None = None
    effects: Effects = Field(default_factory=Effects)

    @model_validator(mode="before")
    @classmethod
    def _claim_of_stored_test(cls, body: Any) -> Any:
        """Earlier releases stored a `test`: `better`, or one of two for a patch that shrank memory."""
        if not isinstance(body, dict) or "test" not in body:
            return body
        body = dict(body)
        claim = {"claim": "gain" if body.pop("test") == "better" else "no-loss"}
        return body | claim | {"verdict": body.get("verdict") and body["verdict"] | claim}

    @property
    def diagnoses(self) -> tuple[Diagnosis, ...]:
        return (self.diagnosis, *self.later_diagnoses) if self.diagnosis else ()

    @property
    def components(self) -> str:
        """For a person to read, as in "checkers, skills"."""
        return ", ".join(dict.fromkeys(patch.component for patch in patches_of(self.patch)))


class AuditEntry(Frozen):
    at: datetime = Field(default_factory=now)
    who: str
    action: Literal["init", "approve", "reject", "rollback", "evaluate", "start canary", "stop canary"]
    subject: str
    """A patch's id, or a version's."""
    why: str = ""
    version: str | None = None
    """The version that it made active."""
