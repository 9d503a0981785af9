"""The relay's folder of requests and replies. It is the record from which a run is resumed or repeated."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import Field

from nightschool.files import write_atomically
from nightschool.frozen import Frozen, digest

ASKED = ("messages", "tools", "tool_choice", "response_format")
"""The parts of a request that its answerer needs. The rest, such as a seed, does not make it another request."""


class Labels(Frozen):
    """Whose request it is. Each comes from the header `x-relay-NAME`."""

    arm: str = "-"
    role: str = "any"
    split: str = ""
    version: str = ""
    task: str = ""
    episode: str = Field(default="", pattern=r"^[^{]*$")
    """A placeholder that was left unfilled would pass all episodes off as one."""
    episodes: int = Field(default=200, ge=1)
    """The most that one answerer serves."""
    patience: float = Field(default=10, ge=0, le=3600)
    """The seconds for which an episode may still go on after a reply that called no tool."""
    calls: float = Field(default=3600, ge=0, le=86_400)
    """The same, after a reply that called one."""
    follows: Literal["nothing", "episode", "training"] = "nothing"
    """The answerer also stays while other answerers are busy with this: its own episodes, or its arm's learning."""

    @classmethod
    def of(cls, headers: Mapping[str, str], body: dict[str, Any]) -> "Labels":
        """Outside an episode, a conversation is known by how it opens, and the kind of job by its system prompt."""
        given = {name: unquote(value) for name in cls.model_fields if (value := headers.get(f"x-relay-{name}"))}
        system = [message for message in body["messages"][:1] if message.get("role") == "system"]
        known = {"episode": digest(body["messages"][: len(system) + 1]), "version": digest(system)}
        return cls.model_validate(given if "episode" in given else known | given)

    @property
    def compartment(self) -> tuple[str, ...]:
        """An answerer stays in one. Two versions of a memory are two arms of the gate."""
        return self.arm, self.role, self.split, self.version

    @property
    def family(self) -> str:
        """Tasks that could teach an answerer about each other have ids that are equal up to their last colon."""
        return self.task.rsplit(":", 1)[0] or self.episode


class ToolCall(Frozen):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class Answer(Frozen):
    content: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True)
class Request:
    labels: Labels
    body: dict[str, Any]

    @classmethod
    def of(cls, headers: Mapping[str, str], body: dict[str, Any]) -> "Request":
        return cls(Labels.of(headers, body), {key: body[key] for key in ASKED if body.get(key)})

    @cached_property
    def name(self) -> str:
        """It depends on the episode, so that a second trial of a task is not given the replies of the first."""
        return digest([self.labels.compartment, self.labels.episode, self.body], 16)

    @property
    def tag(self) -> str:
        """What an answerer calls it."""
        return self.name[:6]

    def message(self, answer: Answer) -> dict[str, Any]:
        """The ids follow from the request, so that a repeated run sends the same later requests."""
        calls = [
            {
                "id": f"call_{self.tag}_{place}",
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            }
            for place, call in enumerate(answer.tool_calls)
        ]
        return {"role": "assistant", "content": answer.content} | ({"tool_calls": calls} if calls else {})


@dataclass(frozen=True)
class Exchange:
    """`requests/NAME.json` is answered by `replies/NAME.json`."""

    folder: Path

    def answer(self, request: Request) -> Answer | None:
        path = self._path("replies", request)
        return Answer.model_validate_json(path.read_bytes()) if path.exists() else None

    def record(self, request: Request, seat: int, answer: Answer) -> None:
        asked = {"seat": seat, "labels": request.labels.model_dump(), **request.body}
        write_atomically(self._path("requests", request), json.dumps(asked))
        write_atomically(self._path("replies", request), answer.model_dump_json(indent=1, exclude_defaults=True))

    def _path(self, side: str, request: Request) -> Path:
        return self.folder / side / f"{request.name}.json"
