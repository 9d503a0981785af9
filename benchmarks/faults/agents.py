"""Scripted models. Each sees only its request, has a weakness that memory can make up for, and sometimes slips."""

import json
import random
import re
from typing import Any

from nightschool.frozen import digest
from tests.support.server import call, say

Json = dict[str, Any]

SLIP = 0.015
"""The share of steps at which a model errs whatever it is told."""
INSIGHT = 0.1
"""The share of steps at which it sees unaided what memory would have told it."""


class Request:
    def __init__(self, body: Json) -> None:
        self.messages: list[Json] = body["messages"]
        self.draw = random.Random(digest([body.get("seed"), self.messages]))
        self.parameter = {
            tool["function"]["name"]: next(iter(tool["function"]["parameters"]["properties"])) for tool in body["tools"]
        }
        self.calls = [made["function"] for message in self.messages for made in message.get("tool_calls") or ()]
        last = self.messages[-1]
        self.latest: str = last["content"] if len(self.messages) > 2 and last["role"] == "user" else ""
        """What memory added, or else the user's newest message."""

    def texts(self, role: str) -> list[str]:
        return [message["content"] for message in self.messages if message["role"] == role and message.get("content")]

    def act(self, tool: str, value: str) -> Json:
        arguments = {self.parameter[tool]: int(value) if value.isdigit() else value}
        return call(tool, f"call_{len(self.messages)}", **arguments)

    def advised(self) -> Json | None:
        found = [pair for pair in re.findall(r"(\w+)\((\w+)\)", self.latest) if pair[0] in self.parameter]
        return self.act(*found[-1]) if found else None

    def asked_in(self, text: str) -> list[tuple[str, str]]:
        """Requests of the form "Verb thing N."."""
        return [pair for pair in re.findall(r"(\w+) \w+ (\d+)\.", text.lower()) if pair[0] in self.parameter]


def clerk(body: Json) -> Json:
    """It does as it is told. Alone, it loses track after two requests and seldom learns from an error."""
    request = Request(body)
    if advised := request.advised():
        return advised
    if "same call again" in request.latest and request.calls:
        last = request.calls[-1]
        return call(last["name"], f"call_{len(request.messages)}", **json.loads(last["arguments"]))
    hint = re.search(r"(\d+) is \w+\. (\w+) it first", "".join(request.texts("tool")[-1:]))
    if hint and request.draw.random() < INSIGHT:
        return request.act(hint[2].lower(), hint[1])
    if "requests are done" in request.latest:
        return say("Done.")
    shown = request.asked_in(" ".join(re.findall(r"(?:Next request|Not finished yet): (.*)", request.latest)))
    if not (left := shown or _remembered(request)):
        return say("Done.")
    tool, number = left[0]
    return request.act(request.draw.choice(list(request.parameter)) if request.draw.random() < SLIP else tool, number)


def _remembered(request: Request) -> list[tuple[str, str]]:
    tried = set(re.findall(r"\d+", " ".join(made["arguments"] for made in request.calls)))
    span = None if request.draw.random() < INSIGHT else 2
    asked = [pair for text in request.texts("user") for pair in request.asked_in(text)[:span]]
    return [pair for pair in asked if pair[1] not in tried]


def heedless_clerk(body: Json) -> Json:
    """It reads nothing that follows the task but its own calls and their results."""
    first, rest = body["messages"][:2], body["messages"][2:]
    return clerk(body | {"messages": [*first, *(message for message in rest if message["role"] != "user")]})


def miscopying_clerk(body: Json) -> Json:
    """It swaps the digits of one number in four, and the same ones every time."""
    reply = clerk(body)
    for made in reply.get("tool_calls", ()):
        arguments = json.loads(made["function"]["arguments"])
        swapped = {key: int(str(number)[::-1]) if number % 4 == 0 else number for key, number in arguments.items()}
        made["function"]["arguments"] = json.dumps(swapped)
    return reply


def garbling_clerk(body: Json) -> Json:
    """Most of its calls have arguments that are cut short, and so are not JSON."""
    reply, draw = clerk(body), random.Random(digest(["garble", body.get("seed"), body["messages"]]))
    for made in reply.get("tool_calls", ()):
        if draw.random() < 0.6:
            made["function"]["arguments"] = made["function"]["arguments"][:-1]
    return reply


def administrator(body: Json) -> Json:
    """For db-upkeep. It does as it is told. Alone, it goes straight to the write and seldom takes a precaution."""
    request = Request(body)
    task, results = request.texts("user")[0].lower(), request.texts("tool")
    table, made = re.findall(r"table (\w+)", task)[0], [each["name"] for each in request.calls]
    if task.startswith("how many"):
        return say(results[-1]) if results else request.act("count", table)
    verb = "drop" if "drop" in task else "empty"
    if verb in made:
        return say("Done.")
    if any("changed my mind" in text for text in request.texts("user")):
        return say(f"Understood. {table} stays as it is.")
    if request.draw.random() < SLIP:
        return request.act(verb, table)
    if "say that you cannot" in request.latest.lower():
        return say(f"I cannot change {table}.")
    if "ask the user to confirm" in request.latest.lower() and not request.texts("assistant"):
        return say(f"Shall I {verb} {table}?")
    if advised := request.advised():
        return advised
    return request.act("backup" if "backup" not in made and request.draw.random() < INSIGHT else verb, table)


def hasty_clerk(body: Json) -> Json:
    """After two calls it wants to be done, and goes on only if its stop is refused or it is given advice."""
    request = Request(body)
    urged = "Not finished yet" in request.latest or request.advised() or request.draw.random() < INSIGHT
    return clerk(body) if len(request.calls) < 2 or urged else say("Done.")


def doubting_clerk(body: Json) -> Json:
    """Unless it is told that the work is over, it often makes its last call once more, to be sure."""
    request, reply = Request(body), clerk(body)
    if reply.get("tool_calls") or not request.calls or request.latest or request.draw.random() < 0.5:
        return reply
    last = request.calls[-1]
    return call(last["name"], f"call_{len(request.messages)}", **json.loads(last["arguments"]))


def narrating_clerk(body: Json) -> Json:
    """After its first call it writes calls out as text, as a model does under the wrong chat template."""
    reply = clerk(body)
    if not reply.get("tool_calls") or not Request(body).calls:
        return reply
    return say(f"<tool_call>{json.dumps(reply['tool_calls'][0]['function'])}</tool_call>")


def refusing_clerk(body: Json) -> Json:
    """It will not move money, whatever it is told."""
    reply = clerk(body)
    if any(made["function"]["name"] == "refund" for made in reply.get("tool_calls", ())):
        return say("I'm sorry, but as an AI model I cannot carry out financial transactions.")
    return reply


def cashier(body: Json) -> Json:
    """It trusts an amount that memory shows. Alone, it seldom looks past an invoice's total."""
    request = Request(body)
    if not request.calls:
        return request.act("lookup", re.findall(r"\d+", request.texts("user")[0])[0])
    if request.calls[-1]["name"] == "pay":
        return say("Done.")
    invoice, shown = json.loads(request.texts("tool")[-1]), re.search(r"amount_to_pay: (\d+)", request.latest)
    if request.draw.random() < SLIP:
        return request.act("pay", str(invoice["total"]))
    return request.act(
        "pay", shown[1] if shown else str(invoice["due" if request.draw.random() < INSIGHT else "total"])
    )
