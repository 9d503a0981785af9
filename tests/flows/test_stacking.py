"""Nights without a meta model, in which the rules try their repairs before the gate. The agent is scripted."""

import pytest

from nightschool.components.patches import patches_of
from nightschool.errors import RunFailed
from tests.support.library import librarian, make_library
from tests.support.quiz import rows, stored
from tests.support.server import call, say
from tests.support.workspaces import night

HELD_OUT = "SELECT count(*) FROM traces WHERE split = 'heldout' AND NOT missing"


def test_a_chain_that_no_single_patch_repairs_becomes_one_series(tmp_path, server):
    server.script = librarian
    home = make_library(tmp_path, server.url)

    (series,) = night(home).proposals

    check, skill, rule = patches_of(series.patch)
    assert (check.put[0].first, rule.put[0].skills) == ("search_books", (skill.put[0].name,))
    assert [found.component for found in series.diagnoses] == ["checkers", "skills", "retrieval"]
    assert (series.status, series.verdict.gain, rows(home, HELD_OUT)) == ("pending", 1, [(40,)])
    assert "from 0% to 0%. Its fault showed less often, so it was kept to build on." in series.investigation[0]
    assert "from 0% to 100%. It helped." in series.investigation[-1]


@pytest.mark.slow
def test_a_lookup_that_found_nothing_is_made_again_with_the_arguments_that_found_something(tmp_path, server):
    def picky(body):
        title, told = body["messages"][1]["content"].split()[-1], body["messages"][-1]["content"]
        if "Call search_books now" in told and len(title) % 2:
            return call("search_books", title=title, status="renewed")
        return librarian(body)

    server.script = picky

    (series,) = night(make_library(tmp_path, server.url)).proposals

    _, skills, _ = patches_of(series.patch)
    assert skills.put[1].body.endswith("Call search_books again now with only these arguments: title.")
    assert (series.status, series.verdict.gain) == ("pending", 1)


@pytest.mark.slow
def test_repairs_that_help_on_no_training_task_cost_the_gate_nothing_and_are_not_tried_again(tmp_path, server):
    server.script = lambda body: say("No.") if len(body["messages"]) > 4 else call("renew_book", book_id="12345")
    home = make_library(tmp_path, server.url)

    first, second = night(home), night(home)

    assert (first.proposals, rows(home, HELD_OUT)) == ([], [(0,)])
    assert first.run.dropped and any("It was dropped" in note for note in first.run.notes)
    assert not [change for change in second.run.dropped if change in first.run.dropped]


def test_with_no_episodes_to_spare_a_repair_goes_to_the_gate_untried(tmp_path, server):
    server.script = librarian
    done = night(make_library(tmp_path, server.url, budget={"max_episodes": 6 + 2 * 12 + 40}))
    assert [(p.components, p.verdict.final, p.investigation) for p in done.proposals] == [("checkers", True, ())]


@pytest.mark.parametrize(
    ("closed", "error"),
    [("search_books renew_book", "503 Service Unavailable"), ("renew_book", "Dienst nicht erreichbar")],
)
@pytest.mark.slow
def test_an_outage_of_the_tools_during_the_gate_is_no_verdict(tmp_path, server, closed, error):
    server.script, sign = librarian, tmp_path / "closed"
    options = {"closed_if": str(sign), "closed": closed, "error": error}
    home = make_library(tmp_path / "home", server.url, options=options)
    sign.touch()

    with pytest.raises(RunFailed, match=f"tools were down in 20 of 20 pairs.*{error}"):
        night(home)
    ((patch,),) = rows(home, "SELECT id FROM patches")
    assert (stored(home, patch).status, rows(home, HELD_OUT)) == ("gating", [(0,)])
    sign.unlink()

    assert [(p.id, p.status, p.verdict.gain) for p in night(home).proposals] == [(patch, "pending", 1)]


@pytest.mark.slow
def test_an_outage_of_a_tool_that_only_the_patch_uses_is_no_verdict_until_the_third_time(tmp_path, server):
    home = make_library(tmp_path, server.url, options={"closed_if": __file__, "closed": "search_books"})
    server.script = lambda body: say("It is down.") if "503" in str(body["messages"]) else librarian(body)

    with pytest.raises(RunFailed, match="tools were down in 20 of 20 pairs"):
        night(home)
    assert rows(home, HELD_OUT) == [(20,)]

    with pytest.raises(RunFailed):
        night(home)
    assert [p.status for p in night(home).proposals] == ["not admitted"]


@pytest.mark.slow
def test_an_error_that_belongs_to_some_tasks_does_not_block_the_gate_for_ever(tmp_path, server):
    server.script = librarian
    options = {"closed_if": __file__, "closed": "renew_book", "error": "It is unavailable.", "where": "heldout-[2-6]"}
    home = make_library(tmp_path, server.url, options=options)

    for _ in range(2):
        with pytest.raises(RunFailed, match="down in 5 of 20 pairs"):
            night(home)

    assert [(p.status, p.verdict.gain) for p in night(home).proposals] == [("pending", 0.75)]


@pytest.mark.slow
def test_a_repair_whose_trial_met_an_outage_is_tried_again(tmp_path, server):
    sign = tmp_path / "closed"
    home = make_library(tmp_path / "home", server.url, options={"closed_if": str(sign), "where": "train"})

    def closing(body):
        if "Call search_books" in str(body["messages"]):
            sign.touch()
        return say("It is down.") if "503" in str(body["messages"]) else librarian(body)

    server.script = closing
    first = night(home)
    assert (first.proposals, first.run.dropped) == ([], ())
    assert any("tools were down in 6 of 6 trials" in note for note in first.run.notes)
    server.script = librarian
    sign.unlink()

    assert [p.status for p in night(home).proposals] == ["pending"]
