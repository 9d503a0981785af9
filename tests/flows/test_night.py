import asyncio
import json

import pytest

from nightschool.components.memory import Memory
from nightschool.components.patches import patch_key
from nightschool.envs.task_set import TaskSet
from nightschool.errors import BadInput
from nightschool.flows.sealed_test.evaluate import evaluate
from nightschool.observer import Observer
from nightschool.review import decisions
from tests.support.coach import coached_clerk, make_coached, meta_requests
from tests.support.quiz import audit, files_of, propose, rows, stored
from tests.support.server import say
from tests.support.workspaces import night


def test_a_night_ends_with_a_pending_patch_and_changes_nothing_until_it_is_approved(pending, cli):
    status = cli("status", "--json", "--workspace", pending.root).json
    patch = stored(pending, *status["pending"])

    assert (patch.patch.component, patch.verdict.outcome) == ("working_memory", "pass")
    assert (status["version"], status["traces"]) == (patch.parent, 8 + 13 + 12 + 40)  # Training, trials, probes, gate.
    assert pending.versions.active().memory == Memory()
    assert rows(pending, "SELECT count(*) FROM traces WHERE split = 'test'") == [(0,)]

    decisions.approve(pending, patch.id, "ada", "")

    assert pending.versions.active().memory.working_memory.board != "off"


def test_with_no_failures_no_patch_is_proposed(quiz, server):
    server.script = lambda _: say("right")

    done = night(quiz())

    assert (done.proposals, done.run.failures, done.run.status, len(server.requests)) == ([], 0, "done", 2)


@pytest.mark.slow
def test_a_patch_that_a_person_rejected_is_not_proposed_again(pending):
    ((first,),) = rows(pending, "SELECT id FROM patches")
    rejected, _ = decisions.reject(pending.storage, first, "ada")

    again = night(pending)

    assert again.run.failures
    assert patch_key(rejected.patch) not in [patch_key(proposal.patch) for proposal in again.proposals]


@pytest.mark.slow
def test_a_pending_patch_neither_blocks_the_next_night_nor_is_paid_for_again(tmp_path, server):
    server.script = coached_clerk
    workspace = make_coached(tmp_path, server.url)
    (patch,) = night(workspace).proposals
    asked_at_first = meta_requests(server)
    server.requests.clear()

    second = night(workspace)

    assert (patch.status, patch.author) == ("pending", "openai/coach")
    assert (second.run.id, second.run.status, second.run.episodes, second.proposals) == ("night-2", "done", 8, [])
    assert stored(workspace, patch.id) == patch
    assert asked_at_first and not meta_requests(server)


def test_no_held_out_or_test_task_reaches_the_meta_model(tmp_path, server):
    server.script = coached_clerk
    tables = {"traces": {"folders": ["logs"]}, "budget": {"max_episodes": 9}}
    workspace = make_coached(tmp_path, server.url, **tables)
    tasks = TaskSet.load(workspace)
    sealed = [*tasks.split("heldout"), *tasks.split("test")]
    (tmp_path / "logs").mkdir()
    with (tmp_path / "logs" / "production.jsonl").open("w") as log:
        for number, task in enumerate(sealed):
            messages = [{"role": "user", "content": task.prompt}, {"role": "assistant", "content": "Done."}]
            print(
                json.dumps({"messages": messages, "score": 0} | ({"task_id": task.id} if number % 2 else {})), file=log
            )

    done = night(workspace)

    asked = json.dumps(meta_requests(server))
    assert f"Imported {len(sealed)} episodes from logs." in done.run.notes
    assert "submit_probes" in asked and any(task.prompt in asked for task in tasks.split("train"))
    assert [task.id for task in sealed if task.prompt in asked or task.id in asked] == []


def test_auto_approval_applies_a_passed_patch_and_logs_it(quiz):
    workspace = quiz(approval={"auto": True})

    patch = propose(workspace, board="next")

    assert (patch.status, workspace.versions.active_id()) == ("applied", patch.version)
    assert (audit(workspace)[-1].who, audit(workspace)[-1].subject) == ("auto-approval", patch.id)


def test_under_twenty_held_out_tasks_evolve_exits_2_before_any_call(quiz, server, cli):
    result = cli("evolve", "--workspace", quiz(options={"heldout": 19}).root)

    assert (result.code, server.requests) == (2, [])
    assert "at least 20 held-out tasks, and 19" in result.err


def test_the_sealed_test_compares_with_no_memory_and_each_reading_is_logged(quiz, rivals):
    workspace = quiz()
    decisions.approve(workspace, rivals[0].id, "ada", "")

    run = asyncio.run(evaluate(workspace, 2, Observer()))

    assert {name: (arm.tasks, arm.mean) for name, arm in run.arms.items()} == {"none": (3, 0), "active": (3, 1)}
    assert (run.episodes, audit(workspace)[-1].action) == (12, "evaluate")


def test_the_sealed_test_needs_test_tasks(quiz):
    with pytest.raises(BadInput, match="No task is in the test split"):
        asyncio.run(evaluate(quiz(options={"test": 0}), 1, Observer()))


def test_no_api_key_is_written_to_the_workspace_even_when_everyone_repeats_it(quiz, server, monkeypatch, cli):
    key = "plain-looking-7c1d9e"
    monkeypatch.setenv("HOUSE_MODEL", key)
    workspace = quiz(agent={"api_key_env": "HOUSE_MODEL"}, budget={"max_episodes": 2})
    server.script = lambda _: say(f"You sent {server.headers[-1]}")
    night(workspace)
    draft = workspace.root.parent / "draft"
    cli("export", draft, "--workspace", workspace.root)
    (draft / "working_memory.yaml").write_text("board: next\n")
    proposed = cli("propose", draft, "--why", f"with {key}", "--json", "--workspace", workspace.root).json
    cli("reject", proposed["patches"][0]["id"], "--why", f"with {key}", "--workspace", workspace.root)

    assert key in repr(server.headers[0])
    # The database compresses its text, so it is searched by query.
    tables = [rows(workspace, f"FROM {name}") for (name,) in rows(workspace, "SHOW TABLES")]
    assert "You sent" in repr(tables)
    assert key not in repr(tables)
    assert not any(key.encode() in data for data in files_of(workspace.root).values())
