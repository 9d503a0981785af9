"""A team that has only logs: a help desk whose scripted agent forgets a third request, and a scripted judge."""

import json
import re
import sys
import threading
from pathlib import Path

from tests.support.clerk import clerk
from tests.support.server import ScriptedServer, call, say
from tests.support.workspaces import make_workspace

TICKET = {"type": "object", "properties": {"ticket": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": TICKET}} for name in ("close", "get_ticket")]


def logged(number, wanted=3, score=None):
    tickets = [100 + 10 * number + place for place in range(wanted)]
    messages = [{"role": "system", "content": "Help."}]
    messages.append({"role": "user", "content": " ".join(f"Close ticket {n}." for n in tickets)})
    for n in tickets[:2]:
        messages += [call("close", f"c{n}", ticket=n), {"role": "tool", "tool_call_id": f"c{n}", "content": "Closed."}]
    return {"id": f"log-{number}", "messages": [*messages, say("Done.")], "tools": TOOLS, "score": score}


def write_logs(path, records):
    path.write_text("\n".join(map(json.dumps, records)), "utf-8")
    return path


def is_judging(body):
    return body["messages"][0]["content"].startswith("You grade")


def judge(body):
    events = json.loads(body["messages"][1]["content"])["episode"]
    wanted = set(re.findall(r"\d+", events[0]["user"]))
    closed = {
        n for event in events for c in event.get("calls", ()) for n in re.findall(r"close\(ticket=(\d+)", c["call"])
    }
    return say(
        json.dumps({"reason": f"{len(wanted - closed)} left.", "steps": [1, 99], "score": int(wanted == closed)})
    )


def desk(body):
    return judge(body) if is_judging(body) else clerk(body)


def make_desk(root, url, **tables):
    tables["judge"] = {"model": "openai/judge", "api_base": url} | tables.get("judge", {})
    return make_workspace(root, url, "recorded", **tables)


if __name__ == "__main__":
    (path := Path(sys.argv[1])).parent.mkdir(exist_ok=True)
    write_logs(path, [logged(n, 2 if n % 3 == 0 else 3) for n in range(50)])
    with ScriptedServer(desk) as server:
        print(server.url, flush=True)
        threading.Event().wait()
