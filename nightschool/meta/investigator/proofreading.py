"""A second reading of a series, in a fresh conversation, for the faults that only its meaning shows."""

from collections.abc import Sequence
from typing import Literal

from pydantic import ValidationError

from nightschool.frozen import Described
from nightschool.harness.state.proof import quotes
from nightschool.meta.investigator.actions import tool_schemas
from nightschool.meta.investigator.documents import as_json, prompt
from nightschool.meta.investigator.loop import Converse
from nightschool.traces.chat import calls_of
from nightschool.traces.trace import Usage

_OBJECTIONS = {
    "obeys_output": "leaves it to a tool's output to say what is done, so name the remedy yourself",
    "fixed_date": "fixes a date, so say how to find it",
    "one_tasks_answer": "is the answer to one task, so give the way to work it out",
    "personal": "belongs to one person or record, so describe the kind of value in its place",
}


class Flaw(Described):
    fault: Literal["obeys_output", "fixed_date", "one_tasks_answer", "personal"]
    quote: str

    def __str__(self) -> str:
        return f"{self.quote!r} {_OBJECTIONS[self.fault]}"


class Flaws(Described):
    """Report the faults, or none."""

    faults: tuple[Flaw, ...] = ()


async def proofread(
    converse: Converse, advice: str, terms: Sequence[str], attempt: int
) -> tuple[list[Flaw] | None, Usage]:
    """The objections, or None if the reader gave no usable answer. `attempt` keeps a stored one from being replayed.

    An objection needs a true quotation, unless it is to a value that nothing else has checked.
    """
    given = as_json({"advice": advice, "rare_values": terms, "attempt": attempt})
    messages = [{"role": "system", "content": prompt("proofread")}, {"role": "user", "content": given}]
    reply, usage = await converse(messages, tool_schemas({"report": Flaws}))
    try:
        reports = [Flaws.model_validate(call.arguments) for call in calls_of(reply) if call.name == "report"]
    except ValidationError:
        return None, usage
    named = (flaw for report in reports for flaw in report.faults)
    flaws = [flaw for flaw in named if quotes(flaw.quote, [advice]) or (terms and flaw.fault == "personal")]
    return flaws if reports else None, usage
