"""The comparison of arms, with a scripted agent and a scripted strong model, and the real `gepa` package."""

import csv
from itertools import takewhile

import pytest

from benchmarks.arms.__main__ import main
from tests.support.clerk import clerk
from tests.support.server import Raw, ScriptedServer, say
from tests.support.workspaces import make_workspace


def teachable(body):
    return clerk(body, span=9 if "Leave nothing out" in body["messages"][0]["content"] else 2)


@pytest.fixture
def arms(tmp_path, server, capsys):
    """Gives the table's rows, by arm."""
    server.script = teachable
    options = {"train": 6, "heldout": 20, "test": 4}
    home = make_workspace(tmp_path / "workspace", server.url, "own_desk:OrderDesk", options=options)
    (home.root / "own_desk.py").write_text("from nightschool.envs.order_desk import OrderDesk")

    def run(*flags):
        main([str(home.root), "--out", str(tmp_path / "out"), "--episodes", "50", "--nights", "1", *flags])
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()]
        return {row[0]: dict(zip(rows[0], row, strict=True)) for row in takewhile(bool, rows[2:])}

    return run


@pytest.mark.slow
def test_gepa_and_the_nights_learn_within_one_budget_and_a_broken_run_resumes_without_paying_twice(arms, server):
    with ScriptedServer(lambda _: Raw(401)) as strong:
        flags = ("--arms", "nothing,bare,rules,gepa", "--relay", strong.url, "--episodes", "72")
        with pytest.raises(SystemExit, match="1"):
            arms(*flags)
        strong.script = lambda _: say("```\nLeave nothing out.\n```")
        table = arms(*flags)
        paid = len(server.requests), len(strong.requests)
        assert arms(*flags) == table and (len(server.requests), len(strong.requests)) == paid

    scores = {arm: float(row["Score"].rstrip("%")) for arm, row in table.items()}
    assert scores["nothing"] == 0 and scores["bare"] < min(scores["rules"], scores["gepa"])
    assert table["gepa"]["Over bare (95% interval)"].startswith(f"{scores['gepa'] - scores['bare']:+.1f} (")
    assert int(table["rules"]["Episodes to learn"]) == 6 + 2 + 14 + 40  # Training, trials, probes and the gate.
    assert 20 + 20 < int(table["gepa"]["Episodes to learn"]) < 72 + 26  # Its last step may overrun.
    assert "Score: 0 of 1. " in strong.requests[-1]["messages"][0]["content"]


COMPANIES = """
from dataclasses import replace
from nightschool.envs.order_desk import OrderDesk as Desk

class OrderDesk(Desk):
    def tasks(self):
        return [replace(task, id=f"{'ab'[n % 2]}:{task.id}") for n, task in enumerate(super().tasks())]

    def solved(self, task):
        return f"Solved {task.id}"
"""


def test_rivals_run_one_by_one_and_each_company_learns_only_from_its_own_training_tasks(arms, server, tmp_path):
    (tmp_path / "workspace/own_desk.py").write_text(COMPANIES)
    with ScriptedServer(lambda _: say("```\nLeave nothing out.\n```")) as strong:
        for arm in ("examples", "one-skill", "gepa", "bare"):
            table = arms("--arms", arm, "--relay", strong.url, "--set", "options.heldout=4", "--episodes", "20")
        assert len(strong.requests) == 2 + 2
    assert list(table) == ["bare", "examples", "one-skill", "gepa"]
    assert table["gepa"]["Score"] == table["one-skill"]["Score"] != table["bare"]["Score"]
    assert [row["Episodes to learn"] for row in table.values()] == ["0", "0", "10", "20"]
    with (tmp_path / "out/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:4] == ["task", "arm", "score", "tokens"] and len(rows) == 4 * 4
    examples = (tmp_path / "out/learned/examples/a.md").read_text()
    assert examples.count("Solved a:") == 5 and "Solved b:" not in examples
    assert not any(f"{row['task']}\n" in examples for row in rows)
    assert sum(examples in request["messages"][0]["content"] for request in server.requests) >= 2


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--arms", "gepa"], "need a strong model"),
        (["--arms", "best"], "there is no arm 'best'"),
        (["--arms", "answers"], "no solution(task) method"),
        (["--arms", "mine=nowhere"], "a memory's folder"),
        (["--arms", "nothing", "--set", "agent.max_steps=0"], "--set: "),
        (["--arms", "nothing", "--set", "agent.max_steps=9"], "Choose another --out"),
    ],
)
def test_a_run_that_cannot_be_made_is_refused(arms, capsys, flags, complaint):
    arms("--arms", "nothing")
    with pytest.raises(SystemExit, match="2"):
        arms(*flags)
    assert complaint in capsys.readouterr().err
