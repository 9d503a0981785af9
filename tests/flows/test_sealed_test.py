from dataclasses import replace

import pytest

from nightschool.components.memory import Memory
from nightschool.components.skills import Skill
from nightschool.config import AgentConfig
from nightschool.flows.sealed_test.evaluate import other_agent
from tests.meta.cases import BOARD, INSPECT
from tests.support.quiz import audit, files_of, sees_board, start_from, traces, with_settings
from tests.support.server import ScriptedServer, say
from tests.support.workspaces import make_workspace, night

DEAD = Skill(name="lost-parcel", description="When a parcel is lost.", body="Apologise.", errors=("parcel is lost",))


@pytest.mark.slow
def test_every_arm_gives_the_agent_what_its_name_says(tmp_path, server, cli):
    options = {"train": 3, "test": 6}
    home = make_workspace(tmp_path, server.url, options=options, budget={"max_episodes": 3})
    night(start_from(home, replace(BOARD, skills=(INSPECT, DEAD, DEAD.but(name="parcel-lost")))))
    home = make_workspace(tmp_path, server.url, options=options)

    result = cli("evaluate", "--arms", "all", "--json", "--workspace", home.root).json

    arms = result["arms"]
    assert {name: arm["same_as"] for name, arm in arms.items()} == {
        **dict.fromkeys(["none", "active", "history", "library", "always-remind", "no-skills", "no-working-memory"]),
        "no-retrieval": "no-skills",
        "no-checkers": "active",
    }
    assert result["episodes"] == 7 * 6
    (past,) = {t.preface for t in traces(home, f"split = 'test' AND version = '{arms['history']['version']}'")} - {""}
    assert all(trace.opening in past for trace in traces(home, "split = 'train'"))
    assert not any(trace.opening in past for trace in traces(home, "split = 'test'"))
    shelved = [t for t in traces(home, "split = 'test'") if "Call inspect({order})." in t.preface]
    assert len(shelved) == 6 and not any(step.delivered for trace in shelved for step in trace.steps)
    assert {past, shelved[0].preface} <= {r["messages"][0]["content"].partition("\n\n")[2] for r in server.requests}
    nagged = traces(home, f"version = '{arms['always-remind']['version']}'")
    assert all(step.reminders[0].text for trace in nagged for step in trace.steps)
    assert "always-remind" in audit(home)[-1].why

    stages = result["stages"]
    assert (stages["storage"]["duplicates"], stages["maintenance"]["stale"]) == (1, ["lost-parcel", "parcel-lost"])
    assert stages["retrieval"]["met"] == stages["retrieval"]["needs"] > 0


def test_the_figures_of_an_arm_that_wins_two_tasks_and_loses_one(quiz, server, cli):
    home = start_from(quiz(options={"test": 4}), with_settings(Memory(), board="next"))

    def script(body):
        number = int(body["messages"][1]["content"].split(".")[0][-1])
        return say("right" if (number < 3) == sees_board(body) or number == 0 else "wrong")

    server.script = script
    arms = cli("evaluate", "--trials", 2, "--json", "--workspace", home.root).json["arms"]

    active = arms["active"]
    assert (arms["none"]["mean"], active["mean"], active["gain"], active["normalised_gain"]) == (0.5, 0.75, 0.25, 0.5)
    assert (active["pass_k"], active["worse"]) == ({"1": 0.75, "2": 0.75}, ["test-3"])
    assert active["tokens_per_success"] == pytest.approx(active["tokens"] / 0.75, abs=0.2)
    assert active["interval"][0] < 0 < active["interval"][1]


def test_adapting_is_reported_beside_plain_retries_and_leaves_no_memory_behind(workspace, cli):
    cli("evaluate", "--workspace", workspace.root)
    before = files_of(workspace.versions.folder)

    result = cli("evaluate", "--attempts", 3, "--json", "--workspace", workspace.root).json

    arms = result["arms"]
    assert arms["adapt"]["mean"] > arms["retry"]["mean"] == arms["active"]["mean"]
    assert arms["adapt"]["versus"]["retry"]["gain"] > 0
    assert arms["retry"]["tokens"] > 2 * arms["active"]["tokens"]
    assert any("Next request" in step.context for trace in traces(workspace) for step in trace.steps)
    assert files_of(workspace.versions.folder) == before


def test_another_model_gets_the_same_memory_for_that_run_alone(quiz, server, cli):
    home = start_from(quiz(), with_settings(Memory(), board="next"))
    with ScriptedServer(lambda body: say("right")) as other:
        flags = ("--model", "openai/other", "--api-base", other.url)
        result = cli("evaluate", *flags, "--json", "--workspace", home.root).json
    assert (result["model"], result["arms"]["none"]["mean"], server.requests) == ("openai/other", 1, [])
    assert sum(map(sees_board, other.requests)) == 3


def test_a_key_is_not_sent_to_another_endpoint():
    own = AgentConfig(model="openai/a", api_base="http://127.0.0.1:1/v1", api_key_env="OWN_KEY")
    assert other_agent(own, "openai/b", None).api_key_env == "OWN_KEY"
    assert other_agent(own, None, "http://127.0.0.1:2/v1").api_key_env is None
    assert other_agent(own, "anthropic/b", None).api_base is None
    unprefixed = own.but(model="gpt-4.1")
    assert other_agent(unprefixed, "claude-sonnet-4-5", None).api_key_env is None
    assert other_agent(unprefixed, "openai/gpt-4.1-mini", None).api_base == own.api_base


def test_a_run_on_another_endpoint_is_not_resumed_on_this_one(quiz, cli):
    home = quiz(budget={"max_episodes": 2})
    with ScriptedServer(lambda body: say("right")) as other:
        assert cli("evaluate", "--api-base", other.url, "--workspace", home.root).code == 1
    home = quiz()
    assert cli("evaluate", "--json", "--workspace", home.root).json["arms"]["none"]["mean"] == 0


def test_an_unknown_arm_is_refused_with_the_known_ones(workspace, cli):
    result = cli("evaluate", "--arms", "histroy", "--workspace", workspace.root)
    assert result.code == 2 and "history" in result.err
