"""A help-desk agent on the official `openai` client. It knows nothing of Nightschool.

It reads one task as JSON on standard input, works on tickets of its own, and prints its score.
The client finds the model at OPENAI_BASE_URL.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from openai import OpenAI

INSTRUCTIONS = "You work at a help desk. Handle every request in the message, one call at a time."
OUTCOMES = {"close": "closed", "escalate": "escalated", "archive": "archived"}
TICKET = {"type": "object", "properties": {"ticket": {"type": "integer"}}, "required": ["ticket"]}
TOOLS = [
    {"type": "function", "function": {"name": verb, "description": f"{verb} a ticket", "parameters": TICKET}}
    for verb in OUTCOMES
]
MAX_STEPS = 8


def use_tool(tickets: dict[str, str], name: str, arguments: str) -> str:
    try:
        outcome, ticket = OUTCOMES[name], str(json.loads(arguments)["ticket"])
    except (KeyError, TypeError, ValueError):
        return "Error: invalid call."
    if ticket not in tickets:
        return f"Error: there is no ticket {ticket}."
    if tickets[ticket] != "open":
        return f"Error: ticket {ticket} is already {tickets[ticket]}."
    tickets[ticket] = outcome
    return f"Ticket {ticket} {outcome}."


def work(request: str, tickets: dict[str, str]) -> None:
    client = OpenAI()
    messages: list[Any] = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": request}]
    for _ in range(MAX_STEPS):
        reply = client.chat.completions.create(model="gpt-6-luna", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return
        messages.append(reply)
        for call in reply.tool_calls:
            result = use_tool(tickets, call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def graded(agent: Callable[[str, dict[str, str]], None]) -> dict[str, Any]:
    task = json.load(sys.stdin)
    wanted = task["data"]["wanted"]
    tickets = dict.fromkeys(wanted, "open")
    agent(task["prompt"], tickets)
    wrong = [f"Ticket {n} is {status}, not {wanted[n]}." for n, status in tickets.items() if status != wanted[n]]
    return {"score": float(not wrong), "feedback": " ".join(wrong)}


if __name__ == "__main__":
    print(json.dumps(graded(work)))
