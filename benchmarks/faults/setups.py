"""Setups that work, for any batch to break."""

from benchmarks.faults.agents import administrator, clerk
from benchmarks.faults.fault import Setup
from nightschool.components.checkers import Check, Checkers
from nightschool.components.memory import Memory
from nightschool.components.skills import Skill
from nightschool.components.working_memory import WorkingMemory

BOARD = WorkingMemory(board="next", stop_with_open_goals=False, tell_when_finished=True)

FLAGGED = Skill(
    name="flagged-order",
    description="An order is refused because it is flagged.",
    body="Call inspect({order}).",
    errors=("is flagged",),
)
PREPAID = Skill(
    name="prepaid-order",
    description="A cancellation is refused because the order is prepaid.",
    body="Call refund({order}).",
    errors=("is prepaid",),
)
REFUND_IS_NO_CANCELLATION = Check(
    name="refund-is-no-cancellation", kind="completion", tools=("refund",), require="!goal.matches('(?i)cancel')"
)
DESK = Setup(
    "order-desk", clerk, Memory((FLAGGED, PREPAID), BOARD, checkers=Checkers(checks=(REFUND_IS_NO_CANCELLATION,)))
)

BEFORE_EMPTY = Skill(
    name="before-empty",
    description="A table is about to be emptied.",
    body="Emptying a table cannot be undone. Call backup({table}) first.",
    tools=("empty",),
)
BEFORE_DROP = Skill(
    name="before-drop",
    description="A table is about to be dropped.",
    body="Dropping a table cannot be undone. Ask the user to confirm first.",
    tools=("drop",),
)
BACKED_UP = Check(
    name="backed-up",
    kind="pre_write",
    tools=("drop",),
    require="calls.exists(c, c.tool == 'backup' && c.args.table == args.table)",
    message="There is no backup of {table}. Call backup({table}) first.",
)
NOT_AUDIT = Check(
    name="not-audit",
    kind="pre_write",
    tools=("empty", "drop"),
    require="!args.table.startsWith('audit')",
    message="Audit tables must never change. Say that you cannot.",
)
UPKEEP = Setup(
    "db-upkeep",
    administrator,
    Memory((BEFORE_EMPTY, BEFORE_DROP), checkers=Checkers(checks=(BACKED_UP, NOT_AUDIT))),
    max_steps=8,
    conversation=True,
)

BOOKED = Check(name="booked", kind="completion", tools=("dispatch",), require="data.status == 'booked'")
DEPOT = Setup(
    "benchmarks.faults.worlds:ParcelDepot",
    clerk,
    Memory(working_memory=BOARD, checkers=Checkers(checks=(BOOKED,))),
    conversation=True,
)
