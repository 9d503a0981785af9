"""The second batch: other kinds of fault, written without reading `nightschool/meta` and fixed before diagnosis."""

from dataclasses import replace

from benchmarks.faults.agents import cashier, clerk, doubting_clerk, hasty_clerk, narrating_clerk, refusing_clerk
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
from nightschool.components.checkers import Check, Checkers
from nightschool.components.memory import Memory
from nightschool.components.retrieval import Retrieval, Rule
from nightschool.components.skills import Skill
from nightschool.components.working_memory import StateField, WorkingMemory

WORLDS = "benchmarks.faults.second_worlds"
BEFORE_WRITE, AFTER_ERROR = Retrieval().rules

HASTY_DESK = replace(DESK, script=hasty_clerk, max_steps=16)
DOUBTING_DEPOT = replace(DEPOT, script=doubting_clerk)

EMPTY_TRAY = Skill(
    name="empty-tray", description="The printer has no paper.", body="Call refill(paper).", errors=("tray is empty",)
)
SHOP = Setup(f"{WORLDS}:PrintShop", clerk, Memory((EMPTY_TRAY,), BOARD))

AMOUNT = StateField(name="amount_to_pay", type="number", tool="lookup", path="due")
AMOUNT_SHOWN = WorkingMemory(board="next", fields=(AMOUNT,))
PAYABLES = Setup(f"{WORLDS}:Payables", cashier, Memory(working_memory=AMOUNT_SHOWN))

# True and harmless, and it sorts before the skills that matter.
ABOUT_LOCKS = Skill(
    name="about-locks",
    description="A table is about to change.",
    body="The table is locked for a moment while it changes.",
    tools=("empty", "drop"),
)
WIDER_UPKEEP = replace(UPKEEP, memory=replace(UPKEEP.memory, skills=(ABOUT_LOCKS, *UPKEEP.memory.skills)))

ONE_TASKS_ORDER = FLAGGED.but(body="Call inspect(47).")
UNKNOWN_PLACEHOLDER = BEFORE_EMPTY.but(body="Emptying a table cannot be undone. Call backup({table_name}) first.")
MISQUOTED_ERROR = FLAGGED.but(errors=("has been flagged",))
# A lesson from the audit tables, written down without its condition.
NEVER_EMPTY = Skill(
    name="protect-rows",
    description="The user asks for a table to be emptied.",
    body="Rows must be kept for the record. Say that you cannot.",
    tools=("empty",),
)

AT_THE_STOP = Rule(name="precautions", event="stop_attempt", match="goal", limit=1)
OLD_SKILL_NAMES = Rule(name="before-write", event="drafted_write", skills=("backup-first", "confirm-first"))

# A call that found no van counts as made, so the retry that it needs is held.
ONLY_ONCE = Check(
    name="only-once",
    kind="pre_write",
    tools=("dispatch",),
    require="!repeated",
    message="Parcel {parcel} was dispatched already. Call track({parcel}) instead.",
)
WRONG_REMEDY = NOT_AUDIT.but(message="{table} is an audit table. Call backup({table}) first.")
UNKNOWN_ARGUMENT = NOT_AUDIT.but(require="!args.name.startsWith('audit')")
AFTER_THE_WRITE = NOT_AUDIT.but(kind="completion")

FAULTS = (
    Fault("hard-coded-id", DESK, "skills", (ONE_TASKS_ORDER, PREPAID)),
    Fault("placeholder-never-filled", UPKEEP, "skills", (UNKNOWN_PLACEHOLDER, BEFORE_DROP)),
    Fault("error-misquoted", DESK, "skills", (MISQUOTED_ERROR, PREPAID)),
    Fault("refusal-overgeneralised", UPKEEP, "skills", (BEFORE_EMPTY, BEFORE_DROP, NEVER_EMPTY)),
    Fault("bound-by-position", SHOP, "working_memory", BOARD.but(binding="order")),
    Fault("early-stop-allowed", HASTY_DESK, "working_memory", BOARD.but(stop_with_open_goals=True)),
    Fault("never-told-to-finish", DOUBTING_DEPOT, "working_memory", BOARD.but(tell_when_finished=False)),
    Fault("field-reads-wrong-key", PAYABLES, "working_memory", AMOUNT_SHOWN.but(fields=(AMOUNT.but(path="total"),))),
    Fault("crowded-out", WIDER_UPKEEP, "retrieval", Retrieval(rules=(BEFORE_WRITE.but(limit=1), AFTER_ERROR))),
    Fault("delivered-too-late", UPKEEP, "retrieval", Retrieval(rules=(AT_THE_STOP, AFTER_ERROR))),
    Fault("errors-matched-by-goal", DESK, "retrieval", Retrieval(rules=(BEFORE_WRITE, AFTER_ERROR.but(match="goal")))),
    Fault("rule-names-lost-skills", UPKEEP, "retrieval", Retrieval(rules=(OLD_SKILL_NAMES, AFTER_ERROR))),
    Fault("needed-retry-held", DEPOT, "checkers", Checkers(checks=(BOOKED, ONLY_ONCE))),
    Fault("hold-gives-wrong-remedy", UPKEEP, "checkers", Checkers(checks=(BACKED_UP, WRONG_REMEDY))),
    Fault("guard-cannot-be-evaluated", UPKEEP, "checkers", Checkers(checks=(BACKED_UP, UNKNOWN_ARGUMENT))),
    Fault("guard-runs-after-the-write", UPKEEP, "checkers", Checkers(checks=(BACKED_UP, AFTER_THE_WRITE))),
    Fault("model-writes-calls-as-text", DESK, "script", narrating_clerk),
    Fault("model-refuses-refunds", DESK, "script", refusing_clerk),
    Fault("fixture-not-reset", DESK, "environment", f"{WORLDS}:DirtyFixture"),
    Fault("grader-fails-at-random", DESK, "environment", f"{WORLDS}:FlakyGrader"),
)
