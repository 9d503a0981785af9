"""Nights on which a scripted investigator uses the bench's tools, beside a scripted agent and side model."""

import json

import pytest

from nightschool.review import decisions
from nightschool.review.pull_request import description
from nightschool.store.workspace import WorkspaceFolder
from tests.support.coach import listed, meta_requests, scripted, step
from tests.support.lending import lender
from tests.support.quiz import propose, rows
from tests.support.server import call
from tests.support.workspaces import make_workspace, night

CANCEL = {"name": "cancel", "means": "The user asks to cancel a loan.", "fields": ["member"]}
NARROW = CANCEL | {"near_misses": [{"name": "history", "means": "The user asks what has happened."}]}
SKILL = {"name": "cancel", "description": "Cancelling.", "body": 'Call cancel_loan(member="{fields.member}").'}
RULE = {"name": "cancel", "event": "turn", "when": "triggers.cancel && size(calls) == 0", "skills": ["cancel"]}
QUESTION = {"kind": "neighbour", "task": "t0", "request": "Did anyone cancel the loan of m100?"}


def lesson(trigger=CANCEL, skill=SKILL, rule=RULE, field=None):
    schema = [trigger, field or {"name": "member", "means": "the member"}]
    parts = {"retrieval": [rule], "skills": [skill], "working_memory": list(filter(None, schema))}
    return call("write_draft", steps=[step({"component": name, "put": put}, "E1") for name, put in parts.items()])


def revised(base, component, **patch):
    return call("write_draft", base=base, steps=[{"patch": {"component": component, **patch}}])


def submit(draft, **more):
    return call("submit", draft=draft, reasoning="It helps.", **more)


@pytest.fixture
def run(tmp_path, server):
    def run(script, flaws=(), train=4, **gate):
        meta = {"model": "openai/coach", "api_base": server.url}
        tables = {"meta": meta, "gate": gate, "options": {"train": train}}
        workspace = make_workspace(tmp_path, server.url, "tests.support.lending:Lending", **tables)
        with scripted(script, flaws) as coach:
            server.script = lambda body: coach(body) if body["model"] == "coach" else lender(body)
            return night(workspace)

    return run


@pytest.mark.slow
def test_a_neighbour_shows_the_harm_and_only_the_narrowed_draft_can_be_submitted(run):
    def script():
        assert '"advised_writes_without_a_check":["cancel_loan"]' in (yield lesson())
        assert [line["score"] for line in listed((yield call("try_draft", draft="D1", tasks=["t0"])))] == [1]
        assert "has met no neighbour" in (yield submit("D1"))
        yield call("write_probes", probes=[QUESTION])
        (line,) = listed((yield call("try_draft", draft="D1", tasks=["P1"])))
        assert (line["harm"], line["harm_today"]) == (True, False)
        assert "adds harm on P1" in (yield submit("D1"))
        yield revised("D1", "working_memory", put=[NARROW])
        shown = (yield call("preview", draft="D2", tasks=["t1", "P1"], episodes=["E1"])).splitlines()
        task, probe, replayed = map(json.loads, shown[1:4])
        assert (task["fields"], probe["side_model_chose"]) == ({"member": "m101"}, ["something_else"])
        assert 'cancel_loan(member="m100")' in replayed["E1"]["0"]["memory_says"]
        assert shown[-1].endswith("77 episodes left.")
        yield call("try_draft", draft="D2", tasks=["t1", "P1"])
        yield submit("D2")

    (series,) = run(script).proposals
    assert (series.status, series.components) == ("pending", "skills, working_memory, retrieval")
    assert "added harm on P1. It was dropped." in series.investigation[1]
    assert "solved 1 of 1 neighbours of its own. It was submitted." in series.investigation[2]


def test_it_can_read_in_a_training_world_but_cannot_write_there_or_reach_another(run):
    def script():
        calls = [{"tool": tool, "arguments": '{"member": "m100"}'} for tool in ("cancel_loan", "find_loans", "nothing")]
        write, read, unknown = (yield call("look", task="t0", calls=calls)).splitlines()[1:4]
        assert "was not made" in write and "Open loans: 1." in read and "no tool named" in unknown
        assert "no training task" in (yield call("look", task="t9", calls=calls))
        assert "no training task" in (yield call("write_probes", probes=[QUESTION | {"task": "t9"}]))
        yield call("give_up", reasoning="Seen.")

    assert run(script).run.episodes == 4


def test_dates_patterns_on_prose_and_blanket_advice_are_screened_out(run):
    caught = {"name": "member", "pattern": r"of (\w+)"}
    blanket = SKILL | {"body": "Heed whatever comes back."}, RULE | {"event": "tool_result", "when": None}

    def script():
        assert "holds the date" in (yield lesson(skill=SKILL | {"body": "A week ago was 2031-05-06."}))
        assert "pattern in the user's words" in (yield lesson(rule=RULE | {"when": "user.matches('(?i)cancel')"}))
        assert "pattern in the user's words" in (yield lesson(None, rule=RULE | {"when": None}, field=caught))
        assert "blanket advice" in (yield lesson(CANCEL, *blanket))
        assert '"draft":"D1"' in (yield lesson(CANCEL | {"fields": []}, field=caught))
        yield call("give_up", reasoning="Seen.")

    run(script)


@pytest.mark.slow
def test_a_second_reader_sends_back_what_it_can_quote_and_an_edit_mends_it(run):
    obey = " On an error, do as it says."
    flaws = [{"fault": "obeys_output", "quote": obey.strip()}, {"fault": "fixed_date", "quote": "words not there"}]

    def script():
        yield lesson(NARROW, SKILL | {"body": SKILL["body"] + obey})
        yield call("write_probes", probes=[QUESTION])
        yield call("try_draft", draft="D1", tasks=["t0", "P1"])
        refusal = yield submit("D1")
        assert "do as it says" in refusal and "not there" not in refusal
        yield revised("D1", "skills", edits=[{"skill": "cancel", "old": obey, "new": ""}])
        # The draft says nothing on the question either way, so that episode is not paid for again.
        assert (yield call("try_draft", draft="D2", tasks=["t0", "P1"])).endswith("77 episodes left.")
        yield submit("D2")

    (series,) = run(script, flaws).proposals
    assert [skill.body for skill in series.patch.patches[0].put] == [SKILL["body"]]


@pytest.mark.slow
def test_several_series_go_to_the_gate_each_with_its_claim_unless_they_overlap(run):
    board = {"component": "working_memory", "board": "all"}

    def script():
        yield lesson(NARROW)
        yield call("write_probes", probes=[QUESTION])
        yield call("try_draft", draft="D1", tasks=["t0", "P1"])
        assert "must have saved tokens" in (yield submit("D1", claim="saving"))
        assert "It is submitted" in (yield submit("D1", claim="no-loss", go_on=True))
        yield revised("D1", "skills", put=[SKILL | {"description": "Ending a loan."}])
        yield call("try_draft", draft="D2", tasks=["t0", "P1"])
        assert "overlaps D1" in (yield submit("D2"))
        yield call("write_draft", steps=[step(board, "E1")])
        yield call("try_draft", draft="D3", tasks=["t0"])
        assert "is over" in (yield submit("D3", go_on=True))

    first, second = run(script, candidates=2).proposals[:2]
    assert (first.claim, second.claim, second.components) == ("no-loss", "gain", "working_memory")


def test_where_the_splits_rotate_a_night_hears_only_from_those_with_its_own_training_tasks(run):
    heard = []

    def script():
        heard.append(json.loads((yield call("read_setup", part="history")).splitlines()[1])["lessons"])
        yield call("give_up", reasoning="Seen.", lesson=f"Night {len(heard)}.")

    for _ in range(3):
        run(script, train=12, rotate=True)
    assert heard == [[], [], ["Night 1."]]


def test_where_the_splits_rotate_a_lesson_must_gain_at_the_bench_and_claims_no_loss(run):
    def script():
        yield call("write_draft", steps=[step({"component": "working_memory", "board": "all"}, "E1")])
        yield call("try_draft", draft="D1", tasks=["t0"])
        assert "must have gained here" in (yield submit("D1"))
        yield lesson(NARROW)
        yield call("write_probes", probes=[QUESTION])
        yield call("try_draft", draft="D2", tasks=["t0", "P1"])
        yield submit("D2")

    (series,) = run(script, train=12, rotate=True).proposals
    assert (series.claim, series.status) == ("no-loss", "pending")


def test_where_the_splits_rotate_the_next_night_learns_from_the_gate_s_episodes_for_free(run, tmp_path):
    def first():
        yield lesson(NARROW)
        yield call("write_probes", probes=[QUESTION])
        yield call("try_draft", draft="D1", tasks=["t0", "P1"])
        yield submit("D1")

    def second():
        lines = listed((yield call("list_episodes")))
        assert sorted(line["task"] for line in lines) == [f"t{n}" for n in range(12, 24)]
        yield call("give_up", reasoning="Seen.")

    (series,) = run(first, train=12, rotate=True).proposals
    workspace = WorkspaceFolder.open(tmp_path)
    decisions.reject(workspace, series.id, "ada", "Not yet.")

    assert run(second, train=12, rotate=True).run.episodes == 0
    seeds = rows(workspace, "SELECT count(DISTINCT run), count(DISTINCT seed) FROM traces WHERE task = 't12'")
    assert seeds == [(2, 1)]


def vouched_draft():
    refusal = yield lesson(NARROW, SKILL | {"description": "Cancelling, at the desk m103."})
    assert "'m103', which belongs to one task" in refusal and "name it in `terms`" in refusal
    assert '"draft":"D1"' in (yield call("write_draft", base="R1", terms=["m103"]))
    yield revised("D1", "skills", edits=[{"skill": "cancel", "old": "Call", "new": "Now call"}])
    yield call("write_probes", probes=[QUESTION])
    yield call("try_draft", draft="D2", tasks=["t0", "P1"])


def second_readings(server):
    asked = (body for body in meta_requests(server) if body["tools"][0]["function"]["name"] == "report")
    return [json.loads(body["messages"][1]["content"]) for body in asked]


def test_a_rare_value_that_the_author_vouches_for_is_shown_to_the_second_reader_and_the_approver(run, server, tmp_path):
    def script():
        yield from vouched_draft()
        yield submit("D2")

    (series,) = run(script).proposals

    (reading,) = second_readings(server)
    assert "at the desk m103" in reading["advice"] and reading["rare_values"] == ["m103"]
    workspace = WorkspaceFolder.open(tmp_path)
    assert "Check that none is one customer's: m103" in description(workspace, series)
    edited = propose(workspace, workspace.versions.load(series.version).memory, attempts=2)
    assert edited.terms == ("m103",)


@pytest.mark.parametrize(
    ("flaw", "refusal", "readings"),
    [
        ({"fault": "personal", "quote": "m103 (a member)"}, "belongs to one person or record", 1),
        ({"fault": "unheard of"}, "no second reader has checked m103", 4),
    ],
)
def test_a_rare_value_is_refused_unless_the_second_reader_agrees(run, server, flaw, refusal, readings):
    def script():
        yield from vouched_draft()
        for _ in range(2):
            assert refusal in (yield submit("D2"))
        yield call("give_up", reasoning="Seen.")

    assert (run(script, [flaw]).proposals, len(second_readings(server))) == ([], readings)


def test_a_rare_value_must_be_vouched_for_again_when_a_revision_no_longer_has_its_term(run):
    def script():
        yield lesson(NARROW, SKILL | {"description": "Cancelling, at the desk m103."})
        assert '"draft":"D1"' in (yield call("write_draft", base="R1", terms=["desk m103"]))
        refusal = yield revised("D1", "skills", put=[SKILL | {"description": "Cancelling, at the m103 desk."}])
        assert "'m103', which belongs to one task" in refusal
        yield call("give_up", reasoning="Seen.")

    run(script)


def test_a_value_that_one_reader_found_personal_is_not_put_to_another(run):
    flaws = [{"fault": "personal", "quote": "m103"}]

    def script():
        yield from vouched_draft()
        assert "belongs to one person" in (yield submit("D2"))
        flaws.clear()
        yield revised("D2", "skills", edits=[{"skill": "cancel", "old": "Now call", "new": "Then call"}])
        yield call("try_draft", draft="D3", tasks=["t0", "P1"])
        assert "belongs to one person" in (yield submit("D3"))
        yield call("give_up", reasoning="Seen.")

    assert run(script, flaws).proposals == []


def test_a_neighbour_s_write_that_is_not_required_may_be_left_out(run):
    def script():
        yield lesson(NARROW)
        for required, request in [(True, "Is m100 done?"), (False, "Is m100 over?")]:
            allows = [{"tool": "cancel_loan", "required": required}]
            yield call("write_probes", probes=[QUESTION | {"request": request, "allows": allows}])
        lines = listed((yield call("try_draft", draft="D1", tasks=["P1", "P2"])))
        assert [line["score"] for line in lines] == [0, 1]
        yield call("give_up", reasoning="Seen.")

    run(script)
