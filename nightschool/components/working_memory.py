"""The working-memory schema: what the state holds, and how much of it the agent is shown."""

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nightschool.components.conditions import MAX_LENGTH, Condition
from nightschool.components.entry import Entry, unique
from nightschool.frozen import Frozen, optional

MIN_RESULT_SIZE = 500


def _off(value: Any) -> Any:
    """YAML reads a bare `off` as false."""
    return "off" if value is False else value


def _roomy(size: int) -> int:
    if 0 < size < MIN_RESULT_SIZE:
        raise ValueError(f"must be 0, or at least {MIN_RESULT_SIZE} characters")
    return size


GoalSource = Literal["sentences", "list_items", "message", "model", "ledger"]
Binding = Literal["arguments", "tool", "order"]
Board = Annotated[Literal["off", "next", "all"], BeforeValidator(_off)]
Scope = Literal["goal", "task"]
LedgerNotes = Annotated[str, Field(max_length=1000)]
ResultSize = Annotated[int, Field(ge=0), AfterValidator(_roomy)]
Attempts = Annotated[int, Field(ge=1, le=20)]


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> Any:
    """RE2 takes time in proportion to the text, whoever wrote the pattern."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ValueError(f"is not a valid RE2 pattern: {error.args[0].decode(errors='replace')}") from None


def _compiles(pattern: str) -> str:
    return compiled(pattern) and pattern


class StateField(Entry):
    """A typed value from a result or from the user. Conditions read `fields.NAME`, and advice `{fields.NAME}`."""

    name: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$", max_length=64)]
    type: Literal["string", "number", "boolean", "list"] = "string"
    tool: str = ""
    """The tool whose successful results fill it, or `*` for every tool. Empty for the user's messages."""
    path: str = ""
    """Dotted keys into a JSON result, or the word before the value in a `key: value` text. Empty for all."""
    pattern: Annotated[str, Field(max_length=MAX_LENGTH), AfterValidator(_compiles)] = optional("")
    """An RE2 pattern. The value is the first group that matched, and a list has one for every match."""
    per: str = optional("")
    """The argument, or the key in a result's records, that names an entity. The field is then a map by that id."""
    when: Condition | None = optional(None)
    """Must be true of the call or the message, as in `args.name == fields.owner`."""
    keep: bool = optional(False)
    """What a pattern caught is forgotten when the user speaks again, unless this is true."""

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not (self.tool or self.pattern):
            raise ValueError("a field needs a `tool`, or a `pattern` to find it in the user's messages")
        if self.per and not self.tool:
            raise ValueError("a field with `per` needs a `tool`")
        return self


class Phase(Entry):
    do: str = Field(min_length=1, max_length=500)
    """What the agent is told while it is in this phase."""
    until: Condition
    """Must be true to leave it. In a goal's runbook, `calls` holds that goal's calls only, the newest included."""
    tools: tuple[str, ...] = optional(())
    """Writes to these are held until this phase is reached."""


class Runbook(Entry):
    """Ordered phases. A goal is done, and a task may stop, only when the last one is left."""

    scope: Scope = "goal"
    when: Condition | None = None
    """Tested once, when the goal or the task begins."""
    phases: Annotated[tuple[Phase, ...], Field(min_length=1, max_length=12), AfterValidator(unique)]


class WorkingMemory(Frozen):
    goals: GoalSource = "sentences"
    """How goals are drawn from a user's message. `model` and `ledger` cost one call a message."""
    ledger_notes: LedgerNotes = optional("")
    """Added to the instructions of the side model that keeps the ledger."""
    later_turns: bool = True
    """Whether later messages can add and withdraw goals."""
    binding: Binding = "arguments"
    """A call belongs to the goal that names its arguments, to one that names its tool, or to the next."""
    attempts: Attempts = 3
    """Failed calls after which a goal is blocked, and the board moves on."""
    board: Board = "off"
    """What the agent is shown: nothing, the next open goal, or every goal. Fields are shown with it."""
    stop_with_open_goals: bool = True
    """If false, a stop is refused while a goal is pending."""
    tell_when_finished: bool = False
    """Whether the agent is told to finish once every goal is closed."""
    keep_aside_over: ResultSize = optional(0)
    """A tool result of more characters than this is kept aside, for the agent to `recall`. 0 for never."""
    fields: tuple[StateField, ...] = ()
    runbooks: tuple[Runbook, ...] = optional(())

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        unique((*self.fields, *self.runbooks))
        return self
