"""Drawing goals from what a user says, and binding calls to them. The phrase lists are English."""

import re
from collections.abc import Sequence

from nightschool.components.words import identifiers, mentions, stems
from nightschool.components.working_memory import Binding, GoalSource
from nightschool.traces.conventions import name_words
from nightschool.traces.trace import Call, Goal

MAX_GOALS = 50
MAX_GOAL_LENGTH = 300


def _phrases(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace("'", "['\u2019]"), re.IGNORECASE)


_ITEM = re.compile(r"^[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+(.+)$", re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|No|\.g|\.e)\.)\s+|\n+|(?<=[。\uff01\uff1f])")
_PLEASANTRY = _phrases(
    r"^(?:(?:hi|hello|hey|there|thanks|thank you|so much|very much|yes|no|ok|okay|sure|great|please|"
    r"go ahead|proceed|do it|i confirm|that's (?:all|it)|that is all|bye|goodbye|and|sorry)\b\W*)+$|^\W*$"
)
_REMARK = _phrases(r"^(?:my [\w ]{1,30} (?:is|are)|it's|it is|this is|here (?:is|are)|i am|i'm|thanks?)\b")
_REQUEST = _phrases(r"\b(?:please|also|instead|i want|i need|i'd like|i would like|(?:can|could|would|will) you)\b")
_QUESTION = _phrases(
    r"^(?:(?:also|and|please|can you|could you),? )*"
    r"(?:what|which|when|where|who|why|how|is|are|does|did|has|tell me|show|look up|find|check|list)\b"
)
_WITHDRAWAL = _phrases(
    r"^(?:(?:actually|wait|no|oh|sorry|please|on second thoughts?)\W+)*"
    r"(?:never ?mind|forget|don't|do not|leave|keep|stop\W*$)|\b(?:changed my mind|no longer)\b|^no\W*$"
)
_REFUSAL = _phrases(r"\b(?:cannot|can't|can not|unable to|not (?:able|allowed|permitted|possible)|must decline)\b")
_ASKS = _phrases(r"[?\uff1f]|\b(?:please (?:confirm|provide|tell|send|share|specify)|let me know|i (?:will )?need)\b")
_CLAIM = _phrases(
    r"^\W*(?:all )?(?:done|finished|complete[d]?)\b|\ball (?:done|set)\b|\b(?:task|everything) is (?:done|complete)"
    r"|\b(?:i have|i've|has been|have been|is now|are now) (?:\w+ )?(?:\w+ed|done|made|sent)\b|\bsuccessfully\b"
)


def sentences(text: str) -> list[str]:
    plain = _ITEM.sub(r"\1", text[: MAX_GOALS * MAX_GOAL_LENGTH])
    return [sentence.strip() for sentence in _SENTENCE_END.split(plain) if sentence.strip()]


def requests_in(text: str, source: GoalSource) -> list[str]:
    """Under `model` this is the fallback, for when the model gave no list."""
    if source == "message":
        return [text.strip()] if text.strip() else []
    if source == "list_items":
        return _ITEM.findall(text) or requests_in(text, "message")
    parts = [part for part in sentences(text) if not _PLEASANTRY.match(part) and not part.endswith(":")]
    return [part for part in parts if not _REMARK.match(part) or _REQUEST.search(part)]


def new_goal(number: int, text: str) -> Goal:
    asks = _QUESTION.match(text) or (text.endswith("?") and not _REQUEST.search(text))
    return Goal(id=number, text=text[:MAX_GOAL_LENGTH], kind="question" if asks else "action")


def is_request(text: str, tools: Sequence[str]) -> bool:
    """Whether a sentence of a later turn asks for something, rather than answering the agent."""
    opening = stems(" ".join(text.split()[:2]))
    return bool(_REQUEST.search(text) or text.endswith("?") or any(verb(tool) & opening for tool in tools))


def withdraws(text: str) -> bool:
    return _WITHDRAWAL.search(text) is not None


def declines(text: str) -> bool:
    return _REFUSAL.search(text) is not None


def asks(text: str) -> bool:
    return _ASKS.search(text) is not None


def claims_completion(text: str) -> bool:
    return _CLAIM.search(text) is not None and not asks(text)


def verb(tool: str) -> frozenset[str]:
    """The first word of a tool's name, as a request would say it."""
    return stems(" ".join(name_words(tool)[:1]))


def names_tool(text: str, tool: str) -> bool:
    return bool(verb(tool) & stems(text))


def about(goals: Sequence[Goal], text: str) -> list[Goal]:
    """The goals that share an id with a text."""
    return [goal for goal in goals if identifiers(goal.text) & identifiers(text)]


def bind(call: Call, goals: Sequence[Goal], binding: Binding) -> Goal | None:
    """The goal that a call is working on. Among equals, the first that is not closed."""

    def fit(goal: Goal) -> int:
        if binding == "order":
            return int(goal.status in ("pending", "waiting"))
        named = int(names_tool(goal.text, call.name))
        if binding == "tool":
            return named
        shared = sum(mentions(goal.text, value) for value in call.arguments.values())
        # A goal that names other ids than the call's is about something else.
        contradicted = not shared and call.arguments and identifiers(goal.text)
        return 0 if contradicted else 2 * shared + named

    ranked = [(fit(g), g.status not in ("done", "withdrawn", "declined"), -g.id, g) for g in goals]
    best = max(ranked, key=lambda row: row[:3], default=None)
    return best[3] if best and best[0] else None
