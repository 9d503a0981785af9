"""Reminders, runbooks and links, each from a night's evidence to the trace of its firing. Every model is scripted."""

import json
import re
from dataclasses import replace

import pytest

from nightschool.components.memory import Memory
from nightschool.components.retrieval import Link, Reminders, Retrieval
from nightschool.components.skills import Skill
from nightschool.envs.order_desk import OrderDesk
from nightschool.errors import RunFailed
from nightschool.harness.retrieve import WEAK_LINK
from nightschool.meta.rules.surveys import links
from tests.meta.cases import BOARD, INSPECT, WORKING, evidence
from tests.support.clerk import clerk
from tests.support.post_office import postman
from tests.support.quiz import propose, start_from, traces
from tests.support.server import Raw, call, say
from tests.support.workspaces import make_workspace, night

THREE = {"candidates": 3}


def steps_of(home, version):
    return [step for trace in traces(home, f"version = '{version}'") for step in trace.steps]


@pytest.mark.slow
def test_a_night_turns_a_procedure_into_a_runbook(tmp_path, server):
    server.script = postman
    home = make_workspace(tmp_path, server.url, "tests.support.post_office:PostOffice", gate=THREE)

    (patch,) = [p for p in night(home).proposals if p.status == "pending"]

    assert [phase.name for phase in patch.patch.put[0].phases] == ["weigh", "post", "notify"]
    assert (patch.verdict.gain, patch.diagnosis.episodes) == (0.5, 6)
    phases = {goal.phase for step in steps_of(home, patch.version) for goal in step.after.goals}
    assert phases == {"how-to-post/post", "how-to-post/notify", ""}


def dawdler(body):
    """On odd parcels it weighs for ever, unless it is told that it has. It acts on orders alone."""
    messages = body["messages"]
    parcel = int(re.findall(r"\d+", messages[1]["content"])[0])
    made = [m["tool_calls"][0]["function"]["name"] for m in messages if m.get("tool_calls")]
    if "notify" in made or not messages[1]["content"].startswith("Post"):
        return say("Done.")
    stuck = parcel % 2 and "already been made" not in messages[-1]["content"]
    return call(
        "notify" if "post" in made else "weigh" if stuck or not made else "post", f"c{len(made)}", parcel=parcel
    )


@pytest.mark.slow
def test_a_night_turns_reminders_on_for_the_cue_that_precedes_failure(tmp_path, server):
    server.script = dawdler
    tables = {"gate": THREE, "agent": {"max_steps": 5}, "memory": {"pinned": ["working_memory"]}}
    home = make_workspace(tmp_path, server.url, "tests.support.post_office:PostOffice", **tables)

    (patch,) = [p for p in night(home).proposals if p.status == "pending"]

    assert patch.patch.reminders == Reminders(cues=("repeated_call",))
    spoken = [(r.occasion, r.text in s.context) for s in steps_of(home, patch.version) for r in s.reminders]
    assert spoken == [("repeated_call", True)] * (6 + 10)  # In trials, and at the gate.


def test_a_side_model_of_its_own_writes_the_reminders_that_a_user_sets(quiz, server):
    def script(body):
        if body["model"] == "side":
            return say(json.dumps({"status": "new", "facts": [], "attempts": [], "reminder": "Say right."}))
        return say("right" if "Say right." in body["messages"][-1]["content"] else "wrong")

    home = quiz(**{"agent.side": {"model": "openai/side", "api_base": server.url}})
    server.script = script

    patch = propose(home, Memory(retrieval=Retrieval(reminders=Reminders(by="model", every=1))))

    assert (patch.status, patch.effects.fired) == ("pending", 20)
    assert {(s.reminders[0].bank.status, s.usage.calls) for s in steps_of(home, patch.version)} == {("new", 2)}


def test_a_side_model_with_a_wrong_key_ends_the_run(quiz, server):
    home = quiz(**{"agent.side": {"model": "openai/side", "api_base": server.url}})
    server.script = lambda body: Raw(401) if body["model"] == "side" else say("right")
    with pytest.raises(RunFailed, match="openai/side"):
        propose(home, Memory(retrieval=Retrieval(reminders=Reminders(by="model", every=1))))


def sharp_clerk(body):
    """On even orders it acts on a "flagged" error by itself."""
    last = next((m["content"] for m in reversed(body["messages"]) if m["role"] == "tool"), "")
    if (flagged := re.search(r"order (\d+) is flagged", last)) and int(flagged[1]) % 2 == 0:
        return call("inspect", f"call_{len(body['messages'])}", order=int(flagged[1]))
    return clerk(body)


@pytest.mark.slow
def test_a_night_links_a_skill_to_the_error_that_its_advice_gets_past(tmp_path, server):
    server.script = sharp_clerk
    unlinked = Skill(name="notes", description="On notes.", body="Call inspect({order}).", errors=("has notes",))
    tables = {"options": {"train": 70, "heldout": 40}, "memory": {"pinned": ["skills", "checkers"]}}
    tables |= {"budget": {"upkeep_share": 0}}
    home = start_from(make_workspace(tmp_path, server.url, **tables), replace(BOARD, skills=(unlinked,)))

    (patch,) = night(home).proposals

    assert {(link.skill, link.error) for link in patch.patch.put} == {
        ("notes", "order # is flagged. Inspect it first.")
    }
    assert patch.verdict.gain > 0
    assert {d.skill for step in steps_of(home, patch.version) for d in step.delivered} == {"notes"}


def test_links_strengthen_where_a_skill_helps_and_weaken_where_it_does_not():
    overeager = INSPECT.but(errors=("is flagged", "is prepaid"))

    desk = OrderDesk(train=80, heldout=0, test=0)
    before = replace(BOARD, skills=(overeager,))

    patch = links.survey(evidence(before, desk)).patch

    strengths = {word: [link.strength for link in patch.put if word in link.error] for word in ("flagged", "prepaid")}
    assert min(strengths["flagged"]) > 0.75 and max(strengths["prepaid"]) < 0.25
    steps = [step for trace in evidence(patch.apply(before), desk).traces for step in trace.steps]
    assert {left.reason for step in steps for left in step.passed_over} == {WEAK_LINK}


def test_a_link_that_fails_is_pruned_along_with_one_to_a_retired_skill():

    wrong = Link(name="wrong", tool="cancel", error="is prepaid", skill=INSPECT.name, strength=0.5)
    linked = replace(WORKING, retrieval=Retrieval(links=(wrong, wrong.but(name="dangling", skill="gone"))))

    assert links.survey(evidence(linked, OrderDesk(train=80, heldout=0, test=0))).patch.remove == ("wrong", "dangling")
