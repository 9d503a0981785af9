import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import openai
import pytest

ROOT = Path(__file__).parents[2]
RELAY = [sys.executable, "-m", "benchmarks.relay"]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
QUESTION = [{"role": "user", "content": "Is it warm in Zürich?"}]


def relay(*arguments, text=""):
    return subprocess.run([*RELAY, *map(str, arguments)], input=text, capture_output=True, text=True, cwd=ROOT)


@contextmanager
def served(folder, *flags):
    with subprocess.Popen([*RELAY, "serve", folder, "--port", "0", *flags], stdout=subprocess.PIPE, cwd=ROOT) as server:
        try:
            yield openai.OpenAI(base_url=server.stdout.readline().decode().strip(), api_key="none", max_retries=0)
        finally:
            server.kill()


def tool_loop(client, seed):
    drafted = client.chat.completions.create(model="m", messages=QUESTION, tools=TOOLS, seed=seed).choices[0].message
    result = {"role": "tool", "tool_call_id": drafted.tool_calls[0].id, "content": "31 degrees"}
    messages = [*QUESTION, drafted.model_dump(exclude_none=True), result]
    final = client.chat.completions.create(model="m", messages=messages, tools=TOOLS, seed=seed)
    return json.loads(drafted.tool_calls[0].function.arguments), final.choices[0].message.content


def test_a_tool_loop_is_answered_through_the_folder_and_can_be_repeated_without_its_answerer(tmp_path):
    with ThreadPoolExecutor() as pool, served(tmp_path) as client:
        asked = pool.submit(tool_loop, client, 1)
        first = relay("next", tmp_path, "--wait", 60).stdout
        assert "Zürich" in first and '"weather"' in first
        name = first.split()[1]
        for text, complaint in [('{"tool_calls": [{"name": "rm"}]}', "offers no tool 'rm'"), ("{", "cannot be read")]:
            refused = relay("reply", tmp_path, name, "--json", text=text)
            assert refused.returncode == 2 and complaint in refused.stderr
        relay("reply", tmp_path, name, "--json", text='{"tool_calls": [{"name": "weather", "arguments": {"in": "Z"}}]}')
        second = relay("next", tmp_path, "--wait", 60).stdout
        assert "31 degrees" in second and "Zürich" not in second
        relay("reply", tmp_path, second.split()[1], text="Yes.\n")
        assert asked.result(60) == ({"in": "Z"}, "Yes.")

    with served(tmp_path, "--replay") as client:
        assert tool_loop(client, 2) == ({"in": "Z"}, "Yes.")
        for request, complaint in [
            ({"messages": QUESTION}, "was recorded"),
            ({"messages": []}, "list of messages"),
            ({"messages": QUESTION, "stream": True}, "does not stream"),
            ({"messages": QUESTION, "extra_headers": {"Origin": "null"}}, "web pages"),
        ]:
            with pytest.raises(openai.APIStatusError, match=complaint):
                client.chat.completions.create(model="m", **request)
    assert relay("next", tmp_path).stdout == "No request is waiting.\n"


def test_a_reply_that_is_written_by_hand_counts_once_it_is_whole(tmp_path):
    with ThreadPoolExecutor() as pool, served(tmp_path) as client:
        asked = pool.submit(client.chat.completions.create, model="m", messages=QUESTION)
        path = tmp_path / "replies" / f"{relay('next', tmp_path, '--wait', 60).stdout.split()[1]}.json"
        path.parent.mkdir()
        path.write_text('{"content": "Ye')
        with pytest.raises(TimeoutError):
            asked.result(0.5)
        assert path.stem in relay("next", tmp_path).stdout
        path.write_text('{"content": "Yes."}', encoding="utf-8-sig")
        assert asked.result(60).choices[0].message.content == "Yes."
