import json

import pytest
from backports.zstd import zipfile

from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import read
from tests.traces.readers.samples import (
    ANSWER,
    ASK,
    DIALECTS,
    ENVELOPES,
    INSPECT_SAMPLE,
    LOGS,
    REPLY,
    TRACE,
    USER,
    claude,
    codex,
    in_text,
    observation,
    said,
)


@pytest.fixture
def is_the_episode(results):
    def check(items):
        (trace,) = items
        assert [text for step in trace.steps for text in step.user] == [ASK]
        assert [len(step.calls) for step in trace.steps] == [1, 0]
        assert (results(trace), trace.steps[-1].text) == ([("sky(at=1)", "sun", True)], ANSWER)

    return check


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("envelope", ENVELOPES)
def test_any_dialect_works_in_any_envelope(load, is_the_episode, envelope, dialect):
    is_the_episode(load(*ENVELOPES[envelope](DIALECTS[dialect])))


@pytest.mark.parametrize("log", LOGS)
def test_each_log_gives_the_episode_whatever_the_order_of_its_keys(load, is_the_episode, log):
    is_the_episode(load(*LOGS[log]))
    is_the_episode(load(*LOGS[log], ""))
    backwards = json.loads(json.dumps(LOGS[log]), object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    is_the_episode(load(*backwards))


@pytest.mark.parametrize(
    "failure",
    [
        said("user", {"toolResult": {"toolUseId": "c", "status": "error", "content": [{"text": "Fog."}]}}),
        said("user", {"functionResponse": {"name": "sky", "response": {"error": "Fog."}}}),
        said("tool", {"type": "tool-result", "toolCallId": "c", "output": {"type": "error-text", "value": "Fog."}}),
        {"role": "tool", "tool_call_id": "c", "content": "", "error": {"message": "Fog."}},
        {"role": "tool", "tool_call_id": "c", "content": {"reply_status": "Error", "message": "Fog."}},
    ],
)
def test_each_dialect_s_error_is_an_error(load, results, failure):
    ((_, content, ok),) = results(load([*DIALECTS["chat"][:2], failure])[0])
    assert ("Fog." in content, ok) == (True, False)


def test_a_block_of_code_is_a_call_only_if_its_output_follows(load, results):
    ran, shown = load(*(in_text("```bash\nls a\n```", then) for then in ("<returncode>2</returncode>", "Thanks.")))
    assert results(ran) == [('bash(command="ls a")', "<returncode>2</returncode>", False)]
    assert (shown.steps[0].calls, shown.steps[1].user) == ((), ("Thanks.",))


def test_function_tags_are_calls(load, results):
    (trace,) = load(in_text("<function=sky>\n<parameter=at>\n1\n</parameter>\n</function>", "sun"))
    assert results(trace) == [('sky(at="1")', "sun", True)]


def test_the_swe_agents_give_their_commands_task_and_ending(write, results):
    history = [USER, {"role": "assistant", "content": "Look.", "action": "ls\n"}]
    full = {"history": history, "trajectory": [{"observation": "a"}], "info": {"exit_status": "submitted (exit_cost)"}}
    messages = [*in_text("```bash\nls\n```", "a"), {"role": "exit", "content": ""}]
    mini = {"trajectory_format": "mini-swe-agent-1", "instance_id": "bug-2", "messages": messages}
    write("logs/bug-2.traj.json", mini)
    traces = list(read([write("logs/bug-1.traj", full).parent], Conventions()))
    assert [(trace.task, trace.ending) for trace in traces] == [("bug-1", "step_limit"), ("bug-2", "stopped")]
    assert [results(trace) for trace in traces] == [[('bash(command="ls")', "a", True)]] * 2


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
def test_an_eval_archive_gives_its_samples_without_the_gold_answer(tmp_path, is_the_episode, compression):
    with zipfile.ZipFile(path := tmp_path / "run.eval", "w", compression) as archive:
        archive.writestr("samples/7_epoch_1.json", json.dumps(INSPECT_SAMPLE))
        archive.writestr("header.json", json.dumps({"eval": {"task": "weather", "model": "m"}}))
    is_the_episode(traces := list(read([tmp_path], Conventions())))
    assert (traces[0].task, traces[0].seed, traces[0].model, traces[0].score) == ("weather/7", 1, "m", 0.5)
    assert "gold" not in traces[0].model_dump_json()
    path.write_bytes(path.read_bytes()[:-30])
    assert "damaged" in next(read([path], Conventions())).reason


def test_an_archive_of_filler_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "run.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("samples/1.json", " " * 20_000_000)
    assert "expands more than" in next(read([path], Conventions())).reason


def test_a_folder_of_openhands_events_is_one_episode(tmp_path, write, is_the_episode):
    for number, event in zip((0, 1, 2, 9, 10, 11), LOGS["openhands"][0], strict=True):
        write(f"session/events/{number}.json", event)
    is_the_episode(read([tmp_path], Conventions()))


def test_a_torn_line_does_not_split_a_session_and_a_new_session_does(load):
    lines = [
        claude(0, USER),
        '{"torn',
        claude(1, REPLY),
        *(claude(n, m, sessionId="b") for n, m in enumerate((USER, REPLY))),
    ]
    torn, first, second = load(*lines)
    assert (torn.line, first.id, first.opening, second.opening) == (2, TRACE, ASK, ASK)


def test_the_blocks_of_one_claude_reply_are_one_step_and_a_sub_agent_s_prompt_is_not_the_user_s(load):
    uses = (said("assistant", {"type": "tool_use", "id": f"c{n}", "name": "sky", "input": {}}) for n in (1, 2))
    lines = [claude(n, use | {"id": "reply"}) for n, use in enumerate(uses, 1)]
    (trace,) = load(claude(0, USER), *lines, claude(3, USER | {"content": "Go."}, isSidechain=True), claude(4, REPLY))
    assert [(step.user, len(step.calls)) for step in trace.steps] == [((ASK,), 2), ((), 0)]


@pytest.mark.parametrize(
    ("output", "ok"),
    [
        ('{"output": "x", "metadata": {"exit_code": 1}}', False),
        ("Exit code: 2\nOutput:\nx", False),
        ("Exit code: 0", True),
    ],
)
def test_codex_s_exit_status_says_whether_a_command_failed(load, results, output, ok):
    ask, call, answer, _ = DIALECTS["responses"]
    (trace,) = load(*map(codex, (ask, call, answer | {"output": output})))
    assert results(trace)[0][2] is ok


def test_langfuse_observations_of_one_session_are_one_episode(load):
    turns = [observation(n, input=f"Q{n}", output=f"A{n}", traceId=f"t{n}", sessionId="talk") for n in (1, 2)]
    (trace,) = load({"data": turns})
    assert (trace.task, [step.user for step in trace.steps]) == ("talk", [("Q1",), ("Q2",)])
