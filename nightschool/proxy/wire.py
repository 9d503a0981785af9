"""Parses and writes the chat completions protocol: requests, answers, errors and event streams."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nightschool.traces.chat import Message, is_cut_off
from nightschool.traces.records import MAX_DEPTH, is_too_deep
from nightschool.traces.trace import Usage

Body = dict[str, Any]

EVENT_STREAM = "text/event-stream"


class Refused(Exception):
    """An error of the proxy itself. The client receives it in OpenAI's error format."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def document(self) -> Body:
        return {"error": {"message": str(self), "type": "nightschool_error", "param": None, "code": None}}


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict[str, str]
    content: bytes
    """The part of the response body that has not been sent to the client yet."""
    message: Message | None = None
    """The model's reply. None when the upstream gave none."""
    usage: Usage = field(default_factory=Usage)


def parse_object(raw: bytes) -> Body:
    too_deep = Refused(400, f"The body is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
    try:
        body = json.loads(raw)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise Refused(400, f"The body is not valid JSON ({error}).") from None
    if not isinstance(body, dict):
        raise Refused(400, "The body must be a JSON object.")
    if is_too_deep(body):
        raise too_deep
    return body


def parse_request(raw: bytes) -> Body:
    """Parse a request, checking only what the proxy itself depends on. The upstream validates the rest."""
    body = parse_object(raw)
    messages = body.get("messages")
    if not isinstance(messages, list) or not messages:
        raise Refused(400, "`messages` must be a list of at least one message.")
    if not all(isinstance(message, dict) and isinstance(message.get("role"), str) for message in messages):
        raise Refused(400, "Each of `messages` must be an object with a `role`.")
    return body


def answer_with(completion: Body, request: Body, usage: Usage) -> Answer:
    """Turn a finished completion into an answer: an event stream if the request asked for one, and otherwise JSON."""
    message = completion["choices"][0]["message"]
    if not request.get("stream"):
        return Answer(200, {"Content-Type": "application/json"}, json.dumps(completion).encode(), message, usage)
    options = request.get("stream_options")
    chunks = _chunks(completion, isinstance(options, dict) and bool(options.get("include_usage")))
    content = b"".join(map(event, chunks)) + b"data: [DONE]\n\n"
    return Answer(200, {"Content-Type": EVENT_STREAM}, content, message, usage)


def event(document: Body) -> bytes:
    return f"data: {json.dumps(document)}\n\n".encode()


def _chunks(completion: Body, with_usage: bool) -> Iterator[Body]:
    head = {key: completion.get(key) for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    for index, choice in enumerate(completion["choices"]):
        delta = {key: value for key, value in choice["message"].items() if value is not None}
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": place} for place, call in enumerate(delta["tool_calls"])]
        yield head | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        yield head | {"choices": [{"index": index, "delta": {}, "finish_reason": choice.get("finish_reason")}]}
    if with_usage:
        yield head | {"choices": [], "usage": completion.get("usage")}


def read_completion(content: bytes) -> tuple[Message | None, Usage]:
    try:
        completion = json.loads(content)
        message = dict(completion["choices"][0]["message"])
        return message, _usage(completion.get("usage")).but(cut_off=is_cut_off(completion))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None, Usage()


class StreamReader:
    """Rebuilds the reply from a stream. The openai and litellm helpers would merge calls that share an index."""

    def __init__(self) -> None:
        self.finished, self.usage = False, Usage(calls=1, usd=None)
        self._rest, self._broken = b"", False
        self._text: list[str] = []
        self._calls: list[Body] = []
        self._by_index: dict[int, Body] = {}
        self._legacy_call: dict[str, str] = {}

    def feed(self, data: bytes) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        for payload in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            if payload == b"[DONE]":
                self.finished = True
            elif payload:
                try:
                    self._take(json.loads(payload))
                except (ValueError, TypeError, AttributeError, RecursionError):
                    self._broken = True

    def message(self) -> Message | None:
        """Return the reply, or None if the stream was cut short or carried an error."""
        self.feed(b"\n")
        if self._broken or not self.finished:
            return None
        calls = {"tool_calls": self._calls, "function_call": self._legacy_call}
        return {"role": "assistant", "content": "".join(self._text)} | calls

    def _take(self, chunk: Body) -> None:
        self._broken |= bool(chunk.get("error"))
        if chunk.get("usage"):
            self.usage = _usage(chunk["usage"]).but(cut_off=self.usage.cut_off)
        if is_cut_off(chunk):
            self.usage = self.usage.but(cut_off=1)
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            self.finished |= bool(choice.get("finish_reason"))
            delta = choice.get("delta") or {}
            if isinstance(delta.get("content"), str):
                self._text.append(delta["content"])
            _extend(self._legacy_call, delta.get("function_call"))
            for piece in delta.get("tool_calls") or ():
                _extend(self._call_of(piece)["function"], piece.get("function"))

    def _call_of(self, piece: Body) -> Body:
        """Find the call that a piece belongs to. Some servers number every call 0, so a new id starts a new call."""
        index = piece.get("index") or 0
        if index not in self._by_index or piece.get("id") not in (None, "", self._by_index[index]["id"]):
            self._by_index[index] = {"id": piece.get("id"), "function": {}}
            self._calls.append(self._by_index[index])
        return self._by_index[index]


def _extend(function: dict[str, str], piece: Body | None) -> None:
    for key in ("name", "arguments") if piece else ():
        function[key] = function.get(key, "") + ((piece or {}).get(key) or "")


def _usage(counts: Any) -> Usage:
    found = (counts.get(key) if isinstance(counts, dict) else 0 for key in ("prompt_tokens", "completion_tokens"))
    tokens_in, tokens_out = (count if isinstance(count, int) else 0 for count in found)
    return Usage(calls=1, input_tokens=tokens_in, output_tokens=tokens_out, usd=None)
