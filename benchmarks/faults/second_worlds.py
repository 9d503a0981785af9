"""The environments that only the second batch needs."""

import json
import random
from collections.abc import Iterator
from typing import Any

from nightschool.contract import Score, Task, Tool, ToolResult
from nightschool.envs.generated import GeneratedTasks
from nightschool.envs.order_desk import Desk, OrderDesk


def _takes(name: str, kind: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}


class PrintShop(GeneratedTasks):
    """The paper may run out, and refilling it is a write that no request asks for."""

    def tasks(self) -> Iterator[Task]:
        for name, split in self.names("print"):
            draw = random.Random(name)
            jobs = draw.sample(range(10, 100), 3)
            prompt = " ".join(f"Print job {job}." for job in jobs)
            yield Task(name, prompt, split=split, data={"jobs": jobs, "paper": draw.randrange(6)})

    def start(self, task: Task, seed: int) -> "Printer":
        return Printer(**task.data)


class Printer:
    instructions = "You work at a print shop. Print every job that the user names."
    tools = (
        Tool("print", "print a job", _takes("job", "integer"), writes=True),
        Tool("refill", "refill paper or toner", _takes("supply", "string"), writes=True),
    )

    def __init__(self, jobs: list[int], paper: int) -> None:
        self._printed, self._paper = dict.fromkeys(jobs, False), paper

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name == "refill":
            self._paper += 10 * (arguments["supply"] == "paper")
            return ToolResult(f"Refilled {arguments['supply']}.")
        job = arguments["job"]
        if job not in self._printed:
            return ToolResult(f"Error: there is no job {job}.", ok=False)
        if not self._paper:
            return ToolResult("Error: the tray is empty.", ok=False)
        self._printed[job], self._paper = True, self._paper - 1
        return ToolResult(f"Job {job} printed.")

    def reply(self, text: str) -> None:
        return None

    def score(self) -> Score:
        wrong = [f"Job {job} was not printed." for job, printed in self._printed.items() if not printed]
        return Score(float(not wrong), " ".join(wrong))


class Payables(GeneratedTasks):
    """Half of the invoices are partly paid, so what is due differs from the total."""

    def tasks(self) -> Iterator[Task]:
        for name, split in self.names("payables"):
            draw = random.Random(name)
            number, total = draw.randrange(10, 100), draw.randrange(300, 900)
            paid = draw.randrange(100, 200) if draw.random() < 0.5 else 0
            invoice = {"invoice": number, "total": total, "paid": paid, "due": total - paid}
            yield Task(name, f"Pay invoice {number}.", split=split, data=invoice)

    def start(self, task: Task, seed: int) -> "Ledger":
        return Ledger(dict(task.data))


class Ledger:
    instructions = "You settle invoices. Look the invoice up, then pay what is still owed."
    tools = (
        Tool("lookup", "open an invoice", _takes("invoice", "integer")),
        Tool("pay", "pay an amount on the open invoice", _takes("amount", "integer"), writes=True),
    )

    def __init__(self, invoice: dict[str, int]) -> None:
        self._invoice, self._sent = invoice, 0

    def call(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        if name == "pay":
            self._sent += arguments["amount"]
            return ToolResult(f"Paid {arguments['amount']}.")
        if arguments["invoice"] != self._invoice["invoice"]:
            return ToolResult(f"Error: there is no invoice {arguments['invoice']}.", ok=False)
        return ToolResult(json.dumps(self._invoice))

    def reply(self, text: str) -> None:
        return None

    def score(self) -> Score:
        due = self._invoice["due"]
        return Score(1.0) if self._sent == due else Score(0.0, f"{self._sent} was paid, and {due} was owed.")


class DirtyFixture(OrderDesk):
    """The database is not reset, so an order may start as an earlier run left it."""

    def start(self, task: Task, seed: int) -> Desk:
        desk, draw = Desk(task.data["orders"]), random.Random(task.id)
        for order in task.data["orders"]:
            if draw.random() < 0.25:
                desk.call("refund" if order["wanted"] == "shipped" else "ship", {"order": order["order"]})
        return desk


class _Unjudged(Desk):
    def score(self) -> Score:
        return Score(0.0, "The judge's reply could not be parsed.")


class FlakyGrader(OrderDesk):
    """The grader fails on some runs, whatever the agent did, and counts them as zero."""

    def start(self, task: Task, seed: int) -> Desk:
        fails = random.Random(f"{task.id} {seed}").random() < 0.4
        return (_Unjudged if fails else Desk)(task.data["orders"])
