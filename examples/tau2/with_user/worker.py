"""Runs under τ²'s own Python, and keeps its tools and databases. Each line of input calls one method of `Worker`."""

import json
import os
import sys
from typing import Any

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
ANSWERS, sys.stdout = sys.stdout, sys.stderr  # Whatever τ² prints must not be taken for an answer.

from loguru import logger  # noqa: E402

logger.remove()

from tau2.agent.llm_agent import AGENT_INSTRUCTION, SYSTEM_PROMPT  # noqa: E402
from tau2.data_model.message import ToolCall  # noqa: E402
from tau2.data_model.tasks import Task  # noqa: E402
from tau2.registry import registry  # noqa: E402
from tau2.runner.build import _derive_read_log_allowlist  # noqa: E402
from tau2.user.user_simulator import UserSimulator  # noqa: E402


class Worker:
    def __init__(self, domain: str) -> None:
        self._domain, self._worlds = domain, {}
        self._tasks = {task.id: task for task in registry.get_tasks_loader(domain)()}

    def tasks(self) -> list[dict[str, Any]]:
        official = registry.get_task_splits_loader(self._domain)
        sealed = official()["test"] if official else None
        return [
            {"id": name, "scenario": str(task.user_scenario), "test": sealed and name in sealed}
            | {"documents": task.required_documents or []}
            | {"actions": [[a.requestor, a.name, a.arguments] for a in task.evaluation_criteria.actions or ()]}
            for name, task in self._tasks.items()
        ]

    def start(self, world: str, task: str, scenario: str) -> dict[str, Any]:
        own = self._tasks[task]
        environment = self._environment(own)
        self._worlds[world] = own, environment, []
        user_tools = environment.get_user_tools(include=own.user_tools) if environment.user_tools else []
        return {
            "instructions": SYSTEM_PROMPT.format(agent_instruction=AGENT_INSTRUCTION, domain_policy=environment.policy),
            "tools": [
                tool.openai_schema["function"] | {"writes": environment.tools.tool_mutates_state(tool.name)}
                for tool in environment.get_tools()
            ],
            "user": UserSimulator(llm="", instructions=scenario, tools=user_tools or None).system_prompt,
            "user_tools": [tool.openai_schema for tool in user_tools],
        }

    def call(self, world: str, by: str, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        _, environment, calls = self._worlds[world]
        calls.append(ToolCall(id="call", name=name, arguments=arguments, requestor=by))
        result = environment.get_response(calls[-1])
        return result.content, not result.error

    def outcome(self, world: str) -> dict[str, Any]:
        """Whether the task's criteria on databases and calls hold, and the changes that were made and wanted."""
        task, environment, calls = self._worlds[world]
        criteria, right = task.evaluation_criteria, self._environment(task)
        before, actions = _tables(right), criteria.actions or ()
        for action in actions:
            right.get_response(ToolCall(id="call", **action.model_dump(include={"name", "arguments", "requestor"})))
        made, wanted = _changes(before, _tables(environment)), _changes(before, _tables(right))
        holds = {
            "DB": (environment.get_db_hash(), environment.get_user_db_hash())
            == (right.get_db_hash(), right.get_user_db_hash()),
            "ACTION": all(any(map(action.compare_with_tool_call, calls)) for action in actions),
        }
        passed = all(holds.get(basis.value, True) for basis in criteria.reward_basis)
        return {"passed": passed, "made": made, "wanted": wanted, "to_tell": criteria.communicate_info or []}

    def close(self, world: str) -> None:
        self._worlds.pop(world, None)

    def _environment(self, task: Task) -> Any:
        options = {}
        if self._domain == "banking_knowledge":  # The other kinds of search need an embedding model.
            options = {"retrieval_variant": "bm25_grep", "read_log_allowlist": _derive_read_log_allowlist(task)}
        environment = registry.get_env_constructor(self._domain)(**options)
        if state := task.model_copy(deep=True).initial_state:
            environment.set_state(state.initialization_data, state.initialization_actions, [])
        return environment


def _tables(environment: Any) -> dict[str, Any]:
    return environment.tools.db.model_dump(mode="json")


def _changes(before: Any, after: Any, path: str = "") -> dict[str, Any]:
    """The new values, by the path of each field."""
    if before == after:
        return {}
    if not (isinstance(after, dict) and isinstance(before, dict | None)):
        return {path: after}
    before = before or {}
    inner = (_changes(before.get(key), after.get(key), f"{path}/{key}") for key in before | after)
    return {field: value for changes in inner for field, value in changes.items()}


if __name__ == "__main__":
    worker = Worker(sys.argv[1])
    for line in sys.stdin:
        method, *given = json.loads(line)
        try:
            answer = {"value": getattr(worker, method)(*given)}
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=ANSWERS, flush=True)
