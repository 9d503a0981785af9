import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nightschool import Workspace
from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.components.working_memory import WorkingMemory
from nightschool.envs.task_file import read_tasks
from nightschool.store.workspace import WorkspaceFolder
from nightschool.traces.trace import parse_trace
from tests.support.clerk import clerk
from tests.support.prefect_server import api, eventually, runs
from tests.support.providers import OpenAI
from tests.support.workspaces import make_workspace

EXAMPLES = Path(__file__).parents[1] / "examples"


def copy_of(example, tmp_path):
    return shutil.copytree(EXAMPLES / example, tmp_path / example, ignore=shutil.ignore_patterns(".*", "memory"))


def activate_board(workspace):
    memory = Memory(working_memory=WorkingMemory(board="next", stop_with_open_goals=False))
    workspace.versions.activate(workspace.versions.save(Version.of(memory)).id)


def plain_agent(tmp_path, server, program):
    root = copy_of("plain_agent", tmp_path)
    shipped = WorkspaceFolder.open(root).config.command
    command = shipped.model_dump() | {"run": [sys.executable, program]}
    return make_workspace(root, server.url, "command", command=command)


@pytest.mark.parametrize("program", ["agent.py", "agents_sdk.py"])
@pytest.mark.slow
def test_the_plain_agent_imports_nothing_of_ours_and_gains_from_memory(tmp_path, server, cli, program):
    server.script = OpenAI(clerk)
    home = plain_agent(tmp_path, server, program)
    assert "import nightschool" not in (source := (home.root / program).read_text())
    assert "from nightschool" not in source
    lines = (home.root / "tasks.jsonl").read_text().splitlines()
    (home.root / "tasks.jsonl").write_text(next(x for x in lines if '"test"' in x and x.count(" ticket ") == 3))
    activate_board(home)

    arms = cli("evaluate", "--workspace", home.root, "--json").json["arms"]

    assert (arms["none"]["mean"], arms["active"]["mean"]) == (0, 1)


def test_the_plain_agent_has_enough_tasks_for_the_gate():
    splits = [task.split for task in read_tasks(EXAMPLES / "plain_agent" / "tasks.jsonl")]
    assert [splits.count(split) for split in ("train", "heldout", "test")] == [12, 24, 12]


def test_a_loop_gains_memory_in_ten_lines_and_imports_nothing_heavy(tmp_path, server):
    home = WorkspaceFolder.open(copy_of("own_loop", tmp_path))
    marked = [line for line in (home.root / "agent.py").read_text().splitlines() if line.endswith("# +")]
    assert 0 < len(marked) <= 10
    activate_board(home)

    done = subprocess.run(
        [sys.executable, "-X", "importtime", "agent.py", "Book room 1. Book room 2. Release room 3."],
        cwd=home.root,
        env=os.environ | {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none"},
        capture_output=True,
        text=True,
        check=True,
    )

    assert done.stdout.splitlines() == ["book: room 1", "book: room 2", "release: room 3", "Done."]
    (trace,) = (parse_trace(path.read_text()) for path in home.spool.waiting())
    assert [goal.status for goal in trace.steps[-1].after.goals] == ["done"] * 3
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "nightschool" in imported
    assert imported.isdisjoint({"prefect", "litellm", "duckdb"})


def python(*arguments, env, answer=None):
    line = [sys.executable, *map(str, arguments)]
    done = subprocess.run(line, env=env, input=answer, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_script_runs_a_night_reads_the_patch_and_approves_it(tmp_path, server, prefect_env):
    home = make_workspace(tmp_path / "scripted", server.url)

    printed = python(EXAMPLES / "python_api" / "night_and_approve.py", home.root, env=prefect_env, answer="y\n")

    assert "+board: next" in printed and f"Version {home.versions.active_id()} is now active." in printed
    assert home.versions.active().memory.working_memory.board == "next"
    assert [run["state_name"] for run in runs(prefect_env["PREFECT_API_URL"], home)] == ["Completed"]


@pytest.mark.exhaustive
def test_a_worker_of_a_process_pool_runs_the_deployed_flow(tmp_path, server, prefect_env):
    url, home = prefect_env["PREFECT_API_URL"], make_workspace(tmp_path / "pooled", server.url)
    python("-m", "prefect", "work-pool", "create", "nights", "--type", "process", env=prefect_env)
    deployment = python(EXAMPLES / "work_pool" / "deploy.py", home.root, "nights", env=prefect_env).strip()
    run = api(url, f"/deployments/{deployment}/create_flow_run", {"state": {"type": "SCHEDULED"}})["id"]

    log = python("-m", "prefect", "worker", "start", "--pool", "nights", "--run-once", env=prefect_env)

    assert api(url, f"/deployments/{deployment}")["entrypoint"] == "nightschool.flows.nightly"
    assert [api(url, f"/flow_runs/{run}")[key] for key in ("state_name", "name")] == ["Completed", "night-1"], log
    (patch,) = Workspace(home.root).status().pending
    of_run = {"flow_runs": {"id": {"any_": [run]}}}
    assert f"patch-{patch}" in [artifact["key"] for artifact in api(url, "/artifacts/filter", of_run)]
    eventually(lambda: "collect" in [task["name"] for task in api(url, "/task_runs/filter", of_run)])
