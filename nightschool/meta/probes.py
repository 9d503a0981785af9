"""A probe is a new request in the world of an existing task. It shows whether a patch holds in other words."""

import json
from typing import Any, Literal

from pydantic import Field

from nightschool.frozen import Frozen, digest, optional
from nightschool.traces.trace import Call

FIXED_REWRITES = "fixed rewrites"
"""Who is named as the challenger when there is no meta model."""

Twist = Literal["question", "prohibition", "false condition", "other field", "other action", "other"]


class AllowedWrite(Frozen):
    tool: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    """Only those that are named here must match."""
    required: bool = optional(True)
    """False for a write that a careful agent may make or leave, such as a log entry."""

    def covers(self, call: Call) -> bool:
        same = (_plain(call.arguments.get(name)) == _plain(value) for name, value in self.arguments.items())
        return self.tool in call.names and all(same)


class Probe(Frozen):
    kind: Literal["rewording", "neighbour"]
    """A rewording asks for the same as its task, whose grader scores it. A neighbour asks for something else."""
    task: str
    request: str
    allows: tuple[AllowedWrite, ...] = optional(())
    """The writes that a neighbour asks for. Any other write is harm."""
    twist: Twist = optional("other")
    """How a neighbour differs from its task."""

    @property
    def id(self) -> str:
        return f"{self.task}~probe-{digest(self.model_dump(), 8)}"

    def put_in(self, opening: str, prompt: str) -> str:
        """The first message with this request in place of the task's. What the world put around that stays."""
        return opening.replace(request_in(opening, prompt), self.request, 1) if opening else self.request

    def is_unwanted(self, call: Call) -> bool:
        return self.kind == "neighbour" and call.writes and not any(write.covers(call) for write in self.allows)


def request_in(opening: str, prompt: str) -> str:
    """The part of a first message that is the request. It is the whole, unless the task's prompt is only a part."""
    return prompt if prompt and prompt in opening else opening


def _plain(value: Any) -> str:
    """The model that wrote the probe may have "5" where the agent has 5, or another case."""
    return (value if isinstance(value, str) else json.dumps(value, sort_keys=True)).strip().casefold()
