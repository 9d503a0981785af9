"""Prints, for each failure in a τ-bench results file, the question that a judge answers about its diagnosis.

The judge is a separate model. Unlike the investigator, it is given the gold actions.
"""

import argparse
import json
from pathlib import Path
from typing import Any

QUESTION = """Each case below is a failed episode of a customer-service agent, with a diagnosis by a model that saw only
the conversation. First work out the true cause, by comparing the agent's writes and answers with the gold ones. Then
say whether the diagnosis names it. It does if it points at the same call, omission or answer as what went wrong. It
does not if it is vague, undetermined or about something else. Give a line for each case: the task, RIGHT or WRONG, the
true cause, and whether that cause can be seen from the conversation alone (VISIBLE or HIDDEN)."""


def case(episode: dict[str, Any], findings: dict[str, Any]) -> str:
    task, name = episode["info"]["task"], str(episode["task_id"])
    named = [
        f"{cluster['summary']} At step {cited['step']}: {cited['mistake']}"
        for cluster in findings["clusters"]
        for cited in cluster["citations"]
        if cited["task"] == name and "mistake" in cited
    ]
    said = [
        f"{message['role']}: {message.get('content') or json.dumps([c['function'] for c in message['tool_calls']])}"
        for message in episode["traj"][1:]
        if message.get("content") or message.get("tool_calls")
    ]
    gold = f"Gold actions: {json.dumps(task['actions'])}\nGold answers: {task['outputs']}"
    return "\n".join(
        [f"## Task {name}", f"The user's brief: {task['instruction']}", gold, *said, f"DIAGNOSIS: {named}"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.causes", description=__doc__)
    parser.add_argument("results", type=Path, help="the τ-bench file that was ingested")
    parser.add_argument("findings", type=Path, help="the output of `nightschool diagnose --json`")
    given = parser.parse_args()
    episodes, findings = (json.loads(path.read_bytes()) for path in (given.results, given.findings))
    failures = [episode for episode in episodes if episode["reward"] < 1 and "task" in episode["info"]]
    print(QUESTION, *(case(episode, findings) for episode in failures), sep="\n\n")


if __name__ == "__main__":
    main()
