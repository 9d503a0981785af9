from nightschool.traces.trace import Trace

USER = {"role": "user", "content": "Refund my order."}


def calling(*calls):
    drafts = [{"id": id, "function": {"name": name, "arguments": arguments}} for id, name, arguments in calls]
    return {"role": "assistant", "tool_calls": drafts}


def answer(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def test_an_openai_conversation_becomes_steps(load, results):
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {}}]},
        {"role": "assistant", "content": "Which order?"},
        USER,
        calling(("a", "get_order", "{}"), ("b", "refund", '{"order": 1}')),
        answer("b", "Error: too late"),
        answer("a", [{"type": "book", "id": 1}]),
    ]
    response = {"choices": [{"message": {"content": "Sorry."}}], "usage": {"prompt_tokens": 9}}
    request = {"model": "m", "messages": messages, "tools": [{"function": {"name": "refund"}}]}
    (trace,) = load({"request": request, "response": response, "metadata": {"task_id": 4}, "reward": "50%"})
    assert (trace.source, trace.task, trace.model, trace.score) == ("openai", "4", "m", 0.5)
    assert (trace.instructions, trace.opening, trace.conversation) == ("Be brief.", "Hi", True)
    assert [step.action for step in trace.steps] == ["said", "called", "stopped"]
    assert [call.writes for call in trace.steps[1].calls] == [False, True]
    assert results(trace) == [
        ("get_order()", '[{"type": "book", "id": 1}]', True),
        ("refund(order=1)", "Error: too late", False),
    ]
    assert (trace.ending, trace.usage.input_tokens, trace.usage.usd) == ("stopped", 9, None)
    assert [(tool.name, tool.writes) for tool in trace.tools] == [("refund", True)]


def test_the_users_parting_words_are_kept(load):
    messages = [USER, {"role": "assistant", "content": "Done."}, {"role": "user", "content": "It is not."}]
    reply, parting = load({"messages": messages})[0].steps
    assert (reply.action, parting.action, parting.user) == ("said", "stopped", ("It is not.",))


def test_a_repeated_id_pairs_with_the_nearest_unanswered_call(load, results):
    messages = [calling(("a", "lost", "")), calling(("a", "x", ""), ("a", "y", "")), answer("a", "1")]
    (trace,) = load({"messages": [USER, *messages, answer("a", "2"), answer("other", "3")]})
    assert results(trace) == [("x()", "1", True), ("y()", "2", True)]
    assert trace.ending == "unknown"


def test_malformed_arguments_and_legacy_calls_are_kept(load, results):
    legacy = {"role": "assistant", "function_call": {"name": "refund", "arguments": '{"order": '}}
    (trace,) = load({"messages": [USER, legacy, {"role": "function", "name": "refund", "content": "?"}]})
    assert results(trace) == [('refund({"order": )', "?", True)]


def test_anthropic_blocks_become_calls_and_results(load, results):
    reply = [
        {"type": "thinking", "thinking": "Hmm."},
        {"type": "text", "text": "Looking."},
        *({"type": "tool_use", "id": f"t{n}", "name": "find", "input": {"n": n}} for n in (1, 2)),
    ]
    found = [
        {"type": "tool_result", "tool_use_id": "t2", "content": "none", "is_error": True},
        {"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "one"}]},
    ]
    messages = [USER, {"role": "assistant", "content": reply}, {"role": "user", "content": found}]
    (trace,) = load({"system": [{"type": "text", "text": "Be brief."}], "messages": messages})
    assert (trace.source, trace.instructions, trace.conversation) == ("anthropic", "Be brief.", False)
    assert trace.steps[0].text == "Looking."
    assert results(trace) == [("find(n=1)", "one", True), ("find(n=2)", "none", False)]


def test_odd_characters_do_not_break_the_trace_even_inside_arguments(load, results):
    messages = [USER, calling(("a", "say", r'{"text": "\ud83d"}')), answer("a", "\0\udc00")]
    (trace,) = load({"messages": messages})
    stored = Trace.model_validate_json(trace.model_dump_json())
    assert results(stored) == [('say(text="\ufffd")', "\ufffd\ufffd", True)]


def test_nesting_is_limited_inside_arguments(load):
    (rejected,) = load({"messages": [USER, calling(("a", "f", '{"a":' * 300 + "1" + "}" * 300))]})
    assert "nested deeper" in rejected.reason
