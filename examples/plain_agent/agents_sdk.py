"""The same help desk on the OpenAI Agents SDK, which speaks the Responses API. It knows nothing of Nightschool."""

import json
from contextlib import suppress

from agent import INSTRUCTIONS, MAX_STEPS, OUTCOMES, TICKET, graded, use_tool
from agents import Agent, FunctionTool, MaxTurnsExceeded, Runner, set_tracing_disabled


def work(request: str, tickets: dict[str, str]) -> None:
    def tool(verb: str) -> FunctionTool:
        async def run(_: object, arguments: str) -> str:
            return use_tool(tickets, verb, arguments)

        return FunctionTool(verb, f"{verb} a ticket", TICKET, run)

    set_tracing_disabled(True)
    with suppress(MaxTurnsExceeded):
        agent = Agent("Help desk", instructions=INSTRUCTIONS, tools=list(map(tool, OUTCOMES)))
        Runner.run_sync(agent, request, max_turns=MAX_STEPS)


if __name__ == "__main__":
    print(json.dumps(graded(work)))
