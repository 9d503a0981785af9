"""A scripted investigator, which prescribes a goal board, beside the scripted clerk."""

import json
import re

from tests.support.clerk import clerk
from tests.support.server import call
from tests.support.workspaces import make_workspace

BOARD = {"component": "working_memory", "board": "next", "stop_with_open_goals": False, "tell_when_finished": True}


def listed(text):
    """The episodes in a result of list_episodes or try_draft."""
    return [json.loads(line) for line in re.findall(r'(?m)^\{"episode".*\}$', text)]


def step(patch, episode, diagnosis="It forgets."):
    return {"diagnosis": diagnosis, "evidence": [{"episode": episode, "step": 0}], "patch": patch}


def coach(body):
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    replies = sum(message["role"] == "assistant" for message in body["messages"])
    if not replies:
        return call("list_episodes", outcome="failed")
    if replies == 1:
        return call("write_draft", steps=[step(BOARD, listed(results[0])[0]["episode"])])
    if replies == 2:
        return call("try_draft", draft="D1", tasks=[listed(results[0])[0]["task"]])
    return call("submit", draft="D1", reasoning="Show the next goal.", lesson="It follows a board.")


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
