from collections import Counter

import pytest

from nightschool.contract import Task
from nightschool.errors import BadInput
from nightschool.gate.splits import assign

SPLITS = ["train", "heldout", "test"]


def task(name, group=None, split=None):
    return Task(id=name, prompt="", group=group, split=split)


def test_tasks_fall_thirty_fifty_twenty_whatever_other_tasks_exist():
    tasks = [task(f"t{index}") for index in range(4000)]
    splits = assign(tasks, {}, {})
    shares = Counter(splits.values())
    assert [shares[split] / 4000 for split in SPLITS] == pytest.approx([0.3, 0.5, 0.2], abs=0.025)
    assert assign(tasks[::-7], {}, {}).items() <= splits.items()


def test_a_group_stays_together():
    assert len(set(assign([task(f"t{index}", "g") for index in range(30)], {}, {}).values())) == 1


@pytest.mark.parametrize("split", SPLITS)
def test_an_explicit_or_stored_split_wins_and_carries_its_group(split):
    both = {"a": split, "b": split}
    assert assign([task("a", "g"), task("b", "g", split)], {}, {}) == both
    assert assign([task("a", "g"), task("b", "g")], {"b": split}, {}) == both
    assert assign([task("a", "g"), task("b")], {"b": split, "gone": "test"}, {"g": split}) == both


@pytest.mark.parametrize(
    ("tasks", "known", "groups", "message"),
    [
        ([task("a"), task("a")], {}, {}, "2 tasks have the id 'a'"),
        ([task("a", split="test")], {"a": "train"}, {}, "'a'.*already in train"),
        ([task("a", "g", "train"), task("b", "g", "test")], {}, {}, "'b'.*group 'g'"),
        ([task("new", "g", "test"), task("old", "g")], {"old": "train"}, {}, "'new'.*Remove its split"),
        ([task("a", "g", "test")], {}, {"g": "train"}, "'a'.*group 'g'"),
        ([task("a", "g")], {"a": "test"}, {"g": "train"}, "'a'.*another group"),
    ],
)
def test_a_conflict_names_the_task(tasks, known, groups, message):
    with pytest.raises(BadInput, match=message):
        assign(tasks, known, groups)
