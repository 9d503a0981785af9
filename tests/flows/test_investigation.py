"""Whole nights with a scripted investigator and a scripted agent."""

import json

import pytest

from nightschool import Workspace
from nightschool.review.decisions import approve
from tests.meta.cases import INSPECT
from tests.support.clerk import clerk
from tests.support.coach import BOARD, coach, coached_clerk, listed, make_coached, meta_requests, step
from tests.support.quiz import rows
from tests.support.server import Raw, call
from tests.support.workspaces import night

SKILL = {"component": "skills", "put": [INSPECT.model_dump(exclude={"sources", "extra"})]}


def thorough(body):
    if body["model"] != "coach":
        return clerk(body)
    results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
    if len(results) not in (1, 2):
        return coach(body)
    failures = listed(results[0])
    if len(results) == 2:
        return call("try_draft", draft="D1", tasks=[line["task"] for line in failures])
    episode = failures[0]["episode"]
    return call("write_draft", steps=[step(BOARD, episode), step(SKILL, episode, "It does not <b>inspect</b>.")])


def test_a_series_is_gated_once_shown_whole_and_approved_whole(tmp_path, server):
    server.script = thorough
    home = make_coached(tmp_path, server.url, meta={"context_tokens": 50_000})
    (series,) = night(home).proposals
    assert rows(home, "SELECT count(*) FROM traces WHERE split = 'heldout'") == [(40,)]

    workspace = Workspace(tmp_path)
    shown = workspace.show(series.id)
    assert (shown.status, shown.component) == ("pending", "skills")
    assert shown.model_dump(mode="json")["steps"] == [
        {"component": "skills", "summary": "It does not <b>inspect</b>."},
        {"component": "working_memory", "summary": "It forgets."},
    ]
    page = workspace.report().report.read_text("utf-8")
    for text in ("to skills, working_memory", "+board: next", "+Call inspect({order}).", "It was submitted."):
        assert text in str(shown) and text in page
    assert "not &lt;b&gt;inspect" in page

    approve(home, series.id, "Ada", "")
    active = home.versions.active().memory
    assert (active.working_memory.board, [skill.name for skill in active.skills]) == ("next", ["flagged"])


@pytest.mark.slow
def test_a_later_night_gets_the_lesson_and_the_outcome_but_no_figure_of_the_gate(tmp_path, server):
    server.script = coached_clerk
    home = make_coached(tmp_path, server.url, approval={"auto": True}, budget={"upkeep_share": 0})
    (first,) = night(home).proposals
    server.requests.clear()
    replies = iter([call("read_setup", part="history"), call("give_up", reasoning="The model is at fault.")])
    server.script = lambda body: next(replies) if body["model"] == "coach" else clerk(body)

    second = night(home)

    sent = meta_requests(server)[-1]["messages"]
    assert "It follows a board." in sent[1]["content"] and '"outcome":"applied"' in sent[-1]["content"]
    assert first.verdict.reason not in json.dumps(sent) and "heldout" not in json.dumps(sent)
    assert not second.proposals and "It gave up: The model is at fault." in second.run.notes[-1]


def test_a_history_that_the_provider_refuses_ends_the_investigation_and_not_the_night(tmp_path, server):
    server.script = lambda body: Raw(400) if "score_today" in json.dumps(body) else coached_clerk(body)
    done = night(make_coached(tmp_path, server.url))
    assert done.run.status == "done"
    assert "refused to go on" in " ".join([*done.run.notes, *(p.rationale for p in done.proposals)])


@pytest.mark.slow
def test_trials_leave_enough_for_the_challenge_and_the_gates_first_round(tmp_path, server):
    server.script = coached_clerk
    done = night(make_coached(tmp_path, server.url, gate={"probes": 4}, budget={"max_episodes": 8 + 1 + 2 * 4 + 40}))
    assert "and 1 episodes left" in meta_requests(server)[0]["messages"][1]["content"]
    assert (done.run.episodes, done.proposals[0].status) == (8 + 1 + 2 * 2 + 40, "pending")


def test_replies_of_the_meta_model_that_are_cut_off_are_named(tmp_path, server):
    answer = {"choices": [{"index": 0, "message": {"role": "assistant", "content": ""}, "finish_reason": "length"}]}
    server.script = lambda body: Raw(200, json.dumps(answer)) if body["model"] == "coach" else clerk(body)

    done = night(make_coached(tmp_path, server.url))

    _, second = meta_requests(server)
    assert "cut off at the token limit" in second["messages"][-1]["content"]
    assert "raise meta.max_tokens" in done.run.notes[-1]
