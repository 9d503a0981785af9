"""Reads LangSmith runs, which are exported one by one or as a tree under `child_runs`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nightschool.traces.readers.fields import first, mapping, moment, sequence, usage
from nightschool.traces.readers.payloads import tools
from nightschool.traces.readers.spans.span import Span
from nightschool.traces.scores import parse_name


def matches(record: dict[str, Any]) -> bool:
    return "run_type" in record or "dotted_order" in record


def runs_in(run: dict[str, Any]) -> Iterator[dict[str, Any]]:
    run = run | {"id": first(run, "id", "run_id")}
    # The first part of `dotted_order` is the root's starting time and id.
    root = str(run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    run["trace_id"] = first(run, "trace_id") or root or first(run, "parent_run_id", "id")
    yield run
    for child in map(mapping, sequence(run.get("child_runs"))):
        yield from runs_in(child | {"trace_id": run["trace_id"], "parent_run_id": run["id"]})


def outline(run: dict[str, Any]) -> Span:
    metadata = _metadata(run)
    return Span(
        source="langsmith",
        trace=parse_name(run["trace_id"]),
        id=parse_name(run["id"]),
        parent=parse_name(run.get("parent_run_id")),
        kind="tool" if run.get("run_type") == "tool" else "other" if run.get("parent_run_id") else "agent",
        name=str(run.get("name") or ""),
        # A run's own `session_id` is its project. Only the metadata names a conversation.
        conversation=parse_name(first(metadata, "thread_id", "session_id", "conversation_id")),
        task=parse_name(metadata.get("task_id") or run.get("reference_example_id")),
        start=moment(run.get("start_time")),
        end=moment(run.get("end_time")),
        error=str(run.get("error") or ""),
    )


def read(span: Span, run: dict[str, Any]) -> Span:
    inputs, outputs = run.get("inputs"), run.get("outputs")
    if run.get("run_type") == "llm":
        span = span.as_model_call(inputs, outputs)
        settings = mapping(mapping(run.get("extra")).get("invocation_params"))
        model = _metadata(run).get("ls_model_name") or first(settings, "model", "model_name")
        used = usage(run, run.get("total_cost"))
        return replace(span, model=str(model or ""), tools=span.tools or tools(settings), usage=used)
    body = mapping(outputs)
    outputs = body["output"] if body.keys() == {"output"} else outputs
    if "run_type" not in run:  # The client posts a run when it starts, and patches it when it ends.
        return replace(span, kind="update", result=outputs)
    # An inner chain's input and output repeat the whole state of its graph.
    return span if span.kind == "other" else span.with_work(inputs, outputs)


def _metadata(run: dict[str, Any]) -> dict[str, Any]:
    return mapping(mapping(run.get("extra")).get("metadata") or first(run, "metadata", "custom_metadata"))
