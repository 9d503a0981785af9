"""Runs one τ²-bench task with τ²'s own runner, and prints its reward. Use the Python of τ²'s environment.

Usage: run_task.py DOMAIN [USER_MODEL]. With no model to simulate the user, the task runs in solo mode.
"""

import json
import os
import sys

# Only the agent goes through the proxy. τ²'s simulated user and its judge must reach their own provider.
os.environ.pop("OPENAI_BASE_URL", None)
os.environ.pop("ANTHROPIC_BASE_URL", None)
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")

from tau2.data_model.simulation import TextRunConfig
from tau2.data_model.tasks import Task
from tau2.registry import registry
from tau2.runner import run_single_task
from tau2.user.user_simulator import DummyUser


class NoUser(DummyUser):
    """In τ² 1.0.1 the runner passes arguments that its own `dummy_user` does not take."""

    def __init__(self, **_: object) -> None:
        super().__init__()


def main(domain: str, user_model: str | None = None) -> None:
    given = json.load(sys.stdin)
    registry.register_user(NoUser, "no_user")
    solo = {"agent": "llm_agent_solo", "user": "no_user"}
    config = TextRunConfig(
        domain=domain,
        llm_agent="openai/nightschool",
        llm_args_agent={"api_base": os.environ["NIGHTSCHOOL_URL"], "api_key": "none"},
        **({"llm_user": user_model} if user_model else solo),
    )
    try:
        run = run_single_task(config, Task.model_validate(given["data"]["tau2"]), seed=given["seed"])
    except ValueError as error:
        if "only supports tool calls" not in str(error):
            raise
        # The agent's own failure. As a crash, it would be left out of every score.
        print(json.dumps({"score": 0, "feedback": "The agent wrote text where only tool calls are allowed."}))
    else:
        print(json.dumps({"score": run.reward_info.reward, "feedback": f"Ended by {run.termination_reason.value}."}))


if __name__ == "__main__":
    main(*sys.argv[1:])
