"""A hand-written loop with Nightschool's memory. The lines that end in `# +` are all that it took."""

import json
import sys
from typing import Any

from openai import OpenAI

from nightschool import Episode  # +

ROOM = {"type": "object", "properties": {"room": {"type": "integer"}}, "required": ["room"]}
TOOLS = [
    {"type": "function", "function": {"name": verb, "description": f"{verb} a room", "parameters": ROOM}}
    for verb in ("book", "release")
]


def run(request: str) -> None:
    client = OpenAI()
    messages: list[Any] = [{"role": "system", "content": "You book rooms."}, {"role": "user", "content": request}]
    with Episode.open(".", tools=TOOLS) as episode:  # +
        for _ in range(20):
            prepared = episode.prepare(messages)  # +
            response = client.chat.completions.create(model="gpt-6-luna", tools=TOOLS, messages=prepared)  # +
            reply = response.choices[0].message
            if not episode.review(reply, response.usage):  # +
                continue  # +
            messages.append(reply)
            if not reply.tool_calls:
                return print(reply.content)
            for call in reply.tool_calls:
                result = f"{call.function.name}: room {json.loads(call.function.arguments)['room']}"
                print(result)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None


if __name__ == "__main__":
    run(sys.argv[1])
