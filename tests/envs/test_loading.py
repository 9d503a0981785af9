import sys

import pytest

from nightschool.envs.loading import load_environment
from nightschool.envs.order_desk import OrderDesk
from nightschool.errors import BadInput
from tests.support.workspaces import make_workspace

SOURCE = """
from nightschool import Task

class Make:
    def __init__(self, count=1):
        self.count = count

    def tasks(self):
        return (Task(number, "Do it.") for number in range(self.count))

class Plain(Make):
    def tasks(self):
        return [{"id": 1}]

instance = Make()
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "loaded_env.py").write_text(SOURCE)
    (tmp_path / "exiting_env.py").write_text("raise SystemExit(1)")
    yield lambda name, **options: load_environment(make_workspace(tmp_path, None, name, options=options))
    sys.modules.pop("loaded_env", None)


def test_a_factory_in_the_workspace_gets_the_options(load):
    assert [task.id for task in load("loaded_env:Make", count=2)[1]] == ["0", "1"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("order_desk", {}, '"order-desk"'),
        ("loaded_env:", {}, "module:function"),
        ("absent_env:make", {}, "No module named"),
        ("exiting_env:make", {}, "SystemExit"),
        ("loaded_env:instance", {}, "function or a class"),
        ("loaded_env:Plain", {}, "nightschool.Task"),
        ("loaded_env:Make", {"cuont": 2}, r"cuont.*\[options\]"),
    ],
)
def test_an_environment_that_cannot_load_names_the_cause(load, name, options, message):
    with pytest.raises(BadInput, match=message):
        load(name, **options)


def test_order_desks_tasks_follow_from_the_seed():
    prompts = [[task.prompt for task in OrderDesk(seed).tasks()] for seed in (1, 1, 2)]
    assert prompts[0] == prompts[1] != prompts[2]


def test_every_order_desk_task_can_be_solved_by_doing_what_its_errors_say():
    desk, advised = OrderDesk(), set()
    for task in desk.tasks():
        world = desk.start(task, 0)
        assert world.score().value == 0
        for request in task.prompt.lower().replace("please ", "").split(".")[:-1]:
            verb, _, number = request.split()
            while not (result := world.call(verb, {"order": int(number)})).ok:
                advised.add(first := result.content.split()[-3].lower())
                assert world.call(first, {"order": int(number)}).ok
        assert world.score().value == 1
    assert advised == {"inspect", "refund"}
