"""Real processes: killed, and at work in one workspace at once."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from nightschool.review import decisions
from nightschool.review.status import read_state
from nightschool.store.intake import drain
from nightschool.store.lock import exclusive
from nightschool.traces.trace import parse_trace
from tests.support.coach import coached_clerk, episodes_begun, make_coached, meta_requests
from tests.support.quiz import audit, propose, pupil, rows, stored
from tests.support.server import Raw, ScriptedServer
from tests.support.workspaces import command, night

REPOSITORY = Path(__file__).parents[2]
AT_ONCE = 2
EPISODES = "SELECT id, score FROM traces ORDER BY id"
SPOOLER = """
import sys
from nightschool.traces.trace import Trace
from nightschool.store.workspace import WorkspaceFolder
spool = WorkspaceFolder.open(sys.argv[1]).spool
for number in range(500):
    spool.put(Trace(id=f"{sys.argv[2]}-{number}"))
    if number == 50:
        print(flush=True)
        input()
"""


@contextmanager
def started(*arguments, **options):
    line = [sys.executable, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(line, text=True, cwd=REPOSITORY, **pipes, **options) as child:
        try:
            yield child
        finally:
            child.kill()


def exhaustive(values):
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]


def finished(workspace):
    """Opens the workspace, and leaves its spool for the next night to drain."""
    spooled = [parse_trace(path.read_text()) for path in workspace.spool.waiting()]
    return {*rows(workspace, EPISODES), *((trace.id, trace.score) for trace in spooled)}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    with ScriptedServer(coached_clerk) as server:
        workspace = make_coached(tmp_path_factory.mktemp("unbroken"), server.url)
        return night(workspace).proposals[0], rows(workspace, EPISODES), server.requests


def kill_points(seed, requests):
    """Each is the number of a request and a delay after it. The stages' last requests lead into transactions."""
    draw = random.Random(seed)
    meta = [number for number, body in enumerate(requests, 1) if body["model"] == "coach"]
    during = [(meta[0] - 1, draw.uniform(0, 0.1)), (draw.choice(meta), draw.uniform(0, 0.04))]
    during += [(number, draw.uniform(0, 0.02)) for number in draw.sample(range(1, len(requests) - 30), 2)]
    return [*sorted(during if seed else []), (len(requests), draw.uniform(0, 0.1))]


@pytest.mark.parametrize("seed", [0, *exhaustive(range(1, 5))])
@pytest.mark.slow
def test_a_killed_night_loses_and_doubles_nothing_and_reaches_the_same_verdict(
    tmp_path, server, prefect_env, unbroken, seed
):
    patch, episodes, requests = unbroken
    workspace = make_coached(tmp_path, server.url, agent={"concurrency": AT_ONCE})
    asked, done, replies = set(), set(), 0
    for number, delay in kill_points(seed, requests):
        reached = threading.Event()

        def script(body, number=number, reached=reached):
            asked.add(json.dumps(body, sort_keys=True))
            if len(asked) >= number:
                reached.set()
            return coached_clerk(body)

        server.script, before = script, done
        server.requests.clear()
        with started("-m", "nightschool", "evolve", "--workspace", tmp_path, env=prefect_env) as child:
            while not reached.wait(0.1):
                assert child.poll() is None, child.stderr.read()
            time.sleep(delay)
        done, known = finished(workspace), replies
        ((replies,),) = rows(workspace, "SELECT count(*) FROM meta_calls")
        assert child.returncode == -signal.SIGKILL
        assert before <= done
        assert episodes_begun(server.requests) <= len(done - before) + AT_ONCE
        assert len(meta_requests(server)) <= replies - known + 1
        print(f"Killed {delay:.3f} s after request {number}: {len(done)} episodes, {replies} meta replies.")

    server.requests.clear()
    if read_state(workspace).last_night.status != "done":
        assert night(workspace).run.id == "night-1"

    assert (episodes_begun(server.requests), meta_requests(server)) == (len(episodes) - len(done), [])
    assert rows(workspace, EPISODES) == episodes
    assert read_state(workspace).pending == [patch]


@pytest.mark.parametrize("seed", [0, *exhaustive(range(1, 10))])
def test_a_killed_approval_is_applied_wholly_or_not_at_all(quiz, seed):
    workspace, draw = quiz(options={"noisy": True}), random.Random(seed)
    patch = propose(workspace, board="next")
    log = workspace.data / "nightschool.duckdb.wal"
    with started("-m", "nightschool", "approve", patch.id, "--workspace", workspace.root) as child:
        # The environment speaks just before the transaction, and the log appears as that commits.
        assert child.stderr.readline() == "starting\n"
        while seed % 2 == 0 and not log.exists() and child.poll() is None:
            pass
        time.sleep(draw.uniform(0, 0.02 if seed % 2 else 0.002))
    pointed = workspace.versions.active().id

    status, approvals = stored(workspace, patch.id).status, len(audit(workspace)) - 1

    print(f"Killed with the patch {status}, and the pointer {'moved' if pointed == patch.version else 'unmoved'}.")
    assert (status, approvals, workspace.versions.active_id()) in [
        ("pending", 0, patch.parent),
        ("applied", 1, patch.version),
    ]
    assert pointed in (patch.parent, workspace.versions.active_id())
    assert decisions.approve(workspace, patch.id, "ada", "")[1] == (status == "pending")
    assert (len(audit(workspace)), workspace.versions.active_id()) == (2, patch.version)


@pytest.mark.slow
def test_of_two_simultaneous_approvals_on_one_parent_exactly_one_applies(quiz, rivals):
    workspace = quiz()
    approve = ("-m", "nightschool", "approve", "--workspace", workspace.root)

    with started(*approve, rivals[0].id) as first, started(*approve, rivals[1].id) as second:
        codes = [first.wait(), second.wait()]
        assert sorted(codes) == [0, 2]
        assert "stale" in (first, second)[codes.index(2)].stderr.read()

    assert [entry.version for entry in audit(workspace)[1:]] == [rivals[codes.index(0)].version]
    assert workspace.versions.active_id() == rivals[codes.index(0)].version


def test_a_second_evolve_names_the_holder(quiz):
    with exclusive(quiz().data, "evolve"):
        second = command("evolve", "--workspace", quiz().root, cwd=REPOSITORY)

    assert second.code == 1
    assert f"held by `evolve` (pid {os.getpid()} on" in second.err


@pytest.mark.slow
def test_evolve_with_a_wrong_key_exits_1_and_then_resumes_with_the_right_one(quiz, server, prefect_env):
    key = "plain-looking-7c1d9e"
    server.script = lambda _: Raw(401, json.dumps({"error": {"message": f"Incorrect key {key}"}}))
    workspace = quiz(agent={"api_key_env": "HOUSE_MODEL"})

    result = command(
        "evolve", "--json", "--workspace", workspace.root, cwd=REPOSITORY, env=prefect_env | {"HOUSE_MODEL": key}
    )

    assert result.code == 1
    assert "The API key is wrong" in result.json["error"]
    assert not any(text in result.out + result.err for text in (key, "Traceback", "improvement", "No new patch"))
    assert key not in repr(rows(workspace, "FROM runs"))
    server.script = pupil
    assert night(quiz(budget={"max_episodes": 2})).run.id == "night-1"


@pytest.mark.slow
def test_two_thousand_traces_spooled_by_four_processes_during_a_night_all_arrive(quiz, rivals, server):
    workspace = quiz(agent={"model": "openai/newer"}, gate={"candidates": 2})
    with (
        started("-c", SPOOLER, workspace.root, "a") as a,
        started("-c", SPOOLER, workspace.root, "b") as b,
        started("-c", SPOOLER, workspace.root, "c") as c,
        started("-c", SPOOLER, workspace.root, "d") as d,
    ):
        for child in (a, b, c, d):
            child.stdout.readline()

        def script(body):
            if server.requests[10:11] and body is server.requests[10]:
                for child in (a, b, c, d):
                    print(file=child.stdin, flush=True)
            return pupil(body)

        server.script = script
        done = night(workspace)
        assert [child.wait() for child in (a, b, c, d)] == [0] * 4

    assert (done.run.episodes, read_state(workspace).traces) == (62, 62 + 62 + 2000)
    drain(workspace.storage)
    assert rows(workspace, "SELECT count(*) FROM traces WHERE source = 'production'") == [(2000,)]
    assert workspace.spool.waiting() == []
