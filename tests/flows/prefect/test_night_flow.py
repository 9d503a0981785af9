"""`evolve` as a Prefect flow, in a process of its own, on the scripted model."""

import base64
import sqlite3
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from nightschool.flows.prefect import server as prefect
from nightschool.review.status import read_state
from nightschool.store.lock import exclusive
from tests.support.clerk import clerk
from tests.support.prefect_server import api, eventually, free_port, is_down, runs
from tests.support.quiz import make_quiz
from tests.support.server import Raw, say
from tests.support.workspaces import command, make_workspace

KEY = "a-key-that-looks-like-no-other-7391"


def of_run(url, kind, run):
    return api(url, f"/{kind}/filter", {"flow_runs": {"id": {"any_": [run["id"]]}}})


def log_of(url, run):
    return [line["message"] for line in api(url, "/logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}})]


def files_with(text, *folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert any(path.name == "prefect.db" for path in files)
    return [path for path in files if text.encode() in path.read_bytes()]


@contextmanager
def stuck_night(workspace, server, env=None):
    """An `evolve` whose model has stopped answering."""
    release = threading.Event()
    server.script = lambda body: release.wait() and clerk(body)
    line = [sys.executable, "-m", "nightschool", "evolve", "--workspace", workspace.root]
    with subprocess.Popen(line, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            eventually(lambda: server.requests or process.poll() is not None)
            assert server.requests, process.stderr.read()
            yield process, release
        finally:
            process.kill()
            release.set()


def test_the_ui_shows_a_night_as_it_runs_and_holds_no_key(tmp_path, server, prefect_env):
    url, env = prefect_env["PREFECT_API_URL"], prefect_env | {"OPENAI_API_KEY": KEY}
    workspace = make_workspace(tmp_path / "shown", server.url)
    with stuck_night(workspace, server, env) as (process, release):
        (night,) = runs(url, workspace)
        (bar,) = eventually(lambda: of_run(url, "artifacts", night))
        assert (night["state_type"], night["name"], bar["description"]) == ("RUNNING", "night-1", "0 of 8")
        release.set()
        assert process.wait(180) == 0

    now = read_state(workspace)
    patch = now.pending[0].id
    assert runs(url, workspace)[0]["state_type"] == "COMPLETED"
    stages = {"collect", "diagnose", "patch", "upkeep", f"challenge {patch}"}
    stages.add(f"gate {patch} (working_memory, skills, checkers)")
    eventually(lambda: {t["name"] for t in of_run(url, "task_runs", night) if t["state_name"] == "Completed"} == stages)
    artifacts = {artifact["key"]: artifact["data"] for artifact in of_run(url, "artifacts", night)}
    assert "+++ b/working_memory.yaml" in artifacts[f"patch-{patch}"]
    assert "sum of differences" in artifacts[f"gate-{patch}"]
    assert "working_memory" in artifacts["diagnoses"] and str(now.last_night.episodes) in artifacts["cost"]
    assert artifacts["progress-training-tasks"] == 100
    assert all(any(part in line for line in log_of(url, night)) for part in ("episodes failed", " points): pending."))
    assert KEY in str(server.headers) and not files_with(KEY, workspace.root, env["PREFECT_HOME"])


@pytest.mark.slow
def test_a_wrong_key_fails_the_night_with_one_message_and_is_stored_nowhere(tmp_path, server, prefect_env):
    url, env = prefect_env["PREFECT_API_URL"], prefect_env | {"OPENAI_API_KEY": KEY}
    refusal = Raw(401, f'{{"error": {{"message": "Incorrect key {KEY} \\u001b[2J"}}}}')
    server.script = lambda body: Raw(200) if "event" in body else refusal
    workspace = make_workspace(tmp_path / "refused", server.url, approval={"webhook": server.url})

    done = command("evolve", "--workspace", workspace.root, env=env)

    assert done.code == 1 and done.err.count("The API key is wrong") == 1
    assert "Traceback" not in done.err and "Warning" not in done.err
    (night,) = runs(url, workspace)
    assert night["state_type"] == "FAILED" and "The API key is wrong" in night["state"]["message"]
    assert "\x1b" not in night["state"]["message"] + "".join(log_of(url, night))
    assert [body["event"] for body in server.requests if "event" in body] == ["failed"]
    assert KEY not in str(server.requests) and not files_with(KEY, workspace.root, env["PREFECT_HOME"])


CALLS = """
import sys
from nightschool import RunFailed
from nightschool.flows import nightly
print(nightly(sys.argv[1], return_state=True).name)
try:
    nightly(sys.argv[2])
except RunFailed as error:
    print("The API key is wrong" in str(error))
print(nightly(sys.argv[3]).run)
"""


@pytest.mark.slow
def test_the_public_flow_skips_a_busy_workspace_hides_a_refused_key_and_returns_the_night(
    tmp_path, server, prefect_env
):
    server.script = lambda body: Raw(401, f"Incorrect key {KEY}") if body["model"] == "refused" else say("right")
    busy, good = make_quiz(tmp_path / "busy", server.url), make_quiz(tmp_path / "good", server.url)
    refused = make_quiz(tmp_path / "refused", server.url, agent={"model": "openai/refused"})
    line, env = [sys.executable, "-c", CALLS, busy.root, refused.root, good.root], prefect_env | {"OPENAI_API_KEY": KEY}

    with exclusive(busy.data, "evolve"):
        done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=180)

    assert done.stdout.split() == ["Skipped", "True", "night-1"], done.stderr
    assert KEY not in done.stderr and not files_with(KEY, tmp_path, env["PREFECT_HOME"])


@pytest.mark.exhaustive
def test_the_next_night_closes_a_killed_one(tmp_path, server, prefect_env):
    url, workspace = prefect_env["PREFECT_API_URL"], make_workspace(tmp_path / "killed", server.url)
    with stuck_night(workspace, server, prefect_env):
        eventually(lambda: of_run(url, "task_runs", runs(url, workspace)[0]))
    assert command("evolve", "--workspace", workspace.root, env=prefect_env).code == 0
    killed, resumed = runs(url, workspace)
    assert (killed["state_type"], resumed["state_type"], resumed["name"]) == ("CRASHED", "COMPLETED", "night-1")
    assert [task["state_type"] for task in of_run(url, "task_runs", killed)] == ["CRASHED"]


@pytest.mark.exhaustive
def test_an_unreachable_server_is_named_without_its_password(workspace, prefect_env):
    url = f"127.0.0.1:{free_port()}/api"
    done = command(
        "evolve", "--workspace", workspace.root, env=prefect_env | {"PREFECT_API_URL": f"http://a:hush@{url}"}
    )
    assert done.code == 1 and url in done.err and "PREFECT_API_URL" in done.err
    assert "hush" not in done.err and "Traceback" not in done.err


@pytest.mark.parametrize(
    "how", ["CANCELLING", *(pytest.param(how, marks=pytest.mark.exhaustive) for how in ("PAUSED", "delete"))]
)
@pytest.mark.slow
def test_any_way_of_stopping_a_run_in_the_ui_stops_its_calls_and_is_no_failure(tmp_path, server, prefect_env, how):
    url = prefect_env["PREFECT_API_URL"]
    workspace = make_workspace(tmp_path / how.lower(), server.url, approval={"webhook": server.url})
    with stuck_night(workspace, server, prefect_env) as (process, _):
        (night,) = runs(url, workspace)
        if how == "delete":
            urllib.request.urlopen(urllib.request.Request(f"{url}/flow_runs/{night['id']}", method="DELETE")).close()
        else:
            api(url, f"/flow_runs/{night['id']}/set_state", {"state": {"type": how}})
        assert process.wait(60) == 1
        said = process.stderr.read()
    state = read_state(workspace)
    assert "in Prefect" in said and "Traceback" not in said and not any("event" in body for body in server.requests)
    assert (state.last_night.status, state.failure) == ("cancelled", "") and "in Prefect" in state.last_night.cause
    if how != "delete":
        assert runs(url, workspace)[0]["state_type"] == "CANCELLED"
        assert any("cancelled" in str(artifact["data"]) for artifact in of_run(url, "artifacts", night))


@pytest.mark.exhaustive
def test_a_night_outlives_the_server_that_it_reports_to(workspace, server, tmp_path, prefect_env):
    with prefect.full_server(tmp_path / "prefect", "127.0.0.1", 0) as own:
        own.wait_until_ready()
        with stuck_night(workspace, server, prefect_env | {"PREFECT_API_URL": own.address.api}) as (process, release):
            own.process.kill()
            release.set()
            said = process.communicate(timeout=120)[1]
    assert process.returncode == 0 and "incomplete" in said and "Traceback" not in said


@pytest.mark.exhaustive
def test_with_a_stale_record_a_temporary_server_keeps_the_night(workspace, server):
    prefect.record_served(workspace.data, prefect.Address(server.url))
    assert command("evolve", "--workspace", workspace.root).code == 0
    with closing(sqlite3.connect(workspace.data / "prefect" / "prefect.db")) as data:
        assert data.execute("SELECT state_name FROM task_run").fetchall() == [("Completed",)] * 4


@pytest.mark.exhaustive
def test_the_temporary_server_has_a_password_and_ends_with_a_killed_parent(tmp_path):
    script = """import sys, pathlib, nightschool.flows.prefect.server as s
with s.temporary_server(pathlib.Path(sys.argv[1])) as own:
    own.wait_until_ready(); print(own.address.api, own.address.auth, flush=True); own.process.wait()"""
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE, text=True) as parent:
        try:
            url, password = parent.stdout.readline().split()
            with pytest.raises(urllib.error.HTTPError, match="401"):
                api(url, "/flows/filter", {})
            assert (
                api(url, "/flows/filter", {}, {"Authorization": b"Basic " + base64.b64encode(password.encode())}) == []
            )
        finally:
            parent.kill()
    eventually(lambda: is_down(url))
    assert not files_with(password, tmp_path)
