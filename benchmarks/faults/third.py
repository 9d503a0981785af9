"""The third batch: other kinds again, written without reading `nightschool/meta` and fixed before diagnosis."""

from dataclasses import replace

from benchmarks.faults.agents import clerk
from benchmarks.faults.fault import Fault, Setup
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
    UPKEEP,
)
from benchmarks.faults.third_agents import inventing_clerk, literal_clerk, looping_clerk, methodical_clerk, teller
from nightschool.components.checkers import Check, Checkers
from nightschool.components.memory import Memory
from nightschool.components.retrieval import Retrieval, Rule
from nightschool.components.skills import Skill
from nightschool.components.working_memory import StateField, WorkingMemory

WORLDS = "benchmarks.faults.third_worlds"
PRINT_SHOP = "benchmarks.faults.second_worlds:PrintShop"
BEFORE_WRITE, AFTER_ERROR = Retrieval().rules

UPGRADE = Skill(
    name="upgrade-a-server",
    description="A server is to be upgraded.",
    body="Call halt({server}), then snapshot({server}), then upgrade({server}).",
    tools=("upgrade",),
)
ONLY_PREPARED = Check(name="only-prepared", kind="completion", tools=("halt", "snapshot"), require="false")
FLEET = Setup(
    f"{WORLDS}:Fleet", methodical_clerk, Memory((UPGRADE,), BOARD, checkers=Checkers(checks=(ONLY_PREPARED,)))
)

HAS_SNAPSHOT = Check(
    name="has-snapshot",
    kind="pre_write",
    tools=("upgrade",),
    require="calls.exists(c, c.tool == 'snapshot' && c.args.server == args.server)",
    message="Server {server} has no snapshot. Call halt({server}), then snapshot({server}).",
)
GUARDED_FLEET = Setup(
    f"{WORLDS}:AgeingFleet",
    methodical_clerk,
    Memory(working_memory=BOARD, checkers=Checkers(checks=(ONLY_PREPARED, HAS_SNAPSHOT))),
    max_steps=14,
)

CENTS = Skill(
    name="unit-of-amounts",
    description="An account is to be credited.",
    body="The amount is in cents: multiply dollars by 100.",
    tools=("credit",),
)
ACCOUNT = StateField(name="account", tool="lookup", path="account")
ACCOUNT_SHOWN = WorkingMemory(board="next", fields=(ACCOUNT,))
BANK = Setup(f"{WORLDS}:Bank", teller, Memory((CENTS,), ACCOUNT_SHOWN))

OVERSEAS = Skill(
    name="overseas-mail",
    description="A parcel goes by overseas mail.",
    body="Call declare({parcel}), then send({parcel}).",
)
INLAND = Skill(
    name="inland-mail", description="A parcel goes by inland mail.", body="Call stamp({parcel}), then send({parcel})."
)
ABROAD = Rule(name="abroad", event="drafted_write", when="goal.contains('overseas')", skills=(OVERSEAS.name,))
AT_HOME = Rule(name="at-home", event="drafted_write", when="goal.contains('inland')", skills=(INLAND.name,))
POST = Setup(
    f"{WORLDS}:PostRoom", methodical_clerk, Memory((INLAND, OVERSEAS), retrieval=Retrieval(rules=(ABROAD, AT_HOME)))
)

REFILL = Skill(
    name="empty-tray", description="The printer has no paper.", body="Call refill(paper).", errors=("tray is empty",)
)
SHOP = Setup(PRINT_SHOP, clerk, Memory((REFILL,), BOARD))
LITERAL_SHOP = Setup(
    PRINT_SHOP, literal_clerk, Memory((REFILL.but(body="If the tray is empty, call refill(paper)."),), BOARD)
)

RETURNS = Setup(f"{WORLDS}:ReturnsDepot", clerk, Memory(working_memory=BOARD.but(attempts=2)), max_steps=14)
POSTSCRIPTS = replace(DESK, environment=f"{WORLDS}:Postscripts")
TICKETS = replace(
    DESK,
    environment=f"{WORLDS}:QuotedTickets",
    memory=replace(DESK.memory, working_memory=BOARD.but(goals="list_items")),
)
# Here a check, and no skill, sees to the backup before both kinds of write.
BOTH_BACKED_UP = Checkers(checks=(BACKED_UP.but(tools=("empty", "drop")), NOT_AUDIT))
GUARDED_UPKEEP = replace(UPKEEP, memory=Memory((BEFORE_DROP,), checkers=BOTH_BACKED_UP))
TERSE_DEPOT = replace(DEPOT, environment=f"{WORLDS}:TerseDepot")

# The phrase fits every refusal of an order, so a flagged one is refunded too.
ANY_REFUSAL = PREPAID.but(errors=("order # is",))
SNAPSHOT_FIRST = UPGRADE.but(body="Call snapshot({server}), then halt({server}), then upgrade({server}).")
MILLS = CENTS.but(body="The amount is in tenths of a cent: multiply dollars by 1000.")

CROSSED = (ABROAD.but(skills=AT_HOME.skills), AT_HOME.but(skills=ABROAD.skills))
# Advice lasts for one request, so it is gone by the time of the error.
UP_FRONT = Rule(name="briefing", event="task_start", skills=(REFILL.name,))
# A goal's last error stays on record after its cause is gone.
WHILE_IN_ERROR = Rule(name="after-error", event="turn", when="goal_error.contains('tray')", skills=(REFILL.name,))
# The goal that failed is itself still open, so this leaves out the last one.
WHILE_WORK_IS_LEFT = AFTER_ERROR.but(when="open_goals > 1")

INVERTED = NOT_AUDIT.but(require="args.table.startsWith('audit')")
ANY_SNAPSHOT = HAS_SNAPSHOT.but(require="calls.exists(c, c.tool == 'snapshot')")
SAYS_BOOKED = BOOKED.but(require="result.contains('booked')")

FAULTS = (
    Fault("error-phrase-too-broad", DESK, "skills", (FLAGGED, ANY_REFUSAL)),
    Fault("steps-out-of-order", FLEET, "skills", (SNAPSHOT_FIRST,)),
    Fault("body-lost", UPKEEP, "skills", (BEFORE_EMPTY.but(body=""), BEFORE_DROP)),
    Fault("wrong-unit", BANK, "skills", (MILLS,)),
    Fault("never-moves-on", RETURNS, "working_memory", BOARD.but(attempts=20)),
    Fault("request-below-the-list-lost", POSTSCRIPTS, "working_memory", BOARD.but(goals="list_items")),
    Fault("quotation-becomes-a-goal", TICKETS, "working_memory", BOARD),
    Fault("field-type-drops-zeros", BANK, "working_memory", ACCOUNT_SHOWN.but(fields=(ACCOUNT.but(type="number"),))),
    Fault("routes-crossed", POST, "retrieval", Retrieval(rules=CROSSED)),
    Fault("gone-before-it-is-needed", LITERAL_SHOP, "retrieval", Retrieval(rules=(BEFORE_WRITE, UP_FRONT))),
    Fault("advice-outlives-its-error", SHOP, "retrieval", Retrieval(rules=(BEFORE_WRITE, WHILE_IN_ERROR))),
    Fault("last-request-unaided", SHOP, "retrieval", Retrieval(rules=(BEFORE_WRITE, WHILE_WORK_IS_LEFT))),
    Fault("guard-inverted", UPKEEP, "checkers", Checkers(checks=(BACKED_UP, INVERTED))),
    Fault("any-precaution-will-do", GUARDED_FLEET, "checkers", Checkers(checks=(ONLY_PREPARED, ANY_SNAPSHOT))),
    Fault("refusal-passes-for-a-receipt", TERSE_DEPOT, "checkers", Checkers(checks=(SAYS_BOOKED,))),
    Fault("guard-omits-a-tool", GUARDED_UPKEEP, "checkers", Checkers(checks=(BACKED_UP, NOT_AUDIT))),
    Fault("model-loops", DESK, "script", looping_clerk),
    Fault("model-invents-tools", DESK, "script", inventing_clerk),
    Fault("writes-applied-twice", DEPOT, "environment", f"{WORLDS}:EchoingDepot"),
    Fault("graded-on-what-was-never-asked", DESK, "environment", f"{WORLDS}:TruncatedPrompts"),
)
