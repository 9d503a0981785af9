"""A scripted investigator, which prescribes a goal board, and a scripted challenger, beside the scripted clerk."""

import json
import re
from contextlib import contextmanager, suppress

from tests.support.clerk import clerk
from tests.support.server import call, say
from tests.support.workspaces import make_workspace

BOARD = {"component": "working_memory", "board": "next", "stop_with_open_goals": False, "tell_when_finished": True}


def listed(text):
    """The episodes in a result of list_episodes or try_draft."""
    return [json.loads(line) for line in re.findall(r'(?m)^\{"episode".*\}$', text)]


def step(patch, episode, diagnosis="It forgets."):
    return {"diagnosis": diagnosis, "evidence": [{"episode": episode, "step": 0}], "patch": patch}


def challenger(body):
    """It rewords the first task, and forbids it."""
    task = json.loads(body["messages"][1]["content"])["tasks"][0]
    requests = {"rewording": f"{task['request']} Thank you.", "neighbour": f"Do not do this: {task['request']}"}
    return call("submit_probes", probes=[{"kind": k, "task": task["id"], "request": r} for k, r in requests.items()])


def coach(body):
    if body["tools"][0]["function"]["name"] == "submit_probes":
        return challenger(body)
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    replies = sum(message["role"] == "assistant" for message in body["messages"])
    if not replies:
        return call("list_episodes", outcome="failed")
    if replies == 1:
        return call("write_draft", steps=[step(BOARD, listed(results[0])[0]["episode"])])
    if replies == 2:
        return call("try_draft", draft="D1", tasks=[listed(results[0])[0]["task"]])
    return call("submit", draft="D1", reasoning="Show the next goal.", lesson="It follows a board.")


@contextmanager
def scripted(script, flaws=()):
    """A meta model from a generator, which yields each reply and is sent the answer. It must run to its end.

    As the second reader it reports `flaws`, and in any other role it has nothing to say.
    """
    replies, failures = script(), []

    def model(body):
        tools = [tool["function"]["name"] for tool in body.get("tools", ())]
        if "write_draft" not in tools:
            return call("report", faults=flaws) if tools == ["report"] else say("Nothing.")
        try:
            return replies.send(body["messages"][-1]["content"] if body["messages"][2:] else None)
        except Exception as error:  # This runs in the server's thread.
            failures.append(AssertionError(f"{error!r} after {body['messages'][-1]['content']}"))
            return call("give_up", reasoning="The script failed.")

    yield model
    if failures:
        raise failures[0]
    with suppress(StopIteration):
        raise AssertionError(f"the script did not get to {replies.send('The investigation is over.')}")


def coached_clerk(body):
    return coach(body) if body["model"] == "coach" else clerk(body)


def make_coached(root, url, meta=(), **tables):
    return make_workspace(root, url, meta={"model": "openai/coach", "api_base": url, **dict(meta)}, **tables)


def meta_requests(server):
    return [body for body in server.requests if body["model"] == "coach"]


def episodes_begun(requests):
    return sum(
        body["model"] != "coach" and all(m["role"] != "assistant" for m in body["messages"]) for body in requests
    )
