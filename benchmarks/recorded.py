"""A meta model whose replies were recorded, one file a request."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nightschool.meta.consult import MetaModel
from nightschool.traces.chat import Message


class NoReply(Exception):
    """The request is unanswered, or its first reply was refused."""


@dataclass
class Recording:
    """Replies are read from `replies/`. A request that has none is written, exactly, to `requests/`."""

    folder: Path
    answered: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)

    def has(self, name: str) -> bool:
        return (self.folder / "replies" / f"{name}.txt").exists()

    def model(self, name: str) -> MetaModel:
        async def ask(messages: list[Message], schema: dict[str, Any]) -> str:
            if len(messages) > 2:
                self.refused.append(f"{name}: {messages[-1]['content']}")
            elif self.has(name):
                self.answered.append(name)
                return (self.folder / "replies" / f"{name}.txt").read_text("utf-8")
            else:
                request = self.folder / "requests" / f"{name}.txt"
                request.parent.mkdir(parents=True, exist_ok=True)
                request.write_text("\n\n".join(f"[{m['role']}]\n{m['content']}" for m in messages), "utf-8")
            raise NoReply

        return MetaModel("recorded model", ask, 16_000)
