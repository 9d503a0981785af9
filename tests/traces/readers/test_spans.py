import base64
import json

import pytest

TRACE = "5b8efff798038103d269b633813fc60c"
ASK = {"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}
CALL = {
    "role": "assistant",
    "parts": [{"type": "tool_call", "id": "c", "name": "sky", "arguments": {"at": 1}}],
}
RESULT = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "sun"}]}
REPLY = {"role": "assistant", "parts": [{"type": "text", "content": "Sunny."}]}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "sky", "gen_ai.tool.call.result": "sun"}


def span(number, attributes, parent=None, **fields):
    ids = {"trace_id": TRACE, "span_id": f"s{number}", "parent_span_id": parent and f"s{parent}"}
    return {**ids, "start_time": number, "attributes": attributes, **fields}


def chat(inputs, output):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps([output]),
        "gen_ai.usage.input_tokens": "10",
    }


def typed(flat):
    return {
        "traceId": base64.b64encode(bytes.fromhex(TRACE)).decode(),
        "spanId": flat["span_id"],
        "parentSpanId": flat["parent_span_id"],
        "startTimeUnixNano": str(flat["start_time"]),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in flat["attributes"].items()],
    }


@pytest.mark.parametrize("envelope", [None, "resourceSpans", "batches"])
def test_spans_that_repeat_each_other_give_each_call_once(load, results, envelope):
    spans = [
        span(5, chat([ASK, CALL, RESULT], REPLY)),
        span(4, TOOL, parent=3),
        span(3, TOOL),
        span(2, chat([ASK], CALL), parent=1),
        span(1, chat([ASK], CALL)),
    ]
    (trace,) = load(*({envelope: [{"scopeSpans": [{"spans": [typed(s)]}]}]} if envelope else s for s in spans))
    assert (trace.id, trace.source, trace.usage.input_tokens) == (TRACE, "otel", 20)
    assert [(step.user, len(step.calls), step.text) for step in trace.steps] == [
        (("Weather?",), 1, ""),
        ((), 0, "Sunny."),
    ]
    assert results(trace) == [("sky(at=1)", "sun", True)]


def test_the_turns_of_a_conversation_are_one_episode_even_when_the_user_repeats(load):
    talk = {"gen_ai.conversation.id": "talk"}
    (trace,) = load(span(1, chat([ASK], REPLY) | talk), span(2, chat([ASK, REPLY, ASK], REPLY) | talk, trace_id="next"))
    assert [(step.user, step.text) for step in trace.steps] == [(("Weather?",), "Sunny.")] * 2
    assert (trace.task, trace.conversation) == ("talk", True)


def test_events_and_flattened_keys_carry_messages_too(load, results):
    call = {"id": "c", "function": {"name": "sky", "arguments": "{}"}}
    events = [
        {"name": "gen_ai.user.message", "attributes": {"content": "Weather?"}},
        {
            "name": "gen_ai.choice",
            "attributes": {"index": "0", "message": json.dumps({"tool_calls": [call]})},
        },
    ]
    flattened = {
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Weather?",
        "gen_ai.completion.0.tool_calls.0.id": "c",
        "gen_ai.completion.0.tool_calls.0.name": "sky",
    }
    failed = span(2, TOOL | {"gen_ai.tool.call.id": "c"}, status={"code": 2})
    for first in (span(1, {}, events=events), span(1, flattened)):
        (trace,) = load(first, failed)
        assert (trace.opening, results(trace)) == ("Weather?", [("sky()", "sun", False)])


def test_spans_without_content_say_that_capture_was_off(load):
    (rejected,) = load(span(1, {"gen_ai.operation.name": "chat"}), span(2, {"url": "/"}, trace_id="web"))
    assert rejected.whole_file
    assert "content capture was off" in rejected.reason


def test_a_bad_span_costs_only_its_own_episode(load):
    bad = typed(span(1, chat([{"role": "narrator"}], REPLY))) | {"traceId": "bad"}
    trace, rejected = load({"resourceSpans": [{"scopeSpans": [{"spans": [bad, typed(span(2, chat([ASK], REPLY)))]}]}]})
    assert (trace.id, "'narrator'" in rejected.reason) == (TRACE, True)


def test_a_failed_model_call_is_not_a_task_failure(load):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": [ASK], "error.type": "timeout"}
    (trace,) = load(span(1, attributes))
    assert (trace.missing, trace.error) == (True, "timeout")


def test_openinference_sorts_by_number_and_pairs_tools_by_arguments(load, results):
    model = {"openinference.span.kind": "LLM"}
    for n in range(11):
        model[f"llm.input_messages.{n}.message.contents.0.message_content.text"] = str(n)
    for n in range(2):
        prefix = f"llm.output_messages.0.message.tool_calls.{n}.tool_call"
        model |= {f"{prefix}.id": f"c{n}", f"{prefix}.function.name": "sky"}
        model[f"{prefix}.function.arguments"] = f'{{"at": {n}}}'
    tool = {"openinference.span.kind": "TOOL", "tool.name": "sky"}
    (trace,) = load(
        span(1, dict(sorted(model.items()))),
        span(2, tool | {"input.value": '{"at":1}', "output.value": "rain"}),
        span(3, tool | {"input.value": '{"at":0}', "output.value": "sun"}),
    )
    assert (trace.source, trace.steps[0].user) == ("openinference", tuple(map(str, range(11))))
    assert results(trace) == [("sky(at=0)", "sun", True), ("sky(at=1)", "rain", True)]


OBSERVATIONS = [
    {
        "id": "b",
        "traceId": TRACE,
        "type": "SPAN",
        "name": "sky",
        "startTime": "2025-01-01T10:00:01Z",
        "output": "sun",
    },
    {
        "id": "a",
        "traceId": TRACE,
        "type": "GENERATION",
        "startTime": "2025-01-01T10:00:00Z",
        "input": json.dumps([ASK, {"role": "tool", "content": {"function": {"name": "sky"}}}]),
        "output": {"output": [{"type": "function_call", "call_id": "c", "name": "sky", "arguments": "{}"}]},
    },
]


def test_langfuse_gives_the_same_episode_nested_or_flat(load, results):
    (nested,) = load({"data": [{"id": TRACE, "observations": OBSERVATIONS}]})
    assert load(*OBSERVATIONS) == [nested]
    assert (nested.id, [tool.name for tool in nested.tools]) == (TRACE, ["sky"])
    assert results(nested) == [("sky()", "sun", True)]


@pytest.mark.parametrize(("name", "score"), [(None, None), ("solved", 0), ("absent", None)])
def test_a_langfuse_score_is_used_only_by_name(load, name, score):
    scores = [{"name": "toxicity", "value": 0.9}, {"name": "solved", "value": 0}]
    (trace,) = load({"trace": {"id": TRACE, "scores": scores}, "observations": OBSERVATIONS}, score_name=name)
    assert trace.score == score
