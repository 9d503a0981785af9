import asyncio
import fcntl
import json
import sys

import pytest

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.config import BudgetConfig
from nightschool.contract import Task
from nightschool.envs.command_runner import CommandRunner
from nightschool.envs.task_file import read_tasks
from nightschool.errors import BadInput
from nightschool.llm.budget import Budget
from nightschool.llm.failures import ModelDown
from nightschool.llm.model import connect
from nightschool.traces.trace import Trace
from tests.support.server import Raw, call
from tests.support.workspaces import make_workspace, night

PROMPT = "Close ticket 1. $(touch hacked); `touch hacked`"
AGENT = r"""
import json, os, socket, sys
task = json.load(sys.stdin)
def chat(url=os.environ["OPENAI_BASE_URL"], **fields):
    _, _, address, path = url.split("/", 3)
    body = json.dumps({"messages": [{"role": "user", "content": task["prompt"]}], **fields})
    with socket.create_connection(address.split(":")) as link:
        link.sendall(f"POST /{path}/chat/completions HTTP/1.0\r\nHost: {address}\r\n".encode())
        link.sendall(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        head, _, chat.answer = link.makefile().read().partition("\n\n")
        return int(head.split()[1])
"""
PRICES = {"input_usd_per_million": 1000, "output_usd_per_million": 1000}


@pytest.fixture
def home(tmp_path, server):
    def make(script="", agent=None, **command):
        (tmp_path / "agent.py").write_text(AGENT + script)
        (tmp_path / "tasks.jsonl").write_text(json.dumps({"id": "t", "prompt": PROMPT, "tier": 2}))
        command = {"run": [sys.executable, "-S", "agent.py"], "tasks": "tasks.jsonl", "sandboxed": True} | command
        return make_workspace(tmp_path, server.url, "command", command=command, agent=agent or {})

    return make


def run(workspace, **budget):
    async def episode(runner, model):
        async with runner.running(model):
            return await runner.run(runner.tasks[0], Version.of(Memory()), Trace(id="e", seed=7), model)

    with connect(workspace.config.agent, workspace.root) as model:
        model.budget = Budget(BudgetConfig(**budget))
        return asyncio.run(episode(CommandRunner(workspace), model))


def test_the_command_gets_its_task_as_data_and_is_scored_by_its_last_line(home, server):
    script = (
        "chat(seed=1); print('noise'); print(json.dumps({'score': 0.5, 'feedback': json.dumps(task)}), end='\\r\\n\\n')"
    )
    workspace = home(script, PRICES)
    trace = run(workspace)
    assert (trace.id, trace.ending, trace.score) == ("e", "stopped", 0.5)
    assert json.loads(trace.feedback) == {"id": "t", "prompt": PROMPT, "data": {"tier": 2}, "seed": 7}
    assert server.requests[0]["seed"] == 7
    assert trace.usage.usd == pytest.approx(trace.usage.tokens / 1000)
    assert not (workspace.root / "hacked").exists()


def test_in_a_night_too_the_upstream_gets_exactly_what_the_client_sent(home, server):
    messages = [
        {"role": "developer", "content": [{"type": "text", "text": "Help.", "cache_control": {"type": "ephemeral"}}]},
        call("close", ticket=1) | {"refusal": None},
        {"role": "tool", "tool_call_id": "call_1", "content": "", "odd": 1},
    ]
    fields = {"messages": messages, "mock_response": "not for litellm", "reasoning_effort": "low"}
    assert run(home(f"chat(**{fields!r}); print(1)")).score == 1
    assert server.requests == [fields | {"model": "scripted", "seed": 7}]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("chat(); print(1); sys.exit('no database')", "code 1: no database"),
        ("chat(); print('All good.')", "'All good.' is not a number"),
        ("chat(); print(5)", "outside 0 to 1"),
        ("print(1)", "sent no chat completion"),
        ("assert chat(os.environ['NIGHTSCHOOL_URL'].rsplit('/', 2)[0] + '/e/v1') == 404; print(1)", "sent no chat"),
    ],
)
def test_a_broken_command_is_no_failure_of_the_task(home, script, cause):
    trace = run(home(script))
    assert (trace.ending, trace.score) == ("environment_error", None)
    assert cause in trace.error


def test_the_time_limit_ends_the_commands_children_too(home):
    script = "import fcntl, time\nheld = open('lock', 'w'); fcntl.flock(held, fcntl.LOCK_EX); os.fork(); time.sleep(20)"
    workspace = home(script + "; open('survived', 'w')", timeout=1.5)
    assert "command.timeout" in run(workspace).error
    with (workspace.root / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Returns when every holder is gone.
    assert not (workspace.root / "survived").exists()


def test_an_upstream_failure_is_infrastructure_whatever_the_command_prints(home, server):
    server.script = lambda _: Raw(422)
    trace = run(home("chat(); print(0)"))
    assert (trace.ending, trace.score) == ("infrastructure_error", None)


def test_a_full_context_is_the_agents_failure(home, server):
    server.script = lambda _: Raw(400, '{"error": {"message": "the request exceeds the available context size"}}')
    trace = run(home("assert chat() == 200"))
    assert (trace.ending, trace.score) == ("agent_error", 0)


def test_a_wrong_key_ends_the_night(home, server):
    server.script = lambda _: Raw(401)
    with pytest.raises(ModelDown, match="API key"):
        run(home("chat(); print(0)"))


def test_the_budget_holds_before_a_call(home, server):
    assert run(home("chat(); print(0)", PRICES), max_usd=0.01).ending == "out_of_budget"
    assert server.requests == []


def test_an_agent_that_never_stops_fails_at_the_step_limit(home, server):
    trace = run(home("while True: assert chat() == 200", {"max_steps": 3}))
    assert (trace.ending, trace.score, len(server.requests)) == ("step_limit", 0, 3)


@pytest.mark.slow
def test_a_night_learns_from_the_command_and_gates_a_patch_on_it(home):
    script = """
tools = [{"type": "function", "function": {"name": "close", "parameters": {"properties": {"ticket": {}}}}}]
messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": task["prompt"]}]
while chat(messages=messages, tools=tools):
    if not (reply := json.loads(chat.answer)["choices"][0]["message"])["tool_calls"]:
        break
    messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Closed."}]
print(len(messages) == 8)
"""
    workspace = home(script)
    prompts = (" ".join(f"Close ticket {3 * n + i}." for i in range(3)) for n in range(10, 34))
    rows = (f"{n},{prompt},{'train' if n < 4 else 'heldout'}" for n, prompt in enumerate(prompts))
    (workspace.root / "tasks.jsonl").write_text("\n".join(["id,prompt,split", *rows]))
    assert [patch.status for patch in night(workspace).proposals] == ["pending"]


def test_editing_the_agent_changes_its_description(home):
    before, after = (asyncio.run(CommandRunner(home(script)).describe([])) for script in ("", "# new"))
    assert before != after


@pytest.mark.parametrize(
    ("command", "cause"),
    [({"sandboxed": False}, "sandboxed = true"), ({"run": ["python agent.py"]}, "No shell"), ({"tasks": "x"}, "path")],
)
def test_a_bad_command_table_exits_2(home, cli, command, cause):
    result = cli("evaluate", "--workspace", home(**command).root)
    assert (result.code, cause in result.err) == (2, True)


def test_a_spreadsheets_task_file_reads_like_a_clean_one(tmp_path):
    text = '\ufeffMy tasks\r\n\r\nTask ID;Prompt;Split;Data;tier\r\n7;"Close; now.";Held-out;"{""a"": 1}";gold\r\n'
    (path := tmp_path / "tasks.csv").write_bytes(text.encode())
    assert read_tasks(path) == [Task("7", "Close; now.", split="heldout", data={"tier": "gold", "a": 1})]


@pytest.mark.parametrize(
    ("row", "cause"), [("b,,train,", "no `prompt`"), ("b,Hi,dev,", "split 'dev'"), ("b,Hi,,[1]", "JSON object")]
)
def test_a_bad_task_is_named_by_its_line(tmp_path, row, cause):
    (path := tmp_path / "tasks.csv").write_text(f"id,prompt,split,data\na,Hi,,\n{row}\n")
    with pytest.raises(BadInput, match=f"line 3: .*{cause}"):
        read_tasks(path)


@pytest.mark.parametrize(
    "script", ["sys.exit('sk-' + 'aB3' * 200)", "print('The key that I was given: sk-' + 'aB3' * 20)"]
)
def test_no_part_of_a_key_in_the_commands_output_is_kept(home, script):
    trace = run(home(script))
    assert (trace.ending, "aB3" in trace.error) == ("environment_error", False)
