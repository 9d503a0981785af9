"""Nights on real Dask workers on loopback, with a scripted model."""

import os
import socket

import pytest
from distributed import LocalCluster

from nightschool.errors import RunFailed
from nightschool.flows.episodes import dask_executor
from tests.support.coach import episodes_begun
from tests.support.quiz import rows
from tests.support.server import Raw
from tests.support.workspaces import make_workspace, night

GRADED = """
from tests.support import quiz

class Question(quiz.Question):
    def score(self):
        return {}

class Quiz(quiz.Quiz):
    def start(self, task, seed):
        return Question("", "")
"""


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        yield local.scheduler_address


def scores(home):
    return rows(home, "SELECT id, score FROM traces WHERE NOT missing ORDER BY id")


@pytest.mark.exhaustive
def test_two_local_workers_give_the_verdict_of_one_process_though_one_is_killed(tmp_path, server):
    tables = {"options": {"mark": str(tmp_path / "killed"), "night": os.getpid()}}
    tables |= {"agent": {"input_usd_per_million": 1, "output_usd_per_million": 1}, "budget": {"max_usd": 100}}
    alone = make_workspace(tmp_path / "alone", server.url, "tests.support.fatal:FatalDesk", **tables)
    spread = make_workspace(tmp_path / "spread", server.url, "tests.support.fatal:FatalDesk", 2, **tables)

    (expected,), (found,) = night(alone).proposals, night(spread).proposals

    assert (found.status, found.verdict) == ("pending", expected.verdict)
    assert scores(spread) == scores(alone)
    assert rows(spread, "SELECT count(*) FROM traces WHERE missing AND body LIKE '%Dask worker%'")[0][0] > 0


@pytest.mark.slow
def test_the_episode_budget_holds_across_workers(tmp_path, server, scheduler):
    home = make_workspace(tmp_path, server.url, dask=scheduler, budget={"max_episodes": 21})
    run = night(home).run
    assert run.episodes == episodes_begun(server.requests) == 21
    assert any("max_episodes (21)" in note for note in run.notes)


def test_the_dollar_budget_holds_across_workers(tmp_path, server, scheduler):
    priced = {"input_usd_per_million": 1000, "output_usd_per_million": 1000, "max_tokens": 60}
    home = make_workspace(tmp_path, server.url, dask=scheduler, agent=priced, budget={"max_usd": 12})
    run = night(home).run
    assert 10.5 < run.usage.usd <= 12 and run.usage.calls == len(server.requests)
    assert any("max_usd (12)" in note for note in run.notes)


def test_a_standing_worker_takes_up_a_corrected_grader(tmp_path, server, scheduler, cli):
    home, means = make_workspace(tmp_path, server.url, "graded:Quiz", scheduler), []
    for score in ("0", "0.75"):
        (tmp_path / "graded.py").write_text(GRADED.format(score))
        means.append(cli("evaluate", "--json", "--workspace", home.root).json["arms"]["none"]["mean"])
    assert means == [0, 0.75]


def test_a_wrong_key_on_a_worker_ends_the_night_with_its_cause(tmp_path, server, scheduler):
    server.script = lambda body: Raw(401)
    with pytest.raises(RunFailed, match="API key"):
        night(make_workspace(tmp_path, server.url, dask=scheduler))


def test_a_scheduler_that_is_down_is_named(tmp_path, server, monkeypatch):
    monkeypatch.setattr(dask_executor, "CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(RunFailed, match="Cannot use the Dask"):
        night(make_workspace(tmp_path, server.url, dask=f"tcp://127.0.0.1:{silent.getsockname()[1]}"))
