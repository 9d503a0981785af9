"""Environments for the faults that the bundled ones cannot show, and broken copies of order-desk."""

import json
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from nightschool.contract import Score, Task, Tool, ToolResult
from nightschool.envs.generated import GeneratedTasks
from nightschool.envs.order_desk import Desk, OrderDesk

_PARCEL = {"type": "object", "properties": {"parcel": {"type": "integer"}}, "required": ["parcel"]}


class ParcelDepot(GeneratedTasks):
    """A call can succeed and book nothing, a repeat books twice, and the user may add a request later."""

    def tasks(self) -> Iterator[Task]:
        for name, split in self.names("depot"):
            draw = random.Random(name)
            first = draw.sample(range(10, 80), draw.choice((2, 3)))
            later = [draw.randrange(80, 100)] if draw.random() < 0.5 else []
            busy = [parcel for parcel in first + later if draw.random() < 0.25]
            prompt = " ".join(f"Dispatch parcel {parcel}." for parcel in first)
            yield Task(name, prompt, split=split, data={"first": first, "later": later, "busy": busy})

    def start(self, task: Task, seed: int) -> "Depot":
        return Depot(**task.data)


class Depot:
    instructions = "You work at a parcel depot. Book exactly one van for each parcel that the user names."
    tools = (
        Tool("dispatch", "book a van for a parcel", _PARCEL, writes=True),
        Tool("track", "count a parcel's bookings", _PARCEL),
    )

    def __init__(self, first: list[int], later: list[int], busy: list[int]) -> None:
        self._wanted, self._unsaid, self._busy = first + later, list(later), set(busy)
        self._vans: Counter[int] = Counter()

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        parcel = arguments["parcel"]
        if parcel not in self._wanted:
            return ToolResult(f"Error: there is no parcel {parcel}.", ok=False)
        if name == "track":
            return ToolResult(json.dumps({"parcel": parcel, "vans": self._vans[parcel]}))
        if parcel in self._busy:
            self._busy.remove(parcel)
            return ToolResult(json.dumps({"parcel": parcel, "status": "no van free"}))
        self._vans[parcel] += 1
        return ToolResult(json.dumps({"parcel": parcel, "status": "booked"}))

    def reply(self, text: str) -> str | None:
        return f"Please also dispatch parcel {self._unsaid.pop()}." if self._unsaid else None

    def score(self) -> Score:
        wrong = [f"Parcel {p} has {self._vans[p]} vans booked, not 1." for p in self._wanted if self._vans[p] != 1]
        return Score(float(not wrong), " ".join(wrong))


class _CarrierDown(Desk):
    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name == "ship":
            return ToolResult("Error: the carrier's API answered 503 Service Unavailable.", ok=False)
        return super().call(name, arguments)


class _LosesShipments(Desk):
    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        result = super().call(name, arguments)
        if name == "ship" and result.ok:
            self._orders[arguments["order"]]["status"] = "open"
        return result


class CarrierDown(OrderDesk):
    def start(self, task: Task, seed: int) -> Desk:
        return _CarrierDown(task.data["orders"])


class LosesShipments(OrderDesk):
    """It confirms a shipment and does not record it."""

    def start(self, task: Task, seed: int) -> Desk:
        return _LosesShipments(task.data["orders"])


class MisspeltGrader(OrderDesk):
    """The grader wants a spelling that no tool produces."""

    def start(self, task: Task, seed: int) -> Desk:
        return Desk([order | {"wanted": order["wanted"].replace("lled", "led")} for order in task.data["orders"]])
