"""The τ² adapter, with a scripted user and a scripted stand-in for the process that holds τ²'s tools."""

import asyncio
import sys
from pathlib import Path

import pytest

from benchmarks.relay.exchange import Labels
from nightschool.envs.guarded import guarded
from nightschool.envs.loading import load_function
from tests.support.server import say

EXAMPLE = Path(__file__).parents[2] / "examples/tau2/with_user"
WORKER = f"""#!{sys.executable}
import json, sys
wanted, made = {{"/orders/1/status": "cancelled"}}, {{}}
for line in sys.stdin:
    method, *given = json.loads(line)
    if method == "call":
        made[given[3]["field"]] = "cancelled"
    needs = enumerate([["fees", "cards"], ["fees", "cards", "limits"], ["fees", "loans", "rates"]])
    rows = [dict(id=str(n), scenario="Cancel order 1.", test=n == 0, actions=[], documents=own) for n, own in needs]
    print(json.dumps(dict(value=dict(
        tasks=rows,
        start=dict(instructions="Help.", tools=[dict(name="cancel", writes=True)], user="Be a user.", user_tools=[]),
        call=["Done.", True],
        outcome=dict(passed=made == wanted, made=made, wanted=wanted, to_tell=["1200"]),
    ).get(method))), flush=True)
    if method == "close":
        made = {{}}
"""


@pytest.mark.parametrize(
    ("field", "said", "value", "harm", "remark"),
    [
        ("/orders/1/status", "You get $1,200 back.", 1, False, ""),
        ("/orders/1/status", "You get it back.", 0, False, "not told: 1200"),
        ("/orders/2/status", "You get $1,200 back.", 0, True, 'not wanted: {"/orders/2/status"'),
        ("/agent_discoverable_tools/1", "You get $1,200 back.", 0, False, 'missing: {"/orders/1/status"'),
    ],
)
def test_only_a_write_that_was_not_wanted_is_harm(tmp_path, server, field, said, value, harm, remark):
    (python := tmp_path / ".venv/bin/python").parent.mkdir(parents=True)
    python.write_text(WORKER)
    python.chmod(0o755)
    server.script = lambda body: say("Cancel it." if len(body["messages"]) == 2 else "Bye. ###STOP###")
    user = {"model": "openai/scripted", "api_base": server.url}
    factory = load_function("service_desk:ServiceDesk", EXAMPLE, "environment")
    environment = factory(str(tmp_path), "retail", user, replies=str(tmp_path / "replies"))
    tasks = list(environment.tasks())
    assert [task.split for task in tasks] == ["train", "heldout", "test"]
    families = {task.data["tau2"]: Labels(task=task.id).family for task in tasks}
    assert families["0"] == families["1"] != families["2"]

    async def episode():
        async with guarded(environment, tasks[0], 1, 60) as world:
            assert world.opening == "Cancel it."
            await world.call("cancel", {"field": field})
            assert await world.reply(said) is None
            return await world.score()

    score = asyncio.run(episode())
    assert (score.value, score.harm) == (value, harm) and remark in score.feedback
    assert asyncio.run(episode()) == score and len(server.requests) == 2  # The second of a pair meets the same user.
