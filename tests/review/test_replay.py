"""Replaying a memory over logs, and starting a workspace from one."""

import json

import pytest

from nightschool import Workspace
from nightschool.components.checkers import Check
from nightschool.components.memory import write_memory
from tests.harness.driver import memory
from tests.support.server import call, say
from tests.support.workspaces import make_workspace

KNOWN = Check(name="known", kind="pre_write", require="'order' in in_user", message="Nobody named order {order}.")


def logged(order, score):
    result = {"role": "tool", "tool_call_id": "call_1", "content": "Refunded."}
    messages = [{"role": "user", "content": "Refund order 12."}, call("refund", order=order), result, say("Done.")]
    return json.dumps({"id": f"e{order}", "messages": messages, "score": score})


@pytest.fixture
def files(tmp_path):
    write_memory(memory(checks=[KNOWN]), tmp_path / "draft")
    (tmp_path / "logs.jsonl").write_text("\n".join([logged(12, 1), logged(99, 0), "{oops"]), "utf-8")
    return tmp_path / "logs.jsonl", tmp_path / "draft"


def test_replay_shows_each_hold_and_totals_by_outcome_and_stores_nothing(tmp_path, files, cli):
    home = Workspace.init(tmp_path / "home").workspace

    shown = cli("replay", files[0], "--memory", files[1], "--workspace", home)

    assert "step 0  holds  refund(order=99) (known)" in shown.out and "Nobody named order 99." in shown.out
    replayed = Workspace(home).replay(files[0], memory=files[1])
    assert {outcome: own.held for outcome, own in replayed.totals.items()} == {"passed": 0, "failed": 1}
    assert (len(replayed.rejections), Workspace(home).status().traces) == (1, 0)
    assert Workspace(home).replay(files[0]).totals["failed"].held == 0


def test_a_workspace_starts_from_an_exported_memory(tmp_path, files, cli):
    assert cli("init", tmp_path / "home", "--memory", files[1]).code == 0
    assert Workspace(tmp_path / "home").replay(files[0]).totals["failed"].held == 1


def test_a_folder_that_holds_no_memory_makes_no_workspace(tmp_path, cli):
    refused = cli("init", tmp_path / "home", "--memory", tmp_path)
    assert (refused.code, (tmp_path / "home").exists()) == (2, False) and "working_memory.yaml" in refused.err


def test_a_memory_copied_among_the_versions_and_an_edit_of_the_pointer_get_a_message(tmp_path, caplog):
    version = Workspace.init(tmp_path).version
    write_memory(memory(checks=[KNOWN]), tmp_path / "memory")
    (tmp_path / "memory" / "ACTIVE").write_text("abc123\n", "utf-8")

    assert Workspace(tmp_path).status().version == version

    stray, pointer = caplog.messages
    assert "init --memory" in stray and "named 'abc123'" in pointer


def test_replay_asks_the_side_model_for_a_ledger_only_when_told_to(tmp_path, files, cli, server):
    entry = {"what": "refund", "tool": "refund", "arguments": {"order": 12}, "asked": "order 12", "status": "ready"}
    server.script = lambda body: say(json.dumps({"entries": [entry]}))
    write_memory(memory(goals="ledger", stop_with_open_goals=False), tmp_path / "ledger")
    home = make_workspace(tmp_path / "home", server.url, None).root
    arguments = ("replay", files[0], "--memory", tmp_path / "ledger", "--workspace", home)

    assert "Pass --ask" in cli(*arguments).out and not server.requests

    asked = Workspace(home).replay(files[0], memory=tmp_path / "ledger", ask=True)
    assert {outcome: own.stop_refused for outcome, own in asked.totals.items()} == {"passed": 0, "failed": 1}
    assert asked.side_model.calls == 2 and "refund(order) [write]" in server.requests[0]["messages"][1]["content"]
