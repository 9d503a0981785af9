"""A team's month with Nightschool, through the real flow. The agent is scripted, so this shows plumbing and cost."""

from dataclasses import replace
from functools import partial

import pytest

from nightschool.review import decisions
from nightschool.store.active import active_version
from nightschool.store.database import transaction
from tests.support.caretaker import FORBIDDEN, KICK, OIL, caretaker, make_building
from tests.support.quiz import propose, stored
from tests.support.workspaces import night


@pytest.fixture
def building(tmp_path, server):
    server.script = caretaker
    return partial(make_building, tmp_path, server.url)


def runs(home):
    with transaction(home.storage) as store:
        return store.logbook.runs()


def skills(home):
    return {skill.name for skill in active_version(home.storage).memory.skills}


def taught(home, *lessons):
    memory = active_version(home.storage).memory
    return propose(home, replace(memory, skills=(*memory.skills, *lessons)))


def nights(home, count):
    """Approves what is pending each morning. Returns every proposal."""
    proposals = []
    for _ in range(count):
        proposals += (tonight := night(home).proposals)
        for patch in (patch for patch in tonight if patch.status == "pending"):
            decisions.approve(home, patch.id, "ada", "")
    return proposals


def test_a_perfect_fix_of_five_tasks_in_23_costs_a_small_part_of_the_368_episodes_that_could_not_show_it(
    building, server
):
    home = building(options={"heldout": "stuck " * 5 + "plain " * 18})

    patch = taught(home, KICK)

    print(f"\n{runs(home)[-1].episodes} episodes, {len(server.requests)} calls")
    assert (patch.status, len(patch.verdict.fixed)) == ("pending", 5)
    assert runs(home)[-1].episodes <= 368 / 3 and len(server.requests) <= 2 * 368 / 3


@pytest.mark.parametrize("days", [7, pytest.param(30, marks=pytest.mark.exhaustive)])
@pytest.mark.slow
def test_a_month_with_a_fix_an_edit_a_new_policy_a_new_model_and_a_saving(building, server, days, monkeypatch):
    """In seven nights it is the same month without its quiet nights."""
    home, quiet = building(), (days - 7) // 3

    nights(home, 1)
    (learned,) = skills(home)

    first = taught(home, KICK, OIL)
    edit = taught(home, KICK.but(description="A door that will not move."), OIL)
    assert (stored(home, first.id).status, edit.status) == ("superseded", "pending")
    assert runs(home)[-1].usage.calls < runs(home)[-2].usage.calls / 2
    decisions.approve(home, edit.id, "ada", "")

    assert nights(home, 1 + quiet) == []
    assert (runs(home)[-1].worth.gain, runs(home)[-1].worth.loses) == (pytest.approx(0.9), False)

    monkeypatch.setenv(FORBIDDEN, "kick")
    nights(home, 2)
    assert skills(home) == {learned, "rusty"}
    assert nights(home, quiet) == []

    home = building(agent={"model": "openai/newer"})
    retired = nights(home, 2)
    assert skills(home) == set()
    assert {patch.claim for patch in retired if patch.verdict.outcome == "pass"} == {"no-loss", "saving"}
    assert nights(home, days - 6 - 2 * quiet) == []

    print("\n", [(run.id, run.episodes) for run in runs(home)], len(server.requests), "calls")
    assert sum(run.episodes for run in runs(home)) < 400 + 25 * days
