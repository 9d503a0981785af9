"""The multi-turn set of the Berkeley Function Calling Leaderboard as a Nightschool environment.

Its APIs, tasks and answers stay in your checkout. Calls are made by name, and no text is ever evaluated.
"""

import ast
import hashlib
import inspect
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import deepcopy
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from nightschool import Score, Task, Tool, ToolResult

TASKS = "BFCL_v4_multi_turn_base.json"
SPLITS = ("test", "heldout", "train", "test", "heldout", "train", "test", "heldout")
"""Dealt in turn to the tasks that use the same APIs, in the order of their hashes."""
JSON_TYPES = {"dict": "object", "float": "number"}


class Bfcl:
    def __init__(self, checkout: str, max_apis: int = 1) -> None:
        """Each API adds thousands of tokens of tools to a prompt. With `max_apis = 2` every task is included."""
        root = Path(checkout).expanduser().resolve() / "berkeley-function-call-leaderboard"
        self._data, self._max_apis = root / "bfcl_eval/data", max_apis
        if not (self._data / TASKS).is_file():
            raise ValueError(f"{self._data / TASKS} is missing, so checkout does not name a clone of gorilla")
        sys.path.insert(0, str(root))
        self._backend = import_module("bfcl_eval.constants.executable_backend_config")

    def tasks(self) -> Iterator[Task]:
        answers = {row["id"]: row["ground_truth"] for row in _rows(self._data / "possible_answer" / TASKS)}
        by_apis = defaultdict(list)
        for row in _rows(self._data / TASKS):
            if len(row["question"]) > 1 and len(row["involved_classes"]) <= self._max_apis:
                by_apis["-".join(sorted(row["involved_classes"]))].append(row)
        for apis, rows in by_apis.items():
            for place, row in enumerate(sorted(rows, key=lambda row: hashlib.sha256(row["id"].encode()).digest())):
                turns = [turn[0]["content"] for turn in row["question"]]
                yield Task(
                    # Tasks run in the order of their ids, so those with the same tools share the prompt cache.
                    id=f"{apis}-{row['id'].rpartition('_')[2]}",
                    prompt=turns[0],
                    split=SPLITS[place % len(SPLITS)],
                    data={
                        "template": apis,
                        "turns": turns,
                        "state": {name: row["initial_config"].get(name, {}) for name in row["involved_classes"]},
                        "answer": answers[row["id"]],
                    },
                )

    def start(self, task: Task, seed: int) -> "Conversation":
        files = [self._backend.MULTI_TURN_FUNC_DOC_FILE_MAPPING[name] for name in sorted(task.data["state"])]
        tools = [
            Tool(row["name"], row["description"], _schema(row["parameters"]), row["name"] not in self._reads)
            for file in files
            for row in _rows(self._data / "multi_turn_func_doc" / file)
        ]
        return Conversation(tools, task.data["turns"], self.solution(task), self._apis(task), self._apis(task))

    def solution(self, task: Task) -> list[list[Any]]:
        """The benchmark's own calls, as a name and arguments, for each message of the user."""
        apis = self._apis(task)
        return [[apis.parsed(call) for call in turn] for turn in task.data["answer"]]

    @cached_property
    def _reads(self) -> set[str]:
        """BFCL does not say which tools write. A read is one that its answers use without ever changing the state."""
        used, wrote = set[str](), set[str]()
        for task in self.tasks():
            apis = self._apis(task)
            for name, arguments in (call for turn in self.solution(task) for call in turn):
                before = deepcopy(apis.state())
                apis.call(name, arguments)
                (used if apis.state() == before else wrote).add(name)
        return used - wrote

    def _apis(self, task: Task) -> "_Apis":
        instances = []
        for name, state in task.data["state"].items():
            instances.append(getattr(import_module(self._backend.CLASS_FILE_PATH_MAPPING[name]), name)())
            if name not in self._backend.STATELESS_CLASSES:
                instances[-1]._load_scenario(deepcopy(state), long_context=False)
        return _Apis(instances)


class Conversation:
    """One episode. The user's messages are fixed, and the next one comes whenever the agent answers in words."""

    instructions = (
        "You are an assistant. Carry out the user's requests with the tools. "
        "Put each call inside <tool_call></tool_call> tags."
    )
    """The tags are SmolLM3's. Without this reminder it writes most of its calls as plain text, so they never run."""

    def __init__(
        self, tools: list[Tool], turns: list[str], answer: list[list[Any]], apis: "_Apis", expected: "_Apis"
    ) -> None:
        self.tools, self._turns, self._answer = tools, turns, answer
        self._apis, self._expected = apis, expected
        self._results, self._called = Counter[str](), False
        self._passed: list[bool] = []

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        result = self._apis.call(name, arguments)
        self._results[result.content] += 1
        self._called = True
        return result

    def reply(self, text: str) -> str | None:
        """BFCL's rule for a turn: the state is the answer's, and the agent has by now seen each of its results."""
        calls = self._answer[len(self._passed)]
        wanted = Counter(self._expected.call(name, arguments).content for name, arguments in calls)
        right = self._called and self._apis.state() == self._expected.state() and wanted <= self._results
        self._passed.append(right or not calls)
        self._called = False
        return self._turns[len(self._passed)] if len(self._passed) < len(self._turns) else None

    def score(self) -> Score:
        """The share of turns that pass. The leaderboard counts only the tasks that score 1."""
        passed = self._passed + [False] * (len(self._turns) - len(self._passed))
        faults = (
            f"Message {number} needed: {'; '.join(name + json.dumps(given) for name, given in calls) or 'no call'}."
            for number, (right, calls) in enumerate(zip(passed, self._answer, strict=True), 1)
            if not right
        )
        return Score(sum(passed) / len(passed), " ".join(faults))


class _Apis:
    def __init__(self, instances: list[Any]) -> None:
        self._instances = instances
        self._methods = {
            name: method
            for instance in instances
            for name, method in inspect.getmembers(instance, inspect.ismethod)
            if not name.startswith("_")
        }

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        try:
            value = self._methods[name](**deepcopy(arguments))
        except Exception as error:  # The agent's arguments are at fault.
            return ToolResult(f"Error: {error}", ok=False)
        if not isinstance(value, dict):
            return ToolResult(str(value))
        return ToolResult(json.dumps(value, default=str), ok="error" not in value)

    def state(self) -> list[dict[str, Any]]:
        return [{k: v for k, v in vars(instance).items() if not k.startswith("_")} for instance in self._instances]

    def parsed(self, text: str) -> list[Any]:
        """`name("value", key=1)` as a name and named arguments."""
        call: Any = ast.parse(text, mode="eval").body
        names = inspect.signature(self._methods[call.func.id]).parameters
        nodes = dict(zip(names, call.args, strict=False)) | {keyword.arg: keyword.value for keyword in call.keywords}
        return [call.func.id, {name: ast.literal_eval(node) for name, node in nodes.items()}]


def _rows(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def _schema(node: Any) -> Any:
    """BFCL writes Python's names for two of JSON Schema's types."""
    if not isinstance(node, dict):
        return node
    return {k: JSON_TYPES.get(v, v) if k == "type" and isinstance(v, str) else _schema(v) for k, v in node.items()}
