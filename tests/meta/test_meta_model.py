"""The meta model is scripted here: these test what it is sent and what is done with its replies."""

import json

import pytest

from nightschool import Episode
from nightschool.envs.order_desk import OrderDesk
from nightschool.review.decisions import approve
from nightschool.store.database import transaction
from nightschool.store.rows import Row
from nightschool.traces.trace import Step, Trace
from tests.support.coach import coach
from tests.support.server import ScriptedServer, call, say
from tests.support.workspaces import make_workspace, night


def diagnosed(workspace, cli, *replies):
    """Ingests four failures and a pass, and gives what `diagnose` prints when the meta model sends these replies."""
    with (workspace / "log.jsonl").open("w") as log:
        for number, score in enumerate((0, 0, 0.5, 0, 1)):
            messages = [{"role": "user", "content": f"Refund order {number}."}, say("Done.")]
            print(json.dumps({"messages": messages, "score": score, "task_id": f"t{number}"}), file=log)
    script = iter(replies)
    with ScriptedServer(lambda _: next(script, say("Hmm."))) as meta:
        make_workspace(workspace, meta.url, None, meta={"model": "openai/meta", "api_base": meta.url, "max_steps": 6})
        cli("ingest", workspace / "log.jsonl", "--workspace", workspace)
        return cli("diagnose", "--json", "--workspace", workspace).json, meta.requests


def cause(summary, *episodes, component="skills"):
    cases = [{"episode": episode, "step": 0, "mistake": f"{summary} in {episode}"} for episode in episodes]
    return call("name_cause", summary=summary, component=component, episodes=cases)


def test_diagnose_gives_each_failure_the_last_cause_that_named_it_and_ranks_by_lost_score(tmp_path, cli):
    replies = cause("Lazy", "E1", "E3"), cause("Rash", "E1", "E2"), cause("Rash", "E4"), call("finish")
    found, requests = diagnosed(tmp_path, cli, *replies)
    assert [(c["summary"], c["episodes"], c["lost"]) for c in found["clusters"]] == [("Rash", 3, 3), ("Lazy", 1, 0.5)]
    assert [(c["task"], c["mistake"]) for c in found["clusters"][1]["citations"]] == [("t2", "Lazy in E3")]
    assert len(requests) == 4 and "try_draft" not in json.dumps(requests[0]["tools"])


def test_a_bad_cause_is_sent_back_and_unexplained_failures_keep_the_detectors_clusters(tmp_path, cli):
    replies = cause("Passed", "E5"), cause("Vague", "E1", component="not memory"), cause("Lazy", "E1")
    found, requests = diagnosed(tmp_path, cli, *replies)
    assert "did not fail" in requests[1]["messages"][-1]["content"]
    assert "needs a cause" in requests[2]["messages"][-1]["content"]
    assert [c["author"] for c in found["clusters"]][:2] == ["openai/meta", "detectors"]
    assert "1 of 4 failures, and stopped because meta.max_steps (6) is used up" in found["notes"][-1]


@pytest.mark.slow
def test_no_held_out_or_test_text_reaches_the_meta_model(tmp_path, server):
    sealed = [task for task in OrderDesk(train=8, heldout=20, test=6).tasks() if task.split != "train"]
    with ScriptedServer(coach) as meta:
        workspace = make_workspace(tmp_path, server.url, meta={"model": "openai/meta", "api_base": meta.url})
        # Production has met sealed tasks too: by id, word for word, and inside a longer message.
        for number, task in enumerate(sealed):
            text = (f"Unlike its prompt, {task.id}.", task.prompt.upper(), f"Hello. {task.prompt} Bye.")[number % 3]
            episode = Episode.open(workspace.root, task="" if number % 3 else task.id)
            episode.prepare([{"role": "user", "content": text}])
            episode.review(say("Done."))
            episode.finish(0)
        first = night(workspace)
        approve(workspace, first.proposals[0].id, "Ada", "")
        second = night(workspace)  # By now the store holds held-out rollouts as well.
    assert [(p.author, p.status) for p in first.proposals] == [("openai/meta", "pending")]
    assert max(first.run.failures, second.run.failures) <= 8
    sent = json.dumps(meta.requests).lower()
    assert "submit_probes" in sent
    assert any(task.prompt.lower() in sent for task in OrderDesk(train=8, heldout=0, test=0).tasks())
    assert not [task.id for task in sealed if task.prompt.lower() in sent or task.id in sent]


def test_a_secret_that_is_stored_in_clear_does_not_reach_the_meta_model(tmp_path, cli):
    trace = Trace(id="e", score=0, steps=(Step(user=("Log in.\npassword: hunter2",), text="No."),))
    script = iter([call("read_episodes", episodes=["E1"])])
    with ScriptedServer(lambda _: next(script, call("finish"))) as meta:
        workspace = make_workspace(tmp_path, meta.url, None, meta={"model": "openai/meta", "api_base": meta.url})
        with transaction(workspace.storage) as store:
            store.arrivals.add([Row.of(trace, trace.model_dump_json())])
        cli("diagnose", "--workspace", tmp_path)
    sent = json.dumps(meta.requests)
    assert ("password: [REDACTED" in sent, "hunter2" in sent) == (True, False)
