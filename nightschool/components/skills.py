"""Skills: reusable procedures, stored in the Agent Skills format."""

import json
import re
from typing import Annotated, Any

from pydantic import Field, field_validator
from pydantic.json_schema import SkipJsonSchema

from nightschool.components.entry import Entry
from nightschool.components.yaml_text import cut_values, from_yaml, to_yaml

_NAMED = ("name", "description")
_LISTS = ("tools", "errors", "sources")
_Phrase = Annotated[str, Field(min_length=1, max_length=200)]


class Skill(Entry):
    description: str = Field(min_length=1, max_length=1024)
    """When the skill applies."""
    body: str
    """What the agent reads. `{name}` is replaced by that argument of the call which brought it up."""
    tools: tuple[_Phrase, ...] = ()
    """The first drafted write to one of these tools is held until the agent has read the skill."""
    errors: tuple[_Phrase, ...] = ()
    """Delivered after a tool error that contains one of these phrases. `#` stands for any value."""
    sources: SkipJsonSchema[tuple[str, ...]] = ()
    """The traces that it was learned from."""
    extra: SkipJsonSchema[dict[str, Any]] = Field(default_factory=dict)
    """The rest of a person's front matter, such as a licence."""

    @field_validator("description")
    @classmethod
    def _no_rule(cls, description: str) -> str:
        # Other agents' loaders cut the front matter at the first `---`, wherever it stands.
        if "---" in description or not description.strip():
            raise ValueError("must not be blank or contain ---")
        return description

    @field_validator("body")
    @classmethod
    def _trimmed(cls, body: str) -> str:
        return re.sub(r"\r\n?", "\n", body).strip()

    @field_validator("extra")
    @classmethod
    def _only_the_rest(cls, extra: dict[str, Any]) -> dict[str, Any]:
        metadata = extra.get("metadata", {})
        if extra.keys() & _NAMED or not isinstance(metadata, dict) or metadata.keys() & _LISTS:
            raise ValueError("must not restate the skill's name, description, tools, errors or sources")
        return extra

    def markdown(self) -> str:
        own = {key: _joined(getattr(self, key)) for key in _LISTS if getattr(self, key)}
        front = {"name": self.name, "description": self.description, **self.extra}
        if own:
            front["metadata"] = self.extra.get("metadata", {}) | own
        return f"---\n{to_yaml(front)}---\n\n{self.body}\n"

    @classmethod
    def from_markdown(cls, text: str) -> "Skill":
        match = re.fullmatch(r"(\s*---[ \t]*\n.*?)\n---[ \t]*(?:\n(.*))?", text, re.DOTALL)
        if match is None:
            raise ValueError("it must start with front matter (name, description) between two --- lines")
        typed, front = from_yaml(match[1].lstrip(" \t")), from_yaml(match[1].lstrip(" \t"), as_text=True)
        _refuse_cut_phrases(match[1].lstrip(" \t"))
        metadata = front.get("metadata") or {}
        if not isinstance(metadata, dict):
            raise ValueError("metadata must map names to text")
        lists = {key: _split(metadata.pop(key)) for key in _LISTS if key in metadata}
        named = {key: front[key] for key in _NAMED if key in front}
        others = {str(key): value for key, value in typed.items() if key not in (*_NAMED, "metadata")}
        extra = json.loads(json.dumps(others, default=str, skipkeys=True)) | (
            {"metadata": metadata} if metadata else {}
        )
        return cls.model_validate({**named, **lists, "body": match[2] or "", "extra": extra})


def _refuse_cut_phrases(front: str) -> None:
    """In an error phrase, `#` stands for any value. Elsewhere, `order #12` is text and `# a note` is a comment."""
    for keys, line, lost in cut_values(front):
        is_text = keys[:1] in (("metadata",), ("description",)) and lost[1:2].strip(" #")
        if keys == ("metadata", "errors") or is_text:
            raise ValueError(f"line {line} has a #, where YAML would cut the value. Put quotes around the value")


def _joined(items: tuple[str, ...]) -> str:
    """Metadata values are strings, so a list is comma-separated, or JSON where that would be ambiguous."""
    text = ", ".join(items)
    if _split(text) == list(items) and "---" not in text:
        return text
    return json.dumps(items).replace("---", r"-\u002d-")


def _split(value: Any) -> list[str]:
    if isinstance(value, str) and value.lstrip().startswith('["'):
        try:
            value = json.loads(value)
        except ValueError:
            value = [value]
    if isinstance(value, list):
        return [str(item) for item in value]
    return [item.strip() for item in str(value or "").split(",") if item.strip()]
