"""Memory has to keep earning its place. The agent is scripted."""

from dataclasses import replace

import pytest

from nightschool import Workspace
from nightschool.components.checkers import Check, Checkers
from nightschool.components.memory import Memory, write_memory
from nightschool.components.retrieval import Retrieval, Rule
from nightschool.components.skills import Skill
from nightschool.components.working_memory import StateField, WorkingMemory
from nightschool.flows.upkeep.entries import added, without
from nightschool.flows.upkeep.trials import claims_of
from nightschool.traces.trace import Step, Trace, Usage
from tests.support.caretaker import FORBIDDEN, KICK, caretaker, make_building
from tests.support.quiz import propose, start_from
from tests.support.workspaces import night

GUARD = Check(name="guard", kind="pre_write", tools=("oil",), require="fields.wing != 'east'", message="Not there.")
FURNISHED = Memory(
    skills=(KICK, Skill(name="lifts", description="Lifts.", body="Ring.")),
    working_memory=WorkingMemory(
        attempts=5, fields=tuple(StateField(name=name, pattern=f"{name} (.+)") for name in ("wing", "floor"))
    ),
    retrieval=Retrieval(rules=(*Retrieval().rules, Rule(name="lift", event="turn", when="false", skills=("lifts",)))),
    checkers=Checkers(checks=(GUARD, GUARD.but(name="old-guard", tools=("paint",)))),
)
SMALL = {"train": "stuck stuck plain", "heldout": "stuck " * 6 + "plain " * 14}


@pytest.fixture
def building(tmp_path, server):
    server.script = caretaker
    return lambda **tables: make_building(tmp_path, server.url, **{"options": SMALL} | tables)


def test_a_skill_goes_with_its_rule_and_nothing_goes_that_is_needed_or_pinned():
    smaller = without(FURNISHED, ["skills/lifts", "working_memory/attempts"], ())
    assert (smaller.skills, smaller.retrieval, smaller.working_memory.attempts) == ((KICK,), Retrieval(), 3)
    assert without(FURNISHED, ["working_memory/wing"], ()) is None
    assert without(FURNISHED, ["skills/lifts"], ["retrieval"]) is None
    assert without(FURNISHED, [name for own in added(FURNISHED) for name in own], ()) == Memory()


@pytest.mark.slow
def test_idle_entries_of_every_component_go_but_not_the_guard_of_a_tool_that_the_agent_has(building):
    (patch,) = night(start_from(building(), FURNISHED)).proposals

    kept = ["skills/stuck", "working_memory/wing", "checkers/guard"]
    assert (patch.status, patch.effects.fired, added(patch.patch.apply(FURNISHED))[0]) == ("pending", 0, kept)


@pytest.mark.slow
def test_a_lesson_that_no_task_needs_yet_is_not_taken_for_idle(building):
    home = building(options=SMALL | {"train": "plain"}, approval={"auto": True})
    lesson = Memory(skills=(KICK.but(errors=("is on fire",)),))

    assert propose(home, lesson, claim="no-loss").status == "applied"
    assert night(home).proposals == []


@pytest.mark.slow
def test_worth_is_measured_whole_after_a_change_and_in_part_otherwise(building):
    priced = {"input_usd_per_million": 1, "output_usd_per_million": 1}
    home = start_from(building(agent=priced), Memory(skills=(KICK,)))

    first, second = night(home).run, night(home).run
    stingy = night(building(agent=priced, budget={"upkeep_share": 0.001})).run
    changed = night(building(agent={"model": "openai/other"}, budget={"upkeep_share": 0.001})).run

    assert (first.episodes, first.worth.tasks, first.worth.gain) == (3 + 2 + 20 + 6, 20, pytest.approx(0.3))
    assert first.worth.usd_saved == pytest.approx(first.worth.tokens_saved / 1e6) and first.worth.usd_saved < 0
    assert "+30.0 points" in str(first.worth) and "costs $" in str(first.worth)
    assert second.episodes <= 3 + 2 + 2 * 3 and second.worth.since < second.started < second.worth.at
    assert (stingy.episodes, stingy.worth) == (3, None)
    assert (changed.episodes, changed.worth.model, changed.worth.usd_saved) == (first.episodes, "openai/other", None)


def test_a_harmful_entry_that_is_pinned_still_shows_as_a_loss(building, monkeypatch):
    monkeypatch.setenv(FORBIDDEN, "kick")
    home = start_from(building(memory={"pinned": ["skills", "retrieval", "checkers"]}), Memory(skills=(KICK,)))

    done = night(home)

    assert not [patch for patch in done.proposals if patch.author == "upkeep"]
    assert (done.run.worth.gain, done.run.worth.loses) == (pytest.approx(-0.3), True)
    status, page = Workspace(home.root).status(), Workspace(home.root).report().report.read_text()
    assert [alert.kind for alert in status.alerts] == ["loses"]
    assert all("is worth -30.0 points" in text for text in (page, "\n".join(status.lines())))


def test_a_loss_on_the_sealed_test_is_an_alert(building, monkeypatch):
    monkeypatch.setenv(FORBIDDEN, "kick")
    home = Workspace(start_from(building(options=SMALL | {"test": "stuck " * 6}), Memory(skills=(KICK,))).root)
    assert home.status().alerts == []

    home.evaluate()

    assert "100.0 points under no memory on the sealed test" in str(*home.status().alerts)


def test_a_person_chooses_the_claim(building, tmp_path, cli):
    home = building()
    write_memory(Memory(skills=(KICK.but(errors=("is on fire",)),)), draft := tmp_path / "draft")

    wrong = cli("propose", draft, "--claim", "luck", "--workspace", home.root)
    (patch,) = Workspace(home.root).propose(draft, claim="no-loss").patches

    assert wrong.code == 2 and "gain, saving, no-loss" in wrong.err
    assert (patch.claim, patch.status) == ("no-loss", "pending")


@pytest.mark.slow
def test_keeping_long_results_aside_is_proposed_as_a_saving(building):
    home = building(options={"train": "plain " * 3, "heldout": "plain " * 30, "manual": 3000})

    (patch,) = night(home).proposals

    assert (patch.claim, patch.status, patch.verdict.saved > 0.3) == ("saving", "pending", True)
    assert patch.patch.apply(Memory()) == replace(Memory(), working_memory=WorkingMemory(keep_aside_over=4000))


def test_upkeep_can_be_turned_off(building):
    outcome = night(start_from(building(options=SMALL | {"train": "plain"}, budget={"upkeep_share": 0}), FURNISHED))
    assert (outcome.proposals, outcome.run.worth) == ([], None)


@pytest.mark.parametrize(("saved", "claims"), [([5, 5, 5], ["saving"]), ([5, 5], []), ([90, -9, -9, -9, -9], [])])
def test_a_lower_total_of_tokens_is_not_worth_a_gate_unless_most_pairs_show_it(saved, claims):
    def episode(tokens):
        return Trace(id="t", score=1, steps=(Step(usage=Usage(input_tokens=tokens)),))

    assert claims_of([(episode(100), episode(100 - own)) for own in saved]) == claims
