"""A request as text, for the model that answers it."""

import json
from typing import Any

from benchmarks.relay.exchange import Exchange
from nightschool.traces.chat import calls_of, text_of


def shown(exchange: Exchange, name: str, whole: bool = False) -> str:
    """A tool loop repeats its history in every request, so what an answered request showed is left out."""
    request = exchange.request(name)
    earlier = [] if whole else [other for other in exchange.names() if exchange.is_answered(other)]
    known, parent = max(((_shared(exchange.request(other), request), other) for other in earlier), default=(0, ""))
    parts = [f"REQUEST {name}"]
    if known:
        parts.append(f"It continues {parent}, with the same tools. Its first {known} messages are left out here.")
    else:
        parts += [
            f"[{key}]\n{json.dumps(value, ensure_ascii=False)}" for key, value in request.items() if key != "messages"
        ]
    for message in request["messages"][known:]:
        lines = [f"[{message.get('role')}]", text_of(message.get("content")), *map(str, calls_of(message))]
        parts.append("\n".join(filter(None, lines)))
    return "\n\n".join(parts)


def _shared(earlier: dict[str, Any], request: dict[str, Any]) -> int:
    """How many messages the earlier request has, if this one only adds to them."""
    count = len(earlier["messages"])
    return count if earlier == request | {"messages": request["messages"][:count]} else 0
