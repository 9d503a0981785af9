"""Takes secrets out of text, and out of traces before they are stored."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from nightschool.errors import BadInput
from nightschool.traces import secrets
from nightschool.traces.patterns import compiled
from nightschool.traces.records import embedded
from nightschool.traces.secrets import MASK

__all__ = ["MASK", "Redactor"]

TOO_SLOW = "[REDACTED whole, because a `redact` pattern ran out of time. Simplify it in [traces].]"

_SECRET_VARIABLE = re.compile(r"(?i)_(KEY|TOKEN|SECRET)$|PASSWORD")
_IDENTIFIERS = frozenset(
    {"id", "episode", "source", "task", "run", "split", "model", "version", "ending", "started"}
    | {"name", "action", "event", "kind", "status", "proposed", "skill", "check"}
)
_PAYLOADS = frozenset({"arguments", "fields", "parameters"})


class Redactor:
    """Masks well-known secrets, those in this process's environment, and the user's own patterns."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [_checked(pattern) for pattern in patterns]
        values = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}
        # Longest first, so that a secret which contains another leaves no remainder.
        self._values = sorted(
            {form for value in values if len(value) >= 8 for form in _escapes(value)}, key=len, reverse=True
        )

    def holds_known_secret(self, text: str) -> bool:
        """Say whether the text contains a secret from this process's environment. Patterns are not consulted."""
        return any(value in text for value in self._values)

    def text(self, text: str) -> str:
        return self._text(text, self._suspect(text))

    def json(self, document: str) -> str:
        """Redacts each value on its own, so that no pattern can break the syntax or a trace's ids."""
        suspect = self._suspect(document)
        if not suspect and not self._patterns:
            return document
        value = json.loads(document)
        redacted = self._value(value, suspect, payload=False)
        if redacted == value:
            return document
        return json.dumps(redacted, ensure_ascii=False, separators=(",", ":"))

    def _suspect(self, text: str) -> bool:
        return self.holds_known_secret(text) or secrets.may_hold_secret(text)

    def _text(self, text: str, suspect: bool) -> str:
        if suspect:
            for value in self._values:
                text = text.replace(value, MASK)
            text = secrets.masked(text)
        try:
            for pattern in self._patterns if text else ():
                text = compiled(pattern).replaced(text, MASK)
        except TimeoutError:
            return TOO_SLOW
        return text

    def _inside(self, text: str) -> str:
        """A tool's result is often JSON in a string, whose structure can name a secret too."""
        value = embedded(text)
        if not isinstance(value, dict | list) or (redacted := self._value(value, True, payload=True)) == value:
            return text
        as_text = self._text(text, True)  # That keeps the text's own layout, so it is preferred where it does as much.
        return as_text if embedded(as_text) == redacted else json.dumps(redacted, ensure_ascii=False)

    def _value(self, value: Any, suspect: bool, payload: bool) -> Any:
        """Redact a JSON value. In a `payload`, such as a call's arguments, the keys are the user's data too."""
        if isinstance(value, str):
            suspect = suspect and len(value) >= 5 and self._suspect(value)
            return self._text(self._inside(value) if suspect else value, suspect)
        if isinstance(value, list):
            return [
                MASK
                if suspect and _is_scalar(item) and secrets.is_secret_flag(before)
                else self._value(item, suspect, payload)
                for before, item in zip([None, *value], value, strict=False)
            ]
        if not isinstance(value, dict):
            is_number = payload and type(value) in (int, float)
            return MASK if is_number and self._text(str(value), suspect) != str(value) else value
        redacted = {}
        for key, item in value.items():
            if not payload and key in _IDENTIFIERS:
                redacted[key] = item
            elif suspect and _is_scalar(item) and _names_secret(key, item, value):
                redacted[key] = MASK
            elif suspect and isinstance(item, dict) and key.lower() == "cookies":
                redacted[key] = dict.fromkeys(item, MASK)
            elif suspect and isinstance(item, list) and all(map(_is_scalar, item)) and secrets.is_secret_name(key):
                redacted[key] = [MASK] * len(item)
            else:
                name = self._value(key, suspect, payload) if payload else key
                redacted[name] = self._value(item, suspect, payload or key in _PAYLOADS)
        return redacted


def _is_scalar(value: Any) -> bool:
    return type(value) in (str, int) and value != ""


def _names_secret(key: str, item: Any, members: dict[str, Any]) -> bool:
    """Headers and variables are often listed as objects with a `name` and a `value`."""
    name = str(members.get("name") or members.get("key")) if key == "value" else key
    return secrets.is_secret_name(name) and not (name.lower().endswith("pwd") and str(item).startswith("/"))


def _checked(pattern: str) -> str:
    try:
        compiled(pattern)
    except re.error as error:
        raise BadInput(
            f"The pattern {pattern!r} is not a regular expression ({error}). Correct `redact` in [traces]."
        ) from None
    return pattern


def _escapes(value: str) -> set[str]:
    """Return the value's spellings: plain, escaped for JSON, and escaped twice, as in a JSON tool result."""
    forms = {value}
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=plain)[1:-1] for form in forms for plain in (True, False)}
    return forms
