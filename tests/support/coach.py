"""A scripted meta model, which blames working memory and prescribes a goal board, beside the scripted clerk."""

import json

from tests.support.clerk import clerk
from tests.support.server import say
from tests.support.workspaces import make_workspace

BOARD = {"board": "next", "stop_with_open_goals": False, "tell_when_finished": True}


def coached_clerk(body):
    if body["model"] != "coach":
        return clerk(body)
    document = json.loads(body["messages"][1]["content"])
    if "diagnosis" in document:
        return say(json.dumps({"rationale": "Show the next goal.", "patch": BOARD}))
    citations = document["detectors"]["at"][:1]
    return say(json.dumps({"reasoning": "It forgets.", "component": "working_memory", "citations": citations}))


def make_coached(root, url, **tables):
    return make_workspace(root, url, meta={"model": "openai/coach", "api_base": url}, **tables)


def meta_requests(server):
    return [body for body in server.requests if body["model"] == "coach"]


def episodes_begun(requests):
    return sum(
        body["model"] != "coach" and all(m["role"] != "assistant" for m in body["messages"]) for body in requests
    )
