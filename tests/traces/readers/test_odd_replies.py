from nightschool.traces.readers.dialects import to_chat
from nightschool.traces.readers.in_text import lifted, runs_code
from nightschool.traces.text_calls import calls_in

ACTION = "Action: look\nAction Input: 1\n"


def exchange(reply, answer):
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": answer}]


def test_two_actions_in_one_reply_are_two_calls():
    assert calls_in(ACTION + "Action: ship\nAction Input: 2") == [("look", {"input": "1"}), ("ship", {"input": "2"})]


def test_a_result_that_the_model_made_up_gives_way_to_the_real_one():
    history = lifted(exchange(f"{ACTION}Observation: fine", "Observation: lost"), code=False)
    assert [(message["role"], message["content"]) for message in history[1:]] == [("tool", "lost")]


def test_a_marker_in_capitals_shows_that_code_ran():
    assert runs_code(exchange("```bash\nls\n```", "OBSERVATION:\na.txt"))


def test_parts_are_read_beside_a_plain_content_and_a_providers_own_call_is_counted_as_unread():
    invocation = {"toolCallId": "a", "toolName": "ship", "args": {}, "state": "result", "result": "Sent."}
    message = {
        "role": "assistant",
        "content": "Done",
        "parts": [{"type": "tool-invocation", "toolInvocation": invocation}],
    }
    assert to_chat([message])[0]["tool_calls"][0]["function"]["name"] == "ship"
    assert to_chat([{"type": "mcp_call", "id": "m", "name": "ship"}])[0]["unread"] == 1
