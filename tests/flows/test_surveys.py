"""Nights on which a scripted investigator has scripted readers go through its episodes."""

import json
import time

import pytest

from nightschool.errors import RunFailed
from tests.support.coach import meta_requests, scripted
from tests.support.lending import lender
from tests.support.server import Raw, call, say
from tests.support.workspaces import make_workspace, night

EACH_ALONE = [["E1"], ["E2"], ["E3"], ["E4"]]


def workspace_for(tmp_path, server, agent=(), **meta):
    meta = {"model": "openai/coach", "api_base": server.url} | meta
    return make_workspace(tmp_path, server.url, "tests.support.lending:Lending", meta=meta, agent=dict(agent))


def surveyed(tmp_path, server, script, **settings):
    with scripted(script) as coach:
        server.script = lambda body: coach(body) if body["model"] == "coach" else lender(body)
        return night(workspace_for(tmp_path, server, **settings))


def groups_read(server):
    given = (body["messages"][1]["content"] for body in meta_requests(server) if "tools" not in body)
    return sorted(list(json.loads(own)["episodes"]) for own in given)


def test_each_group_has_a_fresh_reader_that_sees_only_its_episodes(tmp_path, server):
    def script():
        assert "no episode 'E9'" in (yield call("survey", groups=[["E1"], ["E9"]]))
        notes = (yield call("survey", groups=[["E1", "E2"], ["E3"]])).splitlines()
        assert json.loads(notes[1]) == {"episodes": ["E3"], "notes": "Nothing."}
        assert "only 10 readers are left" in (yield call("survey", groups=[["E1"]] * 11))
        assert "notes of only 4 groups" in (yield call("survey", groups=[["E1"]] * 5))
        yield call("give_up", reasoning="Seen.")

    assert "3 whole episodes" in surveyed(tmp_path, server, script, context_tokens=32_000).run.notes[0]
    assert groups_read(server) == [["E1", "E2"], ["E3"]]


def test_a_survey_leaves_money_for_acting_on_its_notes(tmp_path, server):
    def script():
        assert (yield call("survey", groups=EACH_ALONE)).count("Not read") == 2
        yield call("give_up", reasoning="Seen.")

    free = {"input_usd_per_million": 0, "output_usd_per_million": 0}
    dear = free | {"output_usd_per_million": 1e6}  # A reader then costs $11, and asking for the survey about $50.
    surveyed(tmp_path, server, script, agent=free, max_usd=105, **dear)
    assert groups_read(server) == EACH_ALONE[:2]


def test_a_reader_that_fails_does_not_cost_the_notes_of_the_others(tmp_path, server):
    refusals = [Raw(403)]

    def model(body):
        if body["model"] != "coach":
            return lender(body)
        if "tools" in body:
            return call("give_up", reasoning="Seen.") if body["messages"][2:] else call("survey", groups=EACH_ALONE)
        if refusals and '"E1"' in body["messages"][1]["content"]:
            return refusals.pop()
        time.sleep(0.5)
        return say("Notes.")

    server.script, workspace = model, workspace_for(tmp_path, server)
    with pytest.raises(RunFailed):
        night(workspace)
    night(workspace)
    assert groups_read(server) == [["E1"], *EACH_ALONE]
