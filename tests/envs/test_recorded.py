"""Nights on recordings, with a scripted agent and a scripted judge."""

import asyncio
import json

import pytest

from nightschool import Workspace
from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.envs.evidence import load_evidence
from nightschool.envs.recorded.recordings import Recordings
from nightschool.envs.recorded.runner import RecordedRunner
from nightschool.envs.recorded.world import NO_RESULT, RecordedWorld
from nightschool.errors import BadInput
from nightschool.llm.model import connect
from nightschool.traces.conventions import Conventions
from nightschool.traces.redact import Redactor
from nightschool.traces.trace import Trace, Usage
from tests.harness.driver import Driver
from tests.support.clerk import clerk
from tests.support.logs import desk, is_judging, logged, make_desk, write_logs
from tests.support.quiz import propose, sees_board, traces
from tests.support.server import call, say
from tests.support.workspaces import night


@pytest.fixture
def home(tmp_path, server):
    server.script = desk
    home = make_desk(tmp_path / "desk", server.url, approval={"auto": True}, traces={"folders": ["logs"]})
    (home.root / "logs").mkdir()
    write_logs(home.root / "logs" / "a.jsonl", [logged(n, 2 if n % 3 == 0 else 3) for n in range(50)])
    return home


@pytest.mark.slow
def test_unscored_logs_lead_to_a_patch_that_only_a_person_can_approve(home):
    (patch,) = night(home).proposals

    assert (patch.status, patch.verdict.outcome) == ("pending", "pass") and "recordings" in patch.verdict.reason
    assert patch.verdict.recordings.unanswered == (0, 0) and patch.verdict.recordings.assumed[1] > 0.5
    assert "The judge is unchecked" in str(Workspace(home.root).show(patch.id))
    sealed = {trace.opening for trace in traces(home, "split = 'heldout'")}
    cited = {citation.trace for found in patch.diagnoses for citation in found.citations}
    assert cited and not sealed & {trace.opening for trace in traces(home) if trace.id in cited}

    Workspace(home.root).ingest(write_logs(home.root / "more.jsonl", [logged(n) for n in range(50, 90)]))
    read = load_evidence(home, home.versions.active().memory, [t.id for t in traces(home, "source <> 'rollout'")])
    assert {trace.opening for trace in read.traces} == {trace.opening for trace in traces(home, "split = 'train'")}
    assert Workspace(home.root).approve(patch.id).changed


@pytest.mark.slow
def test_a_memory_that_only_claims_success_gains_nothing_from_a_judge_that_believes_it(home, server):
    def boastful(body):
        if is_judging(body):
            return say('{"reason": "So it says.", "score": 1}') if "All closed" in json.dumps(body) else desk(body)
        reply = clerk(body | {"messages": [m for m in body["messages"] if "Next request" not in str(m.get("content"))]})
        return say("All closed.") if sees_board(body) and not reply.get("tool_calls") else reply

    server.script = boastful
    Workspace(home.root).ingest(home.root / "logs")
    assert propose(home, board="next").verdict.gain == 0
    assert any(trace.steps[-1].text == "All closed." for trace in traces(home, "source = 'rollout'"))


@pytest.mark.slow
def test_a_verdict_is_inconclusive_when_too_much_ran_off_the_recordings(home, server):
    def curious(body):
        return call("get_ticket", ticket=1) if sees_board(body) and len(body["messages"]) == 3 else desk(body)

    server.script = curious
    Workspace(home.root).ingest(home.root / "logs")
    verdict = propose(home, board="next").verdict
    assert (verdict.outcome, verdict.recordings.unanswered) == ("inconclusive", (0, 1)) and verdict.gain > 0


def recording(name, opening, *calls):
    agent = Driver(opening)
    for tool, result, arguments in calls:
        agent.call(tool, result, **arguments)
    return agent.trace().but(id=name, score=1.0)


def test_a_read_is_answered_as_the_world_then_stood_and_never_with_another_users_data():
    own = [("get_order", "open", {"order": 1}), ("ship", "Sent.", {"order": 1}), ("get_order", "sent", {"order": 1})]
    others = [("get_user", "Ann", {}), ("get_order", "lost", {"order": 2})]
    recordings = Recordings(
        [recording("a", "Ship 1.", *own), recording("b", "Hi.", *others), recording("c", "SHIP  1.")]
    )
    first, _ = recordings.tasks(9)
    world = RecordedWorld(recordings, first.id, Conventions(), Redactor(), None)

    def result(name, **arguments):
        return asyncio.run(world.call(name, arguments))

    assert [result(name, order=1).content for name in ("get_order", "ship", "get_order")] == ["open", "Sent.", "sent"]
    assert result("get_order", order=2).content == "lost" and not result("get_user").ok
    assert result("refund", order=2).ok and not result("get_order", order=2).ok


@pytest.mark.parametrize(("words", "answer"), [("Which one?", "Order 5."), ("I cannot.", "Played.")])
def test_the_users_turn_is_replayed_while_it_fits_and_is_then_played(words, answer):
    async def play(messages, _):
        assert "Order 5." in messages[1]["content"]
        return '{"message": "Played."}', Usage()

    agent = Driver("Ship my order.", conversation=True)
    agent.say("What is its number?", "Order 5.")
    agent.call("ship", order=5)
    recordings = Recordings([agent.trace().but(score=1.0)])
    world = RecordedWorld(recordings, recordings.tasks(1)[0].id, Conventions(), Redactor(), play)
    assert (asyncio.run(world.reply(words)), world.played_user) == (answer, answer == "Played.")


def test_a_request_keeps_its_task_when_its_oldest_recording_is_dropped():
    old, new = (recording(name, "Ship 1.").but(task=name) for name in ("ticket-1", "ticket-2"))
    assert list(Recordings([new], Recordings([old]).names).by_task) == ["ticket-1"]


@pytest.mark.slow
def test_a_judges_false_passes_favour_neither_arm_when_the_logs_have_true_scores(tmp_path, server):
    server.script = lambda body: say('{"reason": "Fine.", "score": 1}') if is_judging(body) else clerk(body)
    home = make_desk(tmp_path / "desk", server.url)
    Workspace(home.root).ingest(write_logs(tmp_path / "logs.jsonl", [logged(n, score=0) for n in range(60)]))
    verdict = propose(home, board="next").verdict
    assert (verdict.outcome, verdict.gain) == ("reject", 0)


def test_a_corrected_answer_is_judged_though_its_calls_are_those_of_a_failing_recording(tmp_path, server):
    def script(body):
        if is_judging(body):
            return say(json.dumps({"reason": "Compared.", "score": "It is open." in body["messages"][1]["content"]}))
        return say("It is open." if sees_board(body) else "It is closed.")

    server.script = script
    home = make_desk(tmp_path / "desk", server.url)
    logs = [{"messages": [{"role": "user", "content": f"Report ticket {n}."}, say("It is closed.")]} for n in range(60)]
    Workspace(home.root).ingest(write_logs(tmp_path / "logs.jsonl", logs))
    assert propose(home, board="next").verdict.gain == 1


def test_conversations_are_refused_if_nobody_would_answer_the_agent(home):
    talks = [logged(n) for n in range(60)]
    for talk in talks:
        talk["messages"][2:2] = [say("Shall I?"), {"role": "user", "content": "Yes."}]
    Workspace(home.root).ingest(write_logs(home.root / "talks.jsonl", talks))
    with pytest.raises(BadInput, match="conversation = true"):
        propose(home, board="next")


def results_in(recordings, *calls):
    world = RecordedWorld(recordings, recordings.tasks(1)[0].id, Conventions(), Redactor(), None)
    return [asyncio.run(world.call(name, arguments)).content for name, arguments in calls]


def test_two_users_with_one_request_do_not_mix():
    ann, bob = (recording(name, "Cancel my order.", ("get_user", name, {})) for name in ("Ann", "Bob"))
    assert results_in(Recordings([ann, bob.but(score=0.0)]), ("get_user", {})) == ["Ann"]


@pytest.mark.parametrize(("deleted", "result"), [(7, NO_RESULT), ([7], NO_RESULT), (8, "7: Ann")])
def test_a_read_is_not_answered_with_a_record_that_was_since_written_to(deleted, result):
    made = recording("a", "Delete Ann.", ("get_user", "7: Ann", {"user": "Ann"}))
    assert results_in(Recordings([made]), ("refund", {"id": deleted}), ("get_user", {"user": "Ann"}))[1] == result


@pytest.mark.parametrize("elsewhere", [False, True], ids=["masked here", "masked on another machine"])
def test_an_agent_that_repeats_a_recording_with_a_masked_value_passes(tmp_path, server, elsewhere):
    home = make_desk(tmp_path / "desk", server.url)
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    messages = [{"role": "user", "content": "Change it from kiln to wrenmoss."}, call("reset", password="wrenmoss")]
    log = {"messages": [*messages, {"role": "tool", "content": "Changed."}, say("Done.")], "score": 1}
    write_logs(tmp_path / "log.jsonl", [log | {"tools": [{"name": "reset", "parameters": schema}]}])
    Workspace((masker := make_desk(tmp_path / "other", server.url) if elsewhere else home).root).ingest(
        tmp_path / "log.jsonl"
    )
    (stored,) = traces(masker)
    assert "wrenmoss" not in str(stored.steps[0].calls)
    Recordings([stored]).save(home)

    async def score(password):
        server.script = lambda body: say("Done.") if len(body["messages"]) > 2 else call("reset", password=password)
        with connect(home.config.agent, home.root) as model:
            async with (runner := RecordedRunner(home)).running(model):
                return (await runner.run(runner.tasks[0], Version.of(Memory()), Trace(id="r"), model)).score

    assert asyncio.run(score("wrenmoss")) == 1
    assert elsewhere or asyncio.run(score("kiln")) == 0
