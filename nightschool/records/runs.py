"""Runs, the patches that they proposed, and who decided what."""

import getpass
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from nightschool.components.patches import Patch
from nightschool.frozen import Frozen
from nightschool.records.diagnosis import Diagnosis
from nightschool.records.evaluation import Arm, Evaluation
from nightschool.records.verdict import Verdict
from nightschool.traces.trace import Usage

REPAIR_OPERATORS, UPKEEP = "repair operators", "upkeep"

Status = Literal["gating", "not admitted", "runner-up", "pending", "applied", "rejected", "superseded"]
"""`not admitted` is the gate's no, and `rejected` a person's. A stale patch is `superseded` by its retest."""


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
    status: Literal["running", "done", "failed", "abandoned"] = "running"
    parent: str
    fingerprint: str
    started: datetime = Field(default_factory=now)
    seconds: float = 0.0
    episodes: int = 0
    usage: Usage = Field(default_factory=Usage)
    evidence: tuple[str, ...] | None = None
    """The traces that the meta-agent read, so that a resumed night asks it the same."""
    failures: int = 0
    diagnoses: tuple[Diagnosis, ...] = ()
    candidates: tuple[str, ...] | None = None
    """The proposals that it gates. None until they are chosen."""
    arms: dict[str, Arm] = Field(default_factory=dict)
    """The figures of an evaluation."""
    evaluation: Evaluation | None = None
    notes: tuple[str, ...] = ()
    error: str = ""


class Effects(Frozen):
    """What a patch does besides the score."""

    fired: int = 0
    """Held-out episodes in which it changed a request or a call."""
    episodes: int = 0
    tokens_before: float = 0.0
    """An episode's mean, on the held-out tasks."""
    tokens_after: float = 0.0
    would_hold: int = 0
    """Passing training episodes in which it would have held a write."""
    passing: int = 0
    heldout_uses: int = 0
    """The candidates that the held-out tasks had judged, this one included."""


class Proposal(Frozen):
    """A patch with its test. The verdict holds only for this parent version and this fingerprint."""

    id: str
    run: str
    """The run that began its test. Its trials keep that name, so a later night finds them."""
    patch: Patch
    parent: str
    version: str
    incumbent: str
    """What it is compared with: its parent, or under `no worse` the last version admitted as better."""
    test: Literal["better", "no worse", "unchanged"] = "better"
    fingerprint: str
    author: str
    """`repair operators`, `upkeep`, the meta model's name, or a person's."""
    rationale: str = ""
    diagnosis: Diagnosis | None = None
    status: Status = "gating"
    verdict: Verdict | None = None
    effects: Effects = Field(default_factory=Effects)


class AuditEntry(Frozen):
    at: datetime = Field(default_factory=now)
    who: str
    action: Literal["init", "approve", "reject", "rollback", "evaluate"]
    subject: str
    """A patch's id, or a version's."""
    why: str = ""
    version: str | None = None
    """The version that it made active."""
