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
    assert "from 0% to 0%. Its fault was gone." in series.investigation[0]
    assert "from 0% to 100%. It helped." in series.investigation[-1]


def test_repairs_that_help_on_no_training_task_cost_the_gate_nothing_and_are_not_tried_again(tmp_path, server):
    server.script = lambda body: say("No.") if len(body["messages"]) > 4 else call("renew_book", book_id="12345")
    home = make_library(tmp_path, server.url)

    first, second = night(home), night(home)

    assert (first.proposals, rows(home, HELD_OUT)) == ([], [(0,)])
    assert first.run.dropped and any("It was dropped" in note for note in first.run.notes)
    assert not [change for change in second.run.dropped if change in first.run.dropped]


def test_with_no_episodes_to_spare_a_repair_goes_to_the_gate_untried(tmp_path, server):
    server.script = librarian
    done = night(make_library(tmp_path, server.url, budget={"max_episodes": 6 + 40}))
    assert [(p.components, p.verdict.final, p.investigation) for p in done.proposals] == [("checkers", True, ())]


def test_an_outage_of_the_tools_during_the_gate_is_no_verdict(tmp_path, server):
    server.script, sign = librarian, tmp_path / "closed"
    home = make_library(tmp_path / "home", server.url, options={"closed_if": str(sign)})
    sign.touch()

    with pytest.raises(RunFailed, match=r"tools were down in 20 of 20 pairs.*503 Service Unavailable"):
        night(home)
    ((patch,),) = rows(home, "SELECT id FROM patches")
    assert (stored(home, patch).status, rows(home, HELD_OUT)) == ("gating", [(0,)])
    sign.unlink()

    assert [(p.id, p.status, p.verdict.gain) for p in night(home).proposals] == [(patch, "pending", 1)]
