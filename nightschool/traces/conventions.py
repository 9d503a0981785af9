"""Decides which tools change something and which tool results are errors, since logs usually do not say."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator

from nightschool.contract import Tool
from nightschool.frozen import Frozen

_READ_VERBS = frozenset(
    "browse calculate can cat check count describe fetch find get glob grep inspect is list look lookup ls "
    "query read retrieve search show think view".split()
)
_WRITE_VERBS = frozenset(
    "add append apply approve archive assign book cancel clear close copy create delete destroy disable drop edit "
    "empty enable exec execute insert kill make mark merge modify move patch pay publish purge put refresh refund "
    "remove rename replace reset restore revoke run save send set share submit sync truncate update upload upsert "
    "void write".split()
)
_ALSO_NOUNS = frozenset({"check", "count", "list", "query", "view"})
_ERROR = (
    r"(?i)^\s*(error|exception|traceback|failed|failure)\b"
    r'|^\s*\{\s*"(errors?"\s*:(?!\s*(null|false|""|\[\]|\{\}))'
    r'|(ok|success)"\s*:\s*false|status"\s*:\s*"(error|failed)")'
)


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression ({error})") from None
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """Split a tool's name into lower-case words. For example, `getOrder_status` gives get, order and status."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name))


@lru_cache(maxsize=4096)
def _among(tool: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


@lru_cache(maxsize=4096)
def _reads(tool: str) -> bool:
    """Guess from its name whether a tool only reads. In doubt say no, since an unchecked write is the worse error."""
    words = name_words(tool.rstrip("_").rpartition("__")[2])  # Drop a prefix such as mcp__server__.
    words = words[1:] if words[:1] == ("mcp",) else words
    joined = [word for before, word in pairwise(words) if before in ("and", "or", "then")]
    if not _WRITE_VERBS.isdisjoint([*words[:1], *joined]) or words[:2] in (("check", "in"), ("check", "out")):
        return False
    if len(words) == 2 and words[0] in _ALSO_NOUNS and words[1] in _WRITE_VERBS:  # For example, list_delete.
        return False
    return not _READ_VERBS.isdisjoint(words[:2])


class Conventions(Frozen):
    """The `[tools]` table of the config."""

    writes: tuple[str, ...] | None = None
    """Names or globs of the tools that write. By default, all but those named with a reading verb."""
    terminal: tuple[str, ...] = ("done", "finish", "stop", "submit", "final_answer", "end_conversation")
    """Names or globs of the tools that end an episode."""
    error_pattern: Pattern = _ERROR
    """A tool result is an error if this regular expression is found in its first 500 characters."""

    def is_write(self, tool: str) -> bool:
        if self.writes is not None:
            return _among(tool, self.writes)
        return not self.is_terminal(tool) and not _reads(tool)

    def is_terminal(self, tool: str) -> bool:
        return _among(tool, self.terminal)

    def is_error(self, content: str) -> bool:
        return re.search(self.error_pattern, content[:500]) is not None

    def tool(self, schema: Tool | Mapping[str, Any]) -> Tool:
        """Build a `Tool` from its OpenAI or Anthropic schema."""
        if isinstance(schema, Tool):
            return schema
        function = schema.get("function") or schema
        name = str(function.get("name", ""))
        parameters = function.get("parameters") or function.get("input_schema") or {}
        return Tool(name, str(function.get("description") or ""), dict(parameters), self.is_write(name))
