"""At temperature 0 a local model's reply is a function of its request, so one process computes it once.

The two arms of a pair send the same requests until the patch fires, which is most of a night.
"""

import json
from collections import OrderedDict
from typing import Any

from nightschool.frozen import digest

MAX_REPLIES = 10_000

_replies: OrderedDict[str, str] = OrderedDict()


def recall(model: str, body: dict[str, Any]) -> dict[str, Any] | None:
    stored = _replies.get(_key(model, body))
    return json.loads(stored) if stored else None


def remember(model: str, body: dict[str, Any], response: dict[str, Any]) -> None:
    if body.get("temperature") == 0:
        _replies[_key(model, body)] = json.dumps(response)
        if len(_replies) > MAX_REPLIES:
            _replies.popitem(last=False)


def _key(model: str, body: dict[str, Any]) -> str:
    return digest([model, body | {"seed": None}], 32)
