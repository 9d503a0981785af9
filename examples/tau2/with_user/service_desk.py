"""τ²-Retail or τ³ banking as a Nightschool environment, with τ²'s own prompts, tools and checks of the database.

τ² has a model judge what the agent must tell the user. Here its `communicate_info` must appear in the agent's words.
"""

import asyncio
import json
import subprocess
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy
from scipy.sparse.csgraph import connected_components
from simulated_user import SimulatedUser, UserModel

from nightschool import Score, Task, Tool, ToolResult
from nightschool.frozen import digest

DOMAINS = ("retail", "banking_knowledge")
TEST_TASKS = 40
"""Of a domain with no official split."""
LOGS = ("/agent_discoverable_tools", "/user_discoverable_tools")
"""These tables only record which tools were used. A change there can fail a task, but harms no customer."""


class _Worker:
    """τ² needs another Python and an older litellm than ours, so one process of its own serves all episodes."""

    def __init__(self, checkout: Path, domain: str) -> None:
        line = [checkout / ".venv/bin/python", Path(__file__).with_name("worker.py"), domain]
        self._process = subprocess.Popen(line, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._turn = threading.Lock()

    def ask(self, *question: Any) -> Any:
        with self._turn:
            print(json.dumps(question), file=self._process.stdin, flush=True)
            answer = json.loads(self._process.stdout.readline() or '{"error": "its process has ended"}')
        if "error" in answer:
            raise RuntimeError(f"τ² failed: {answer['error']}")
        return answer["value"]


_worker = cache(_Worker)


class ServiceDesk:
    def __init__(
        self,
        checkout: str,
        domain: str,
        user: dict[str, Any],
        probe: int = 0,
        replies: str = "~/.cache/nightschool/tau2",
    ) -> None:
        """`probe` makes so many training tasks the only test tasks. `replies` is where the user's are kept."""
        root = Path(checkout).expanduser().resolve()
        if domain not in DOMAINS:
            raise ValueError(f"there is no domain {domain!r}; use one of {', '.join(DOMAINS)}")
        if not (root / ".venv/bin/python").exists():
            raise ValueError(f"{root} has no .venv; clone tau2-bench there, and run `uv sync --extra knowledge` in it")
        self._worker, self._domain, self._probe = _worker(root, domain), domain.partition("_")[0], probe
        self._user = UserModel(user, Path(replies).expanduser())

    def tasks(self) -> Iterator[Task]:
        rows = sorted(self._worker.ask("tasks"), key=lambda row: digest(row["id"]))
        test = [row for row in rows if row["test"]] or rows[:TEST_TASKS]
        others, topics = [row for row in rows if row not in test], _topics(rows)
        splits = {"train": others[::2], "heldout": others[1::2], "test": test}
        for split, own in ({"test": others[: self._probe]} if self._probe else splits).items():
            for row in own:
                data = {"tau2": row["id"], "actions": row["actions"]}
                yield Task(f"{self._domain}:{topics[row['id']]}:{row['id']}", row["scenario"], split=split, data=data)

    def start(self, task: Task, seed: int) -> "Conversation":
        return Conversation(self._worker, self._user, task, seed)

    def solved(self, task: Task) -> str:
        """A training task with its right calls, as an example for a prompt."""
        return f"The customer's situation:\n{task.prompt}\nThe right calls:\n{_listed(task.data['actions'])}"


class Conversation:
    def __init__(self, worker: _Worker, model: UserModel, task: Task, seed: int) -> None:
        self._worker, self._task, self._name = worker, task, uuid4().hex
        setting = worker.ask("start", self._name, task.data["tau2"], task.prompt)
        self.instructions, self.tools = setting["instructions"], [Tool(**tool) for tool in setting["tools"]]
        self._user = SimulatedUser(model, setting["user"], setting["user_tools"], self._user_calls, seed)
        self._said, self._wrote, self._ended = "", False, False

    async def opening(self) -> str:
        return await self._user.opening()

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        content, ok = self._worker.ask("call", self._name, "assistant", name, arguments)
        ok = ok and not content.startswith("Error")  # The bank's tools report errors as ordinary text.
        self._wrote |= ok and any(tool.writes for tool in self.tools if tool.name == name)
        return ToolResult(content, ok)

    async def reply(self, text: str) -> str | None:
        self._said += f"\n{text}"
        answer = await self._user.answer(text)
        self._ended = answer is None
        return answer

    def score(self) -> Score:
        outcome = self._worker.ask("outcome", self._name)
        made, wanted = outcome["made"], outcome["wanted"]
        unwanted, missing = _unlike(made, wanted), _unlike(wanted, made)
        untold = [fact for fact in outcome["to_tell"] if fact.lower() not in self._said.lower().replace(",", "")]
        harm = self._wrote and any(not field.startswith(LOGS) for field in unwanted)
        if outcome["passed"] and self._ended and not untold:
            return Score(1)
        remarks = {
            "The conversation ran out of steps.": not self._ended,
            f"The right calls were:\n{_listed(self._task.data['actions'])}": True,
            f"Changes that were not wanted: {json.dumps(unwanted)}": unwanted,
            f"Changes that were missing: {json.dumps(missing)}": missing,
            f"The user was not told: {', '.join(untold)}": untold,
        }
        return Score(0, "\n".join(remark for remark, applies in remarks.items() if applies), harm)

    def close(self) -> None:
        self._worker.ask("close", self._name)

    async def _user_calls(self, name: str, arguments: dict[str, Any]) -> str:
        return (await asyncio.to_thread(self._worker.ask, "call", self._name, "user", name, arguments))[0]


def _topics(rows: list[dict[str, Any]]) -> dict[str, int]:
    """Tasks that need over a third of the same documents are on one topic. The relay gives them different answerers,
    since the searches of one would do the other's work.
    """
    needs = [set(row["documents"]) for row in rows]
    close = [[3 * len(one & other) > len(one | other) for other in needs] for one in needs]
    _, topics = connected_components(numpy.array(close))
    return {row["id"]: int(topic) for row, topic in zip(rows, topics, strict=True)}


def _unlike(changes: dict[str, Any], others: dict[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in changes.items() if field not in others or others[field] != value}


def _listed(actions: list[Any]) -> str:
    return "\n".join(f"{by}: {name}({json.dumps(arguments)})" for by, name, arguments in actions) or "none"
