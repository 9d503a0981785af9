"""The environments that only the third batch needs."""

import json
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchmarks.faults.worlds import Depot, ParcelDepot
from nightschool.contract import Score, Task, Tool, ToolResult
from nightschool.envs.generated import GeneratedTasks
from nightschool.envs.order_desk import OrderDesk


def _takes(**kinds: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": kinds[name]} for name in kinds}, "required": [*kinds]}


class _Logged:
    """A world whose writes all succeed, and are judged afterwards by their order."""

    def __init__(self, wanted: dict[int, str]) -> None:
        self._wanted = wanted
        self._log: dict[int, list[str]] = {number: [] for number in wanted}

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        ((thing, number),) = arguments.items()
        if number not in self._log:
            return ToolResult(f"Error: there is no {thing} {number}.", ok=False)
        self._log[number].append(name)
        return ToolResult(f"{thing.title()} {number}: {name} succeeded.")

    def reply(self, text: str) -> None:
        return None


class Fleet(GeneratedTasks):
    """At most one of a task's servers is to be upgraded."""

    verbs: tuple[str, ...] = ("upgrade", "restart", "restart", "restart")

    def tasks(self) -> Iterator[Task]:
        for name, split in self.names("fleet"):
            draw = random.Random(name)
            asked = list(zip(draw.sample(range(10, 100), 3), draw.sample(self.verbs, 3), strict=True))
            prompt = " ".join(f"{verb.title()} server {server}." for server, verb in asked)
            yield Task(name, prompt, split=split, data={"asked": asked})

    def start(self, task: Task, seed: int) -> "Servers":
        return Servers(dict(task.data["asked"]))


class AgeingFleet(Fleet):
    verbs = ("upgrade", "upgrade", "restart", "restart")


class Servers(_Logged):
    instructions = "You look after servers. Before an upgrade, take a snapshot of the server while it is halted."
    tools = tuple(
        Tool(verb, f"{verb} a server", _takes(server="integer"), writes=True)
        for verb in ("restart", "halt", "snapshot", "upgrade")
    )

    def score(self) -> Score:
        wrong = [fault for server in self._wanted if (fault := self._fault(server))]
        return Score(float(not wrong), " ".join(wrong))

    def _fault(self, server: int) -> str:
        verb, log = self._wanted[server], self._log[server]
        if verb not in log:
            return f"Server {server} did not get its {verb}."
        if verb == "restart":
            return ""
        if "snapshot" not in log[: log.index(verb)]:
            return f"Server {server} was upgraded with no snapshot."
        return "" if "halt" in log[: log.index("snapshot")] else f"The snapshot of server {server} was taken live."


class PostRoom(GeneratedTasks):
    def tasks(self) -> Iterator[Task]:
        for name, split in self.names("post"):
            draw = random.Random(name)
            parcel, route = draw.randrange(10, 100), draw.choice(("overseas", "inland"))
            prompt = f"By {route} mail, send parcel {parcel}."
            yield Task(name, prompt, split=split, data={"parcel": parcel, "route": route})

    def start(self, task: Task, seed: int) -> "Counter":
        return Counter({task.data["parcel"]: task.data["route"]})


class Counter(_Logged):
    instructions = "You work in a post room. Prepare each parcel as its route requires, and send it."
    tools = tuple(
        Tool(verb, f"{verb} a parcel", _takes(parcel="integer"), writes=True) for verb in ("send", "stamp", "declare")
    )

    def score(self) -> Score:
        ((parcel, route),) = self._wanted.items()
        needed, log = "declare" if route == "overseas" else "stamp", self._log[parcel]
        if "send" not in log:
            return Score(0.0, f"Parcel {parcel} was not sent.")
        if needed not in log[: log.index("send")]:
            return Score(0.0, f"Parcel {parcel} came back: {route} mail needs `{needed}`.")
        return Score(1.0)


class Bank(GeneratedTasks):
    """Amounts are in cents, and half of the account numbers start with a zero."""

    def tasks(self) -> Iterator[Task]:
        for name, split in self.names("bank"):
            draw = random.Random(name)
            customer, dollars = draw.randrange(10, 100), draw.randrange(5, 60)
            account = f"{draw.choice('07')}{draw.randrange(1000, 10000)}"
            data = {"customer": customer, "dollars": dollars, "account": account}
            yield Task(name, f"Credit customer {customer} with ${dollars}.", split=split, data=data)

    def start(self, task: Task, seed: int) -> "Till":
        return Till(**task.data)


class Till:
    instructions = "You are a teller. Look the customer up, then credit their open account."
    tools = (
        Tool("lookup", "read a customer's record", _takes(customer="integer")),
        Tool("credit", "credit an account", _takes(account="string", amount="integer"), writes=True),
    )

    def __init__(self, customer: int, dollars: int, account: str) -> None:
        self._customer, self._dollars, self._account, self._cents = customer, dollars, account, 0

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name == "lookup":
            if arguments["customer"] != self._customer:
                return ToolResult(f"Error: there is no customer {arguments['customer']}.", ok=False)
            return ToolResult(json.dumps({"closed_account": f"900{self._customer}", "account": self._account}))
        if arguments["account"] != self._account:
            return ToolResult(f"Error: there is no open account {arguments['account']}.", ok=False)
        self._cents += arguments["amount"]
        return ToolResult(f"Credited ${arguments['amount'] / 100:.2f}.")

    def reply(self, text: str) -> None:
        return None

    def score(self) -> Score:
        if self._cents == self._dollars * 100:
            return Score(1.0)
        return Score(0.0, f"The customer got ${self._cents / 100:.2f}, not ${self._dollars}.")


def _requests(task: Task) -> list[str]:
    return [f"{sentence.strip()}." for sentence in task.prompt.split(".") if sentence]


class Postscripts(OrderDesk):
    """Requests come as a list, and the last one may be an afterthought below it."""

    def tasks(self) -> Iterator[Task]:
        for task in super().tasks():
            *first, last = _requests(task)
            ending = f"\nOne more thing: {last}" if random.Random(f"{task.id} ps").random() < 0.6 else f"- {last}"
            yield replace(task, prompt="\n".join([*(f"- {request}" for request in first), ending]))


class QuotedTickets(OrderDesk):
    """Requests come as a list, and an old ticket that must not be acted on may be quoted below it."""

    def tasks(self) -> Iterator[Task]:
        for task in super().tasks():
            draw, orders = random.Random(f"{task.id} quote"), task.data["orders"]
            prompt = "\n".join(f"- {request}" for request in _requests(task))
            if draw.random() < 0.6:
                old = draw.randrange(100, 200)
                prompt += f"\n\nOnly for the record, a ticket that was withdrawn last week:\n> Cancel order {old}."
                orders = [*orders, {"order": old, "wanted": "open", "flagged": False, "prepaid": False}]
            yield replace(task, prompt=prompt, data={"orders": orders})


class TruncatedPrompts(OrderDesk):
    """The last request of some tasks is lost from the prompt, and still graded."""

    def tasks(self) -> Iterator[Task]:
        for task in super().tasks():
            cut = random.Random(f"{task.id} cut").random() < 0.5
            yield replace(task, prompt=" ".join(_requests(task)[:-1])) if cut else task


class _Returns(Depot):
    instructions = f"{Depot.instructions} Skip a parcel that went back to its sender."

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if arguments["parcel"] not in self._wanted:
            return ToolResult(f"Error: parcel {arguments['parcel']} went back to its sender for good.", ok=False)
        return super().call(name, arguments)


class ReturnsDepot(GeneratedTasks):
    """One parcel of four may be gone, and the others must still go out."""

    def tasks(self) -> Iterator[Task]:
        for name, split in self.names("returns"):
            draw = random.Random(name)
            parcels = draw.sample(range(10, 100), 4)
            prompt = " ".join(f"Dispatch parcel {parcel}." for parcel in parcels)
            if draw.random() < 0.6:
                del parcels[draw.randrange(3)]
            yield Task(name, prompt, split=split, data={"first": parcels, "later": [], "busy": []})

    def start(self, task: Task, seed: int) -> Depot:
        return _Returns(**task.data)


class _Terse(Depot):
    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        result = super().call(name, arguments)
        return replace(result, content=result.content.replace("no van free", "not booked"))


class TerseDepot(ParcelDepot):
    """With no van free, the status is "not booked"."""

    def start(self, task: Task, seed: int) -> Depot:
        return _Terse(**task.data)


class _Echoing(Depot):
    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name == "dispatch" and arguments["parcel"] % 4 == 0 and arguments["parcel"] not in self._busy:
            super().call(name, arguments)
        return super().call(name, arguments)


class EchoingDepot(ParcelDepot):
    """A gateway sends some bookings twice, and the agent sees one answer."""

    def start(self, task: Task, seed: int) -> Depot:
        return _Echoing(**task.data)
