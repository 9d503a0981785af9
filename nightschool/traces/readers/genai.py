"""Reads OpenTelemetry GenAI spans. By version, they keep messages in attributes, in events or in flattened keys."""

from dataclasses import replace
from typing import Any

from nightschool.traces.chat import Message
from nightschool.traces.readers.dialects import replies, to_chat
from nightschool.traces.readers.fields import first, mapping, number, sequence, usage
from nightschool.traces.readers.otlp import attributes, listed, under
from nightschool.traces.readers.spans import Span

_MODEL_CALLS = ("chat", "text_completion", "generate_content")


def read(span: Span, values: dict[str, Any], raw: dict[str, Any]) -> Span:
    operation = values.get("gen_ai.operation.name")
    inputs: list[Message] = []
    outputs: list[Message] = []
    for event in map(mapping, sequence(first(raw, "events", "span_events"))):
        name, body = str(first(event, "name", "event_name")), attributes(event.get("attributes"))
        body = mapping(body.get("gen_ai.event.content")) or body
        if name == "gen_ai.choice":
            # Further choices are samples that the agent did not use.
            outputs += [] if number(body.get("index")) else replies(body.get("message"))
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            (outputs if outputs else inputs).extend(to_chat([{"role": name.split(".")[1], **body}]))
        elif name.startswith("gen_ai."):
            values = body | values
    if operation == "execute_tool" or (not operation and "gen_ai.tool.name" in values):
        return replace(
            span,
            kind="tool",
            name=str(values.get("gen_ai.tool.name") or span.name.removeprefix("execute_tool ")),
            call_id=str(values.get("gen_ai.tool.call.id") or ""),
            arguments=first(values, "gen_ai.tool.call.arguments", "tool_arguments"),
            result=first(values, "gen_ai.tool.call.result", "tool_response"),
        )
    inputs = inputs or to_chat(sequence(first(values, "gen_ai.input.messages", "gen_ai.prompt")))
    inputs = inputs or to_chat([_unflatten(item, "user") for item in listed(values, "gen_ai.prompt")])
    outputs = outputs or replies(first(values, "gen_ai.output.messages", "gen_ai.completion"))
    outputs = outputs or to_chat([_unflatten(m, "assistant") for m in listed(values, "gen_ai.completion")[:1]])
    model = str(first(values, "gen_ai.response.model", "gen_ai.request.model") or "")
    if operation not in _MODEL_CALLS and (operation or not (model or outputs)):
        return span
    if system := values.get("gen_ai.system_instructions"):
        inputs = to_chat([{"role": "system", "content": sequence(system) or system}]) + inputs
    functions = listed(values, "llm.request.functions")
    return replace(
        span,
        kind="model",
        inputs=inputs,
        outputs=outputs,
        model=model,
        tools=sequence(values.get("gen_ai.tool.definitions"))
        or [function | {"parameters": mapping(function.get("parameters"))} for function in functions],
        usage=usage(under(values, "gen_ai.usage."), first(values, "gen_ai.usage.cost", "operation.cost")),
    )


def _unflatten(item: dict[str, Any], role: str) -> dict[str, Any]:
    calls = [draft | under(draft, "function.") for draft in listed(item, "tool_calls")]
    return {"role": role, **item, "tool_calls": calls, "function_call": under(item, "function_call.")}
