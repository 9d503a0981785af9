"""Takes secrets out of text, and out of traces before they are stored."""

import json
import os
import re
from collections.abc import Sequence
from typing import Any

import re2

from nightschool.errors import BadInput

MASK = "[REDACTED]"

_KEYS = (
    r"sk-[\w-]{20,}",  # OpenAI, Anthropic and their look-alikes
    r"sk_(?:live|test)_\w{16,}",  # Stripe
    r"A(?:[KS]IA[A-Z0-9]{16}|Iza[\w-]{30,})",  # AWS, Google
    r"g(?:h[pousr]_\w{30,}|ithub_pat_\w{30,}|lpat-[\w-]{20,}|sk_\w{40,})",  # GitHub, GitLab, Groq
    r"hf_[A-Za-z0-9]{30,}",  # Hugging Face
    r"x(?:ox[a-z]-[\w-]{10,}|ai-[A-Za-z0-9]{40,})",  # Slack, xAI
    r"eyJ[\w-]{8,}(?:\.[\w-]*){0,4}",  # JWT
)
_NAMES = ("password", "passwd", "passphrase", "secret", "token", "authorization", "cookie")
_NAME = (
    rf"(?:{'|'.join(_NAMES)}|(?:api|access|secret|private)[_-]?key)"
    r"(?<!page_token)(?<!pagetoken)(?<!next_token)(?<!nexttoken)"
)
_SECRET_NAME = re.compile(rf"(?i){_NAME}$")
_SECRET_VARIABLE = re.compile(r"(?i)_(KEY|TOKEN|SECRET)$|PASSWORD")

# In each rule, group 1 is the text that is kept in front of the mask.
_RULES = tuple(
    re.compile(pattern)
    for pattern in (
        r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----(?s:.*?)(?:-----END [A-Z ]{0,50}-----|\Z)",
        rf"(?a)((?<![A-Za-z0-9])|(?<=\\[nrt]))(?:{'|'.join(_KEYS)})",
        r"(?i)(\bbearer +)(?=[\w.~+/-]{0,99}\d|[\w.~+/-]{20})[\w.~+/-]{8,}=*",
        r"(?i)(authorization: *(?:basic|token) +)[\w.~+/-]+=*",
        r"(?i)((?:api[_-]?key|-token): *)[\w.~+/-]{16,}=*",
        r"(://[^\s/:@\"]{0,200}:)[^\s/\"]{1,200}(?=@)",
        rf'(?i)({_NAME}["\']?\s{{0,9}}[:=]\s{{0,9}}")(?:[^"\\\n]|\\.)+',
        rf"(?i)({_NAME}[\"']?\s{{0,9}}[:=]\s{{0,9}}')(?:[^'\\\n]|\\.)+",
        rf'(?i)({_NAME}\\+"\s{{0,9}}:\s{{0,9}}\\+")[^"\\\n]+',
        rf"(?i)({_NAME}=)[^\s\"'\\&;,)=]+",
    )
)

# This is a quick test of whether any rule could match, and it also works on text that JSON has escaped. RE2 looks for
# all of these signs in one pass, six times as fast as `re`.
_ASSIGNED = r"""\\*["']?(?:[\pZ\p{Cc}]|\\[nrt])*[:=]"""
_SIGNS = re2.compile(
    "|".join(
        (
            *_KEYS,
            "PRIVATE KEY",
            r"://[^\s/:@]*:[^\s/]+@",
            rf"(?i:(?:{'|'.join(_NAMES)}|key){_ASSIGNED}|bearer )",
        )
    ).encode()
)

_IDENTIFIERS = frozenset(
    {"id", "episode", "source", "task", "run", "split", "model", "version", "ending", "started"}
    | {"name", "action", "event", "kind", "status", "proposed", "skill", "check"}
)
_PAYLOADS = frozenset({"arguments", "fields", "parameters"})


class Redactor:
    """Masks well-known secrets, those in this process's environment, and the user's own patterns."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [_compile(pattern) for pattern in patterns]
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
        return self.holds_known_secret(text) or _SIGNS.search(text.encode(errors="replace")) is not None

    def _text(self, text: str, suspect: bool) -> str:
        if suspect:
            for value in self._values:
                text = text.replace(value, MASK)
            for rule in _RULES:
                text = rule.sub(rf"\1{MASK}", text)
        for pattern in self._patterns:
            text = pattern.sub(lambda match: MASK if match[0] else "", text)
        return text

    def _value(self, value: Any, suspect: bool, payload: bool) -> Any:
        """Redact a JSON value. In a `payload`, such as a call's arguments, the keys are the user's data too."""
        if isinstance(value, str):
            return self._text(value, suspect and len(value) >= 8 and self._suspect(value))
        if isinstance(value, list):
            return [self._value(item, suspect, payload) for item in value]
        if not isinstance(value, dict):
            is_number = payload and type(value) in (int, float)
            return MASK if is_number and self._text(str(value), suspect) != str(value) else value
        redacted = {}
        for key, item in value.items():
            if not payload and key in _IDENTIFIERS:
                redacted[key] = item
            elif suspect and type(item) in (str, int) and item != "" and _SECRET_NAME.search(key):
                redacted[key] = MASK
            else:
                name = self._value(key, suspect, payload) if payload else key
                redacted[name] = self._value(item, suspect, payload or key in _PAYLOADS)
        return redacted


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise BadInput(
            f"The pattern {pattern!r} is not a regular expression ({error}). Correct `redact` in [traces]."
        ) from None


def _escapes(value: str) -> set[str]:
    """Return the value's spellings: plain, escaped for JSON, and escaped twice, as in a JSON tool result."""
    forms = {value}
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=plain)[1:-1] for form in forms for plain in (True, False)}
    return forms
