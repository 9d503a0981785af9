import random

import pytest

from nightschool.components.memory import Memory
from nightschool.gate.decline import Sample, declined
from nightschool.traces.trace import Trace
from tests.harness.driver import skill
from tests.support.quiz import propose, start_from
from tests.support.workspaces import night


@pytest.fixture
def released(quiz, rivals, cli):
    home = quiz()
    assert cli("approve", rivals[0].id, "--workspace", home.root).code == 0
    return home, rivals[0]


def serve(home, version, passes, of=40, model="scripted"):
    for number in range(of):
        home.spool.put(Trace(id=f"{version}-{number}", version=version, model=model, score=float(number < passes)))


def test_a_version_that_does_worse_in_production_is_named_with_its_rollback(released, cli):
    home, patch = released
    serve(home, patch.parent, 36)
    serve(home, patch.version, 16)

    (alert,) = cli("status", "--json", "--workspace", home.root).json["alerts"]

    assert (alert["kind"], alert["rollback"]) == ("worse", f"nightschool rollback {patch.parent}")
    assert "40.0% over 40 episodes, against 90.0% over 40" in cli("status", "--workspace", home.root).out
    assert any(alert["rollback"] in note for note in night(home).run.notes)
    assert cli(*alert["rollback"].split()[1:], "--workspace", home.root).code == 0
    assert cli("status", "--json", "--workspace", home.root).json["alerts"] == []


@pytest.mark.slow
def test_upkeep_does_not_silence_the_alert(quiz, cli):
    home = start_from(quiz(approval={"auto": True}), Memory((skill(body="Never needed. " * 9, errors=("rare",)),)))
    patch = propose(home, board="next")
    serve(home, patch.parent, 40)
    serve(home, patch.version, 0)

    assert [(tidy.author, tidy.status) for tidy in night(home).proposals] == [("upkeep", "applied")]

    (alert,) = cli("status", "--json", "--workspace", home.root).json["alerts"]
    assert alert["rollback"] == f"nightschool rollback {patch.parent}"


def test_a_small_dip_raises_nothing(released, cli):
    home, patch = released
    serve(home, patch.parent, 30)
    serve(home, patch.version, 26)
    assert cli("status", "--json", "--workspace", home.root).json["alerts"] == []


def test_a_new_model_in_the_config_is_named_until_it_is_evaluated(released, quiz, cli):
    home = quiz(agent={"model": "openai/newer"})
    (alert,) = cli("status", "--json", "--workspace", home.root).json["alerts"]
    assert alert["kind"] == "model changed" and "openai/newer" in alert["message"]
    cli("evaluate", "--workspace", home.root)
    assert cli("status", "--json", "--workspace", home.root).json["alerts"] == []


def test_a_new_model_in_production_is_named(released, cli):
    home, patch = released
    serve(home, patch.version, 1, of=1, model="newer")
    assert "now runs on newer" in cli("status", "--workspace", home.root).out


@pytest.mark.parametrize(("rate", "fewest", "most"), [(0.7, 0, 5), (0.5, 190, 200)])
def test_looking_again_and_again_raises_few_false_alarms(rate, fewest, most):
    def sample(passes, episodes):
        return Sample(episodes, passes / episodes, passes / episodes * (1 - passes / episodes))

    def ever(draw):
        parent, passes = sample(sum(draw.random() < 0.7 for _ in range(500)), 500), 0
        return any(declined(parent, sample(passes := passes + (draw.random() < rate), n)) for n in range(1, 501))

    assert fewest <= sum(ever(random.Random(seed)) for seed in range(200)) <= most
