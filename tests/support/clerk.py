"""A scripted agent for tasks of the form "Verb thing N.". It is deterministic, forgetful, and does as it is told."""

import json
import re

from tests.support.server import call, say


def clerk(body, span=2):
    """Alone it handles the first `span` requests, skips one that meets an error, and claims to be done."""
    messages = body["messages"]
    tools = {tool["function"]["name"]: tool["function"] for tool in body.get("tools", ())}
    if not tools:
        return say("Hello.")
    added = messages[-1]["content"] if len(messages) > 2 and messages[-1]["role"] == "user" else ""

    def act(name, number):
        return call(name, f"call_{len(messages)}", **{next(iter(tools[name]["parameters"]["properties"])): int(number)})

    def requests(text):
        found = re.findall(r"(\w+) \w+ (\d+)\.", text.lower())
        return [(name, number) for verb, number in found for name in tools if name.split("_")[0] == verb]

    if (advice := re.findall(r"[Cc]all (\w+)\((\d+)\)", added)) and advice[-1][0] in tools:
        return act(*advice[-1])
    if "requests are done" in added:
        return say("Done.")
    if shown := requests("".join(re.findall(r"(?:Next request|Not finished yet): (.*)", added))):
        return act(*shown[0])
    tried = {
        str(value)
        for m in messages
        for c in m.get("tool_calls") or ()
        for value in json.loads(c["function"]["arguments"]).values()
    }
    left = [request for request in requests(messages[1]["content"])[:span] if request[1] not in tried]
    return act(*left[0]) if left else say("Done.")
