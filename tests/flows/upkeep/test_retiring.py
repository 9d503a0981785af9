"""Memory gets smaller. Every model is scripted."""

import asyncio
from dataclasses import replace

import pytest

from nightschool.components.retrieval import Retrieval
from nightschool.components.skills import Skill
from nightschool.flows.sealed_test.evaluate import evaluate
from nightschool.observer import Observer
from nightschool.store.active import active_version
from tests.meta.cases import BOARD, INSPECT, WORKING
from tests.support.quiz import start_from
from tests.support.workspaces import make_workspace, night

PLACES = "attic barn cellar dock garage hall kiosk loft office porch quay roof shed tower vault".split()
DEAD = [Skill(name=f"lost-in-{p}", description=p, body=f"Search the {p}.", errors=(f"lost in {p}",)) for p in PLACES]
COPIES = [INSPECT.but(name=f"flagged-{place}") for place in PLACES]
AUTO = {"auto": True}


def with_skills(*skills):
    return replace(BOARD, skills=tuple(sorted(skills, key=lambda skill: skill.name)))


def skills_of(home):
    return [skill.name for skill in active_version(home.storage).memory.skills]


def sealed_score(home):
    return asyncio.run(evaluate(home, 1, Observer())).arms["active"].mean


@pytest.mark.slow
def test_thirty_duplicate_or_dead_skills_go_with_no_loss(tmp_path, server):
    pins = {"pinned": ["checkers", "working_memory"]}
    home = make_workspace(tmp_path, server.url, options={"train": 2}, approval=AUTO, memory=pins)
    start_from(home, with_skills(INSPECT, *DEAD, *COPIES))
    before = sealed_score(home)

    (tidy,) = [patch for patch in night(home).proposals if patch.author == "upkeep"]

    assert (tidy.claim, tidy.status, skills_of(home)) == ("no-loss", "applied", ["flagged"])
    assert sealed_score(home) == before > 0.5


@pytest.mark.slow
def test_twins_that_are_both_delivered_are_merged(tmp_path, server):
    long = "This order has a flag on it, and so it has notes to read. Call inspect({order})."
    first, second = INSPECT.but(body=long), INSPECT.but(name="notes", body=f"Mind: {long}", errors=("flagged", "held"))
    home = make_workspace(tmp_path, server.url, options={"train": 2, "heldout": 20}, gate={"candidates": 3})

    (tidy,) = [p for p in night(start_from(home, with_skills(first, second))).proposals if p.author == "upkeep"]

    assert (tidy.claim, tidy.verdict.outcome, tidy.patch.remove) == ("no-loss", "pass", ("notes",))
    assert tidy.patch.put[0].errors == ("is flagged", "flagged", "held")


@pytest.mark.slow
def test_pinned_skills_and_those_that_only_held_out_tasks_need_are_kept(tmp_path, server):
    home = make_workspace(tmp_path, server.url, options={"train": 1}, memory={"pinned": ["skills/lost-in-attic"]})

    outcome = night(start_from(home, with_skills(INSPECT, *DEAD[:2])))

    assert [patch.patch.remove for patch in outcome.proposals] == [("lost-in-barn",)]
    assert night(home).proposals == []


@pytest.mark.slow
def test_a_skill_that_retrieval_keeps_back_is_not_taken_for_dead(tmp_path, server):
    starved = replace(WORKING, retrieval=Retrieval(max_tokens=0))
    home = make_workspace(tmp_path, server.url, memory={"pinned": ["working_memory", "checkers"]}, gate={"probes": 4})
    (patch,) = night(start_from(home, starved)).proposals
    assert patch.patch.component == "retrieval" and INSPECT in patch.patch.apply(starved).skills


@pytest.mark.slow
def test_a_relevant_but_misleading_skill_is_diagnosed_and_retired(tmp_path, server):
    planted = Skill(name="shipping", description="How to ship.", body="Call cancel({order}).", tools=("ship",))
    home = make_workspace(tmp_path, server.url, approval=AUTO, memory={"pinned": ["working_memory"]})
    start_from(home, with_skills(INSPECT, planted))

    (patch,) = night(home).proposals

    assert patch.diagnosis.summary == "The agent followed the skill shipping into failure"
    assert patch.verdict.gain > 0.3
    assert "flagged" in skills_of(home) and "shipping" not in skills_of(home)


@pytest.mark.slow
def test_a_skill_that_failures_lacked_is_spared_though_it_has_a_twin(tmp_path, server):
    starved = replace(with_skills(INSPECT, COPIES[0]), retrieval=Retrieval(max_tokens=0))
    home = start_from(make_workspace(tmp_path, server.url, memory={"pinned": ["retrieval", "working_memory"]}), starved)
    assert all(patch.patch.apply(starved).skills for patch in night(home).proposals)


def test_a_broken_held_out_task_does_not_let_upkeep_end_the_night(quiz):
    home = start_from(quiz(options={"raises": ["heldout-3"]}), with_skills(DEAD[0]))
    assert [night(home).run.status for _ in range(2)] == ["done", "done"]


def test_skills_that_contradict_each_other_are_named_and_left_to_a_person(quiz):
    bodies = {
        "always": ("refund", "Always inspect the order before a refund. Be brief."),
        "never": ("refund", "Never inspect the order before a refund."),
        "limit": ("ship", "Ship at most 5 parcels."),
        "other-limit": ("ship", "Ship at most 9 parcels."),
        "elsewhere": ("cancel", "Don't inspect the order before a refund."),
    }
    skills = [Skill(name=name, description=name, body=body, tools=(tool,)) for name, (tool, body) in bodies.items()]
    home = start_from(quiz(), with_skills(*skills))

    (note,) = [note for note in night(home).run.notes if "contradict" in note]

    assert note.endswith(": always and never; limit and other-limit.")
