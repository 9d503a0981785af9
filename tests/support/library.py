"""A lending library whose scripted agent has a chain of faults: it guesses an id, and after a search it only talks."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from nightschool import Task, Tool, ToolResult
from tests.support.server import call, say
from tests.support.workspaces import make_workspace


def _takes(*required, optional=()):
    return {
        "type": "object",
        "properties": {key: {"type": "string"} for key in (*required, *optional)},
        "required": list(required),
    }


@dataclass
class Library:
    closed_if: str = ""
    """While this file exists, the tools in `closed` answer `error` on the tasks whose ids match `where`."""
    closed: str = "search_books renew_book"
    error: str = "503 Service Unavailable"
    where: str = "heldout"

    def tasks(self):
        for split, count in (("train", 6), ("heldout", 20)):
            for n in range(count):
                yield Task(f"{split}-{n}", f"Renew the book {split}ing{'e' * n}.", split=split)

    def start(self, task, seed):
        return Loan(self, bool(re.match(self.where, task.id)))


@dataclass
class Loan:
    library: Library
    exposed: bool
    renewed: list = field(default_factory=list)
    instructions = "Serve the readers."
    tools = (
        Tool("get_book", parameters=_takes("book_id")),
        Tool("search_books", parameters=_takes("title", optional=("status",))),
        Tool("renew_book", parameters=_takes("book_id", optional=("note",)), writes=True),
    )

    def call(self, name, arguments):
        if self.exposed and name in self.library.closed and Path(self.library.closed_if).is_file():
            return ToolResult(self.library.error, ok=False)
        if "status" in arguments:
            return ToolResult("[]")
        if name != "renew_book":
            return ToolResult(json.dumps({"book_id": "B-71"}))
        self.renewed.append(arguments)
        return ToolResult("Renewed.")

    def reply(self, text):
        return None

    def score(self):
        return float(self.renewed == [{"book_id": "B-71"}])


def librarian(body):
    messages = body["messages"]
    told = messages[-1]["content"] if len(messages) > 2 and messages[-1]["role"] == "user" else ""
    results = " ".join(message["content"] for message in messages if message["role"] == "tool")
    if "Call search_books" in told:
        return call("search_books", title=messages[1]["content"].split()[-1])
    if "Now make the tool call" in told:
        return call("renew_book", book_id=re.findall(r"B-\d+", results)[0])
    return say("I could renew it.") if results else call("renew_book", book_id="12345")


def make_library(root, url, **tables):
    return make_workspace(root, url, "tests.support.library:Library", **tables)
