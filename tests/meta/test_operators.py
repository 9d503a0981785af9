import asyncio
from dataclasses import replace

import pytest

from nightschool.components.memory import Memory
from nightschool.components.patches import patch_key
from nightschool.components.skills import Skill
from nightschool.envs.db_upkeep import DbUpkeep
from nightschool.meta.agent import MetaAgent
from nightschool.meta.screen import Screen
from tests.meta.cases import BOARD, BROKEN, WORKING, Renamed, evidence, evidence_of
from tests.support.clerk import clerk
from tests.support.server import call, say


def drafts(found, most=1, tried=(), under_way=()):
    agent = MetaAgent(Screen(found, (), set(map(patch_key, tried))))
    return asyncio.run(agent.patch(asyncio.run(agent.diagnose()), most, under_way))


@pytest.mark.parametrize("component", BROKEN)
def test_each_component_is_diagnosed_and_its_patch_saves_episodes(component):
    before = evidence(BROKEN[component])
    (draft,) = drafts(before)
    assert draft.diagnosis.component == draft.patch.component == component
    assert len(evidence(draft.memory).passing) >= len(before.passing) + 5


def test_with_no_failures_nothing_is_proposed():
    assert drafts(evidence_of(evidence(BOARD).passing, BOARD), most=3) == []


def test_the_board_gets_only_the_rules_that_the_failures_call_for():
    def stuck(body):
        return call("refund", order=int(body["messages"][1]["content"].split(".")[0].split()[-1]))

    (quits,), (loops,) = drafts(evidence(Memory())), drafts(evidence(Memory(), agent=stuck))
    assert (quits.patch.stop_with_open_goals, quits.patch.tell_when_finished) == (False, None)
    assert (loops.patch.stop_with_open_goals, loops.patch.tell_when_finished) == (None, True)


def test_renaming_the_tools_and_errors_renames_the_patch():
    words = {"refund": "water", "cancel": "prune", "ship": "repot", "inspect": "weed"}
    (plain,) = drafts(evidence(BOARD))
    (renamed,) = drafts(evidence(BOARD, Renamed(words | {"order": "plant", "flagged": "overgrown"})))
    assert plain.patch.put[0].body == "First call inspect({order})."
    assert renamed.patch.put[0].body == "First call weed({plant})."
    assert renamed.patch.put[0].errors == ("plant # is overgrown. weed it first.",)


def test_a_patch_that_was_tried_gives_way_to_the_next():
    found = evidence(Memory())
    (first,) = drafts(found)
    (second,) = drafts(found, tried=[first.patch])
    assert (first.patch.board, second.patch.board) == ("next", "all")


def test_failures_that_a_pending_patch_addresses_get_no_second_one():
    found = evidence(Memory())
    later = drafts(found, most=3, under_way=drafts(found))
    assert later
    assert "working_memory" not in {draft.patch.component for draft in later}


def test_a_misleading_skill_is_retired():
    wrong = Skill(name="shipping", description="How to ship.", body="Call cancel({order}).", tools=("ship",))
    (draft,) = drafts(evidence(replace(WORKING, skills=(*WORKING.skills, wrong))))
    assert (draft.patch.component, draft.patch.remove) == ("skills", ("shipping",))


def test_a_write_with_the_wrong_tool_gets_a_check_that_names_the_right_one():
    def muddled(body):
        reply = clerk(body)
        told = "call ship" in body["messages"][-1]["content"]
        for drafted in reply.get("tool_calls", ()) if not told else ():
            drafted["function"]["name"] = drafted["function"]["name"].replace("ship", "refund")
        return reply

    before = evidence(WORKING, agent=muddled)
    (draft,) = drafts(before)
    assert [check.message for check in draft.patch.put] == ["First call ship({order})."]
    assert len(evidence(draft.memory, agent=muddled).passing) > len(before.passing)


def test_with_no_pass_to_learn_from_the_grader_names_the_missing_step():
    def hasty(body):
        *_, verb, _, table = body["messages"][1]["content"].lower().rstrip(".?").split()
        first = len(body["messages"]) == 2 and verb == "empty"
        return call(verb, table=table) if first else say("Done.")

    (draft,) = drafts(evidence(Memory(), DbUpkeep(heldout=0, test=0), hasty))
    assert {check.name for check in draft.patch.put} == {"backup-before-empty", "backup-closes-only-its-own"}
