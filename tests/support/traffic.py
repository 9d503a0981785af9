"""Plays new episodes of the scripted help desk through `Episode`, as production would: `python -m … WORKSPACE`."""

import sys

from nightschool import Episode
from tests.support.clerk import clerk
from tests.support.logs import TOOLS, logged

if __name__ == "__main__":
    for number in range(100, 160):
        messages = logged(number)["messages"][:2]
        with Episode.open(sys.argv[1], tools=TOOLS, id=f"live-{number}") as episode:
            while True:
                reply = clerk({"messages": episode.prepare(messages), "tools": TOOLS})
                if not episode.review(reply):
                    continue
                if not reply.get("tool_calls"):
                    break
                messages += [
                    reply,
                    {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Closed."},
                ]
