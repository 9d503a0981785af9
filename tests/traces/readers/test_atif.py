import pytest

from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import read

ASK = {"source": "user", "message": "Make a file."}
TOUCH = {
    "source": "agent",
    "tool_calls": [{"tool_call_id": "c", "function_name": "bash", "arguments": {"run": "touch a"}}],
    "observation": {"results": [{"source_call_id": "c", "content": "ok"}]},
    "metrics": {"prompt_tokens": 5, "completion_tokens": 2, "cost_usd": 0.5},
}


def trajectory(*steps, **fields):
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": {}, "steps": steps, **fields}


@pytest.mark.parametrize(("name", "reward"), [("reward.txt", "0.5\n"), ("reward.json", {"solved": 0.5})])
def test_a_harbor_trial_is_one_scored_episode(tmp_path, write, results, name, reward):
    write("t/agent/trajectory.json", trajectory(ASK, TOUCH, continued_trajectory_ref="trajectory.cont-1.json"))
    done = {"source": "agent", "message": "Done."}
    write("t/agent/trajectory.cont-1.json", trajectory(TOUCH | {"is_copied_context": True}, done))
    write("t/agent/trajectory.summarization-1-summary.json", trajectory(ASK, done))
    write("t/result.json", {"task_name": "make-file"})
    write(f"t/verifier/{name}", reward)
    (trace,) = read([tmp_path], Conventions())
    assert (trace.task, trace.score, trace.usage.tokens, trace.usage.usd) == ("make-file", 0.5, 7, 0.5)
    assert [step.action for step in trace.steps] == ["called", "stopped"]
    assert results(trace) == [('bash(run="touch a")', "ok", True)]


@pytest.mark.parametrize(("reference", "cause"), [("../outside.json", "is missing"), ("a.json", "loop back")])
def test_a_continuation_must_be_another_file_in_the_same_folder(write, reference, cause):
    write("outside.json", trajectory(TOUCH))
    path = write("in/a.json", trajectory(ASK, TOUCH, continued_trajectory_ref=reference))
    (rejected,) = read([path], Conventions())
    assert cause in rejected.reason
