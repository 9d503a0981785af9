"""Checks rule on a drafted call and on the agent's words. A call whose check is false never runs."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from nightschool.components.checkers import Check
from nightschool.components.conditions import VARIABLES, plain
from nightschool.components.working_memory import StateField
from nightschool.harness.briefing import Briefing, Opinion
from nightschool.harness.features.feature import Feature
from nightschool.harness.notes import filled_in
from nightschool.harness.state.kernel import signature
from nightschool.harness.state.runbooks import CHECK_ERROR, rule
from nightschool.traces.trace import Call, Ruling

_NAMED = re.compile(r"""(?<![\w.])(\w+)(?:\.(\w+)\b(?!\()|\[['"](\w+))?""")
"""A name in a condition, with the key that it reads."""
_TESTED = re.compile(r"\bhas\(\s*fields\.(\w+)")
_NUMERAL = re.compile(r"\s*[+-]?\d{1,300}(\.\d*)?([eE][+-]?\d{1,2})?\s*")
_EQUATED = re.compile(r"""args\.(\w+)\s*(?:[!=]=|in\s*\[)\s*(-?\d|['"])|(\d|['"])\s*[!=]=\s*args\.(\w+)\b(?![.\[])""")
"""An argument that is set equal or unequal to a literal, with a character that tells a number from a string."""
_UNCHECKED = "Its arguments could not be checked: give each one that this needs, in its proper type."
_UNKNOWN = "This is not known yet:"


class Checks(Feature):
    def can_hold(self) -> bool:
        return any(check.kind != "completion" for check in self._memory.checkers.checks)

    def on_calls(self, briefing: Briefing, calls: Sequence[Call]) -> Iterator[Opinion]:
        for call in calls:
            # Whether a tool writes is often a guess from its name, which a check that names the tool overrules.
            checks = [own for own in self._memory.checkers.on("pre_write", *call.names) if call.writes or own.tools]
            facts = self._kernel.facts(call) if checks else {}
            for check in checks:
                ruling = _ruled(check, facts, self._memory.working_memory.fields)
                note = "" if ruling.passed else filled_in(check.objection, call, self._kernel.state)
                note += f" {_UNCHECKED}" if note and _is_broken(ruling) else ""
                note += f" {ruling.reason}" if note and ruling.reason.startswith(_UNKNOWN) else ""
                yield Opinion(ruling, note, firm=True, call=signature(call), first=check.first)

    def on_words(self, briefing: Briefing, text: str) -> Iterator[Opinion]:
        checks = self._memory.checkers.on("pre_reply")
        facts = self._kernel.facts() | {"text": plain(text)} if checks else {}
        for check in checks:
            ruling = rule(check.name, check.require, facts, broken=True)
            yield Opinion(ruling, filled_in(check.objection, None, self._kernel.state))


def _ruled(check: Check, facts: dict[str, Any], fields: Sequence[StateField]) -> Ruling:
    """A check that cannot be evaluated holds the call if it lacks a fact, or if the call's arguments are to blame."""
    facts = facts | {"args": _as_compared(check.require, facts["args"])}
    ruling = rule(check.name, check.require, facts, broken=True)
    if _is_broken(ruling):  # Most tools take "50" for 50.
        ruling = rule(check.name, check.require, facts | {"args": _with_numbers(facts["args"])}, broken=True)
    if not _is_broken(ruling):
        return ruling
    named = [(name, key or index) for name, key, index in _NAMED.findall(check.require) if name in VARIABLES]
    if doubted := [name for name, _ in named if name not in facts]:
        return ruling.but(passed=False, reason=f"{doubted[0]} is in doubt")
    used = [key for name, key in named if name == "args"]
    if used and not check.tools and not any(not key or key in facts["args"] for key in used):
        return ruling  # A check on every tool is not about those that lack its argument.
    known = {"", *facts["fields"], *_TESTED.findall(check.require)}
    if unfilled := [key for name, key in named if name == "fields" and key not in known]:
        can_be_filled = {field.name for field in fields}.issuperset(unfilled)
        return ruling.but(passed=False, reason=f"{_UNKNOWN} {unfilled[0]}.") if can_be_filled else ruling
    return ruling.but(passed=not used)


def _is_broken(ruling: Ruling) -> bool:
    return ruling.reason.startswith(CHECK_ERROR)


def _as_compared(condition: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """In CEL, "13" and 13 are unequal without any error, so either would slip past a check that forbids the other."""
    for name, with_a_number in _equated(condition):
        value = arguments.get(name)
        if with_a_number:
            arguments = arguments | ({name: _with_numbers(value)} if isinstance(value, str) else {})
        elif type(value) is int:
            arguments = arguments | {name: str(value)}
    return arguments


@lru_cache(maxsize=1024)
def _equated(condition: str) -> tuple[tuple[str, bool], ...]:
    found = _EQUATED.findall(condition)
    return tuple((first or last, (after or before) not in "'\"") for first, after, before, last in found)


def _with_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_numbers, value))
    if not (isinstance(value, str) and _NUMERAL.fullmatch(value)):
        return value
    return int(value) if re.fullmatch(r"\s*[+-]?\d{1,18}\s*", value) else float(value)  # A float would round a long id.
