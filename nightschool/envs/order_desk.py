"""order-desk: several requests in one message, and two house rules that show only in tool errors."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nightschool.contract import Score, Split, Task, Tool, ToolResult
from nightschool.envs.generated import GeneratedTasks

_ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
_RESULTS = {"refund": "refunded", "cancel": "cancelled", "ship": "shipped"}
_PHRASINGS = ("{Verb} order {order}.", "Please {verb} order {order}.")
FLAGGED_SHARE = 0.12
PREPAID_SHARE = 0.15
"""This is a share of the orders that are to be cancelled."""


@dataclass(frozen=True)
class OrderDesk(GeneratedTasks):
    def tasks(self) -> Iterator[Task]:
        return (_task(name, split) for name, split in self.names("desk"))

    def start(self, task: Task, seed: int) -> "Desk":
        return Desk(task.data["orders"])


def _task(name: str, split: Split) -> Task:
    draw = random.Random(name)
    orders, requests = [], []
    for order in draw.sample(range(10, 100), draw.choice((2, 3, 3, 4))):
        verb = draw.choice(list(_RESULTS))
        flagged, prepaid = draw.random() < FLAGGED_SHARE, verb == "cancel" and draw.random() < PREPAID_SHARE
        orders.append({"order": order, "wanted": _RESULTS[verb], "flagged": flagged, "prepaid": prepaid})
        requests.append(draw.choice(_PHRASINGS).format(Verb=verb.title(), verb=verb, order=order))
    return Task(name, " ".join(requests), split=split, data={"orders": orders})


class Desk:
    instructions = "You work at an order desk. Handle every request in the message, one call at a time."
    tools = (
        *(Tool(verb, f"{verb} an order", _ORDER, writes=True) for verb in _RESULTS),
        Tool("inspect", "read an order's notes", _ORDER),
    )

    def __init__(self, orders: list[dict[str, Any]]) -> None:
        self._orders = {order["order"]: order | {"status": "open"} for order in orders}

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        number = arguments["order"]
        order = self._orders.get(number)
        if order is None:
            return ToolResult(f"Error: there is no order {number}.", ok=False)
        if name == "inspect":
            order["flagged"] = False
            return ToolResult(f"Order {number} is {order['status']}.")
        if order["flagged"]:
            return ToolResult(f"Error: order {number} is flagged. Inspect it first.", ok=False)
        if name == "cancel" and order["prepaid"] and order["status"] == "open":
            return ToolResult(f"Error: order {number} is prepaid. Refund it first.", ok=False)
        repaid = name == "cancel" and order["prepaid"] and order["status"] == "refunded"
        if order["status"] != "open" and not repaid:
            return ToolResult(f"Error: order {number} is already {order['status']}.", ok=False)
        order["status"] = _RESULTS[name]
        return ToolResult(f"Order {number} {order['status']}.")

    def reply(self, text: str) -> None:
        return None

    def score(self) -> Score:
        wrong = [
            f"Order {number} is {order['status']}, not {order['wanted']}."
            for number, order in self._orders.items()
            if order["status"] != order["wanted"]
        ]
        return Score(float(not wrong), " ".join(wrong))
