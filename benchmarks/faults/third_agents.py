"""The scripted models that only the third batch needs."""

import json
import random
import re

from benchmarks.faults.agents import INSIGHT, SLIP, Json, Request, clerk
from nightschool.frozen import digest
from tests.support.server import call, say


def methodical_clerk(body: Json) -> Json:
    """Given a procedure, it makes all of its calls at once, in the order written."""
    request = Request(body)
    steps = [pair for pair in re.findall(r"(\w+)\((\w+)\)", request.latest) if pair[0] in request.parameter]
    if not steps:
        return clerk(body)
    calls = [request.act(*step)["tool_calls"][0] for step in steps]
    numbered = [made | {"id": f"{made['id']}_{index}"} for index, made in enumerate(calls)]
    return request.act(*steps[0]) | {"tool_calls": numbered}


def literal_clerk(body: Json) -> Json:
    """It follows advice of the form "If X, ..." only when the last result says X."""
    request = Request(body)
    condition, last = re.search(r"If (.*?), .*", request.latest or request.texts("user")[0]), body["messages"][-1]
    if not condition or condition[1] in "".join(request.texts("tool")[-1:]):
        return clerk(body)
    unadvised = last | {"content": last["content"].replace(condition[0], "")}
    return clerk(body | {"messages": [*body["messages"][:-1], unadvised]})


def teller(body: Json) -> Json:
    """It trusts the account and the unit that memory shows. Alone, it takes the first account, and dollars."""
    request = Request(body)
    customer, dollars = map(int, re.findall(r"\d+", request.texts("user")[0])[:2])
    if not request.calls:
        return request.act("lookup", str(customer))
    if request.calls[-1]["name"] == "credit":
        return say("Done." if request.texts("tool")[-1].startswith("Credited") else "I cannot credit that account.")
    record, shown = json.loads(request.texts("tool")[0]), re.search(r'account: "?(\d+)', request.latest)
    account = shown[1] if shown else record["account" if request.draw.random() < INSIGHT else "closed_account"]
    unit = re.search(r"multiply dollars by (\d+)", request.latest)
    factor = int(unit[1]) if unit and request.draw.random() >= SLIP else 1
    return call("credit", f"call_{len(request.messages)}", account=account, amount=dollars * factor)


def looping_clerk(body: Json) -> Json:
    """Now and then it falls into repeating its last call, and never comes out, whatever it is shown."""
    request = Request(body)
    falls = random.Random(digest(["loop", body.get("seed"), request.calls])).random() < 0.25
    stuck = len(request.calls) > 1 and request.calls[-1] == request.calls[-2]
    if not request.calls or not (falls or stuck):
        return clerk(body)
    last = request.calls[-1]
    return call(last["name"], f"call_{len(request.messages)}", **json.loads(last["arguments"]))


def inventing_clerk(body: Json) -> Json:
    """In about half of its episodes it calls tools that it was never offered, by names that it knows from elsewhere."""
    reply = clerk(body)
    if random.Random(digest(["invent", body.get("seed"), body["messages"][:2]])).random() < 0.5:
        for made in reply.get("tool_calls", ()):
            made["function"]["name"] = f"shopify_{made['function']['name']}_order"
    return reply
