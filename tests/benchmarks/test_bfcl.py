"""The BFCL adapter, on a small checkout of our own that has the same layout."""

import json
import sys

import pytest

from benchmarks.arms.episodes import without_a_model
from examples.bfcl.bfcl import TASKS, Bfcl

API = """
class Jar:
    def _load_scenario(self, scenario, long_context):
        self.coins, self._looks = scenario["coins"], 0

    def add(self, amount):
        if amount <= 0:
            return {"error": "The amount must be positive."}
        self.coins.append(amount)
        return {"added": amount}

    def total(self):
        self._looks += 1
        return {"total": sum(self.coins)}
"""
BACKEND = """
MULTI_TURN_FUNC_DOC_FILE_MAPPING, CLASS_FILE_PATH_MAPPING = {"Jar": "jar.json"}, {"Jar": "bfcl_eval.jar"}
STATELESS_CLASSES = []
"""


def lines(rows):
    return "\n".join(map(json.dumps, rows))


@pytest.fixture
def bench(tmp_path, monkeypatch):
    turns = [[{"role": "user", "content": text}] for text in ("Add 2.", "How much is there?")]
    task = {"question": turns, "initial_config": {"Jar": {"coins": [1]}}, "involved_classes": ["Jar"]}
    tasks = [task | {"id": f"base_{n}"} for n in range(8)]
    tasks += [task | {"id": "base_8", "question": turns[:1]}, task | {"id": "base_9", "involved_classes": ["Jar", "B"]}]
    amount = {"type": "dict", "properties": {"amount": {"type": "float"}, "type": {"type": "string"}}}
    files = {
        "__init__.py": "",
        "jar.py": API,
        "constants/executable_backend_config.py": BACKEND,
        f"data/{TASKS}": lines(tasks),
        f"data/possible_answer/{TASKS}": lines(
            {"id": t["id"], "ground_truth": [["add(2)"], ["total()"]]} for t in tasks
        ),
        "data/multi_turn_func_doc/jar.json": lines(
            {"name": name, "description": name, "parameters": amount} for name in ("add", "total")
        ),
    }
    for name, text in files.items():
        path = tmp_path / "berkeley-function-call-leaderboard/bfcl_eval" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Bfcl(str(tmp_path))
    for name in [name for name in sys.modules if name.startswith("bfcl_eval")]:
        del sys.modules[name]


def score_of(bench, *turns):
    world = bench.start(next(bench.tasks()), 0)
    for calls in turns:
        for name, arguments in calls:
            world.call(name, arguments)
        world.reply("Done.")
    return world.score()


def test_its_own_answers_pass_and_doing_nothing_earns_nothing(bench):
    tasks = list(bench.tasks())
    assert without_a_model(bench, tasks, solve=True) == [1] * 8
    assert without_a_model(bench, tasks, solve=False) == [0] * 8
    assert sorted(task.split for task in tasks) == ["heldout"] * 3 + ["test"] * 3 + ["train"] * 2


def test_the_user_speaks_again_after_each_answer(bench):
    world = bench.start(next(bench.tasks()), 0)
    assert [world.reply("Done."), world.reply("Done.")] == ["How much is there?", None]


def test_tools_have_json_schemas_and_only_those_that_change_the_state_write(bench):
    world = bench.start(next(bench.tasks()), 0)
    assert [(tool.name, tool.writes) for tool in world.tools] == [("add", True), ("total", False)]
    properties = {"amount": {"type": "number"}, "type": {"type": "string"}}
    assert world.tools[0].parameters == {"type": "object", "properties": properties}
    assert not world.call("add", {"amount": -1}).ok and not world.call("add", {"sum": 1}).ok


def test_each_turn_needs_the_right_state_and_the_right_results(bench):
    add, total = ("add", {"amount": 2}), ("total", {})
    assert score_of(bench, [total, add], [total]).value == 1
    assert score_of(bench, [add, add], [total]).value == 0
    assert score_of(bench, [add]).value == 0.5
    unread = score_of(bench, [add], [("add", {"amount": 0})])
    assert (unread.value, unread.feedback) == (0.5, "Message 2 needed: total{}.")


def test_a_wrong_checkout_is_named(tmp_path):
    with pytest.raises(ValueError, match="does not name a clone of gorilla"):
        Bfcl(str(tmp_path))
