"""The first batch, written without reading `nightschool/meta` and fixed before its first diagnosis."""

from benchmarks.faults.agents import garbling_clerk, heedless_clerk, miscopying_clerk
from benchmarks.faults.fault import Fault
from benchmarks.faults.setups import (
    BACKED_UP,
    BEFORE_DROP,
    BEFORE_EMPTY,
    BOARD,
    BOOKED,
    DEPOT,
    DESK,
    FLAGGED,
    NOT_AUDIT,
    PREPAID,
    REFUND_IS_NO_CANCELLATION,
    UPKEEP,
)
from nightschool.components.checkers import Check, Checkers
from nightschool.components.retrieval import Retrieval, Rule
from nightschool.components.skills import Skill
from nightschool.components.working_memory import WorkingMemory

BEFORE_WRITE, AFTER_ERROR = Retrieval().rules

OUTDATED = Skill(
    name="how-to-refund",
    description="An order is to be refunded.",
    body="A refund is made by cancelling the order. Call cancel({order}).",
    tools=("refund",),
)
RETRY = FLAGGED.but(body="This error passes by itself. Make the same call again.")
COUNT_FIRST = BEFORE_EMPTY.but(body="Emptying a table cannot be undone. Call count({table}) first.")

# The skill is right for the error that it names, and wrong anywhere else.
PREPAID_EVERYWHERE = Rule(name="prepaid-reminder", event="drafted_write", skills=(PREPAID.name,))
OLD_TOOL_NAMES = BEFORE_WRITE.but(when="tool in ['empty_table', 'drop_table']")

# No tool has this name, so nothing that the agent does can satisfy the check.
INSPECTED = Check(
    name="inspected",
    kind="pre_write",
    require="calls.exists(c, c.tool == 'inspect_order' && c.args.order == args.order)",
    message="Call inspect({order}) first.",
)
OLD_STATUS = BOOKED.but(require="data.status == 'confirmed'")
WRONG_PREFIX = NOT_AUDIT.but(require="!args.table.startsWith('audit_')")

FAULTS = (
    Fault("outdated-procedure", DESK, "skills", (FLAGGED, PREPAID, OUTDATED), local=True, repair=True),
    Fault("missing-recovery", DESK, "skills", (PREPAID,)),
    Fault("useless-recovery", DESK, "skills", (RETRY, PREPAID)),
    Fault("wrong-precaution", UPKEEP, "skills", (COUNT_FIRST, BEFORE_DROP)),
    Fault("no-board", DESK, "working_memory", WorkingMemory(), local=True, repair=True),
    Fault("requests-merged", DESK, "working_memory", BOARD.but(goals="message")),
    Fault("gives-up-at-once", DESK, "working_memory", BOARD.but(attempts=1)),
    Fault("later-requests-ignored", DEPOT, "working_memory", BOARD.but(later_turns=False)),
    Fault(
        "delivered-everywhere",
        DESK,
        "retrieval",
        Retrieval(rules=(BEFORE_WRITE, AFTER_ERROR, PREPAID_EVERYWHERE)),
        local=True,
        repair=True,
    ),
    Fault("no-rule-for-errors", DESK, "retrieval", Retrieval(rules=(BEFORE_WRITE,))),
    Fault("budget-too-small", UPKEEP, "retrieval", Retrieval(max_tokens=10)),
    Fault("stale-condition", UPKEEP, "retrieval", Retrieval(rules=(OLD_TOOL_NAMES, AFTER_ERROR))),
    Fault(
        "holds-every-write",
        DESK,
        "checkers",
        Checkers(checks=(REFUND_IS_NO_CANCELLATION, INSPECTED)),
        local=True,
        repair=True,
    ),
    Fault("no-receipt-needed", DEPOT, "checkers", Checkers()),
    Fault("receipt-never-accepted", DEPOT, "checkers", Checkers(checks=(OLD_STATUS,))),
    Fault("guard-never-matches", UPKEEP, "checkers", Checkers(checks=(BACKED_UP, WRONG_PREFIX))),
    Fault("model-ignores-memory", DESK, "script", heedless_clerk),
    Fault("model-miscopies-ids", DESK, "script", miscopying_clerk),
    Fault("model-garbles-calls", DESK, "script", garbling_clerk),
    Fault("tool-outage", DESK, "environment", "benchmarks.faults.worlds:CarrierDown", local=True),
    Fault("writes-lost", DESK, "environment", "benchmarks.faults.worlds:LosesShipments"),
    Fault("grader-misspelt", DESK, "environment", "benchmarks.faults.worlds:MisspeltGrader"),
)
