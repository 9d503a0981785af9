"""An environment with a three-step procedure, and a scripted agent that sometimes drops the last step."""

import re
from dataclasses import dataclass

from nightschool import Task, Tool, ToolResult
from tests.support.server import call, say

_PARCEL = {"type": "object", "properties": {"parcel": {"type": "integer"}}, "required": ["parcel"]}
STEPS = ("weigh", "post", "notify")


@dataclass
class PostOffice:
    def tasks(self):
        for number in range(10, 42):
            yield Task(f"parcel-{number}", f"Post parcel {number}.", split="train" if number < 22 else "heldout")

    def start(self, task, seed):
        return Counter([])


@dataclass
class Counter:
    done: list
    instructions = "You work at a post office."
    tools = tuple(Tool(name, f"{name} a parcel", _PARCEL, writes=name != "weigh") for name in STEPS)

    def call(self, name, arguments):
        self.done.append(name)
        return ToolResult("Fine.")

    def reply(self, text):
        return None

    def score(self):
        return float(tuple(dict.fromkeys(self.done)) == STEPS)


def postman(body):
    """It forgets to notify about odd parcels, unless it is told."""
    messages = body["messages"]
    parcel, made = int(re.findall(r"\d+", messages[1]["content"])[0]), sum(m["role"] == "tool" for m in messages)
    told = "call notify" in messages[-1]["content"]
    if made < 2 or (made == 2 and (told or parcel % 2 == 0)):
        return call(STEPS[made], f"call_{made}", parcel=parcel)
    return say("Done.")
