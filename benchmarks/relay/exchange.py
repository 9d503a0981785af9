"""The folder that the relay and its answerer share. It is also the record from which a run is repeated."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from nightschool.errors import BadInput
from nightschool.files import read_text, write_atomically
from nightschool.frozen import Frozen, digest, explain

ASKED = ("messages", "tools", "tool_choice", "response_format")
"""The parts of a request that its answerer needs. The rest, such as a seed, does not make it another request."""


class ToolCall(Frozen):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class Answer(Frozen):
    content: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Answer":
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            shape = '{"content": "…", "tool_calls": [{"name": "…", "arguments": {}}]}'
            raise BadInput(f"The reply cannot be read ({explain(error)}). Write it as {shape}.") from None


@dataclass(frozen=True)
class Exchange:
    """`requests/NAME.json` is answered by `replies/NAME.json`. The name is a hash of the request."""

    folder: Path

    def name_of(self, body: dict[str, Any]) -> str:
        return digest(_asked(body))

    def ask(self, body: dict[str, Any]) -> None:
        if not (path := self._path("requests", self.name_of(body))).exists():
            write_atomically(path, json.dumps(_asked(body), indent=1, ensure_ascii=False))

    def request(self, name: str) -> dict[str, Any]:
        if name not in self.names():
            raise BadInput(f"{self.folder} has no request {name!r}. Use the name that `next` printed.")
        return dict(json.loads(self._path("requests", name).read_bytes()))

    def names(self) -> list[str]:
        """Oldest first."""
        return [path.stem for path in sorted(self.folder.glob("requests/*.json"), key=lambda p: p.stat().st_mtime_ns)]

    def is_answered(self, name: str) -> bool:
        """A reply that cannot be read may still be being written, so it does not count."""
        try:
            return self._path("replies", name).exists() and self.answer(name) is not None
        except BadInput:
            return False

    def answer(self, name: str) -> Answer:
        return Answer.parse(read_text(self._path("replies", name)))

    def reply(self, name: str, answer: Answer) -> None:
        offered = [tool["function"]["name"] for tool in self.request(name).get("tools", ())]
        if unknown := [call.name for call in answer.tool_calls if call.name not in offered]:
            raise BadInput(f"The request offers no tool {unknown[0]!r}. It offers: {', '.join(offered) or 'none'}.")
        if not (answer.content or answer.tool_calls):
            raise BadInput("The reply is empty. Give its text on standard input.")
        if self.is_answered(name):
            raise BadInput(f"The request {name} is already answered. To change that, delete its file in replies/.")
        write_atomically(self._path("replies", name), answer.model_dump_json(indent=1, exclude_defaults=True))

    def _path(self, side: str, name: str) -> Path:
        return self.folder / side / f"{name}.json"


def _asked(body: dict[str, Any]) -> dict[str, Any]:
    return {key: body[key] for key in ASKED if body.get(key)}
