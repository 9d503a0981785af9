"""Assigns each task to a split: `train` to learn from, `heldout` for the gate, or `test` for the final evaluation."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nightschool.contract import Split, Task
from nightschool.errors import BadInput
from nightschool.frozen import digest


def assign(tasks: Sequence[Task], known: Mapping[str, Split], known_groups: Mapping[str, Split]) -> dict[str, Split]:
    """Return the split of each task, given the splits that are already stored for tasks and for groups.

    A stored split never changes, because a task that a patch was learnt from must never be used to judge it.
    """
    for task_id, count in Counter(task.id for task in tasks).items():
        if count > 1:
            raise BadInput(f"{count} tasks have the id {task_id!r}. Give each task an id of its own.")
    pinned = {task.id: _pinned(task, known) for task in tasks}
    groups = dict(known_groups)
    # Stored tasks go first, so that an error about a conflict names the new task.
    for task in sorted(tasks, key=lambda task: task.id not in known):
        split = pinned[task.id]
        if task.group and split and groups.setdefault(task.group, split) != split:
            fix = "Give the task another group" if task.id in known else "Remove its split or its group"
            raise BadInput(
                f"Task {task.id!r} is in the {split} split, but its group {task.group!r} is in "
                f"{groups[task.group]}, and a group cannot span two splits. {fix}."
            )
    return {
        task.id: pinned[task.id] or groups.get(task.group or "") or _by_hash(task.group or task.id) for task in tasks
    }


def _pinned(task: Task, known: Mapping[str, Split]) -> Split | None:
    stored = known.get(task.id)
    if stored and task.split and task.split != stored:
        raise BadInput(
            f"Task {task.id!r} asks for the {task.split} split, but it is already in {stored}, and a split "
            f"never changes. Remove its split or set it to {stored!r}."
        )
    return stored or task.split


def _by_hash(key: str) -> Split:
    percentile = int(digest(key), 16) % 100
    return "train" if percentile < 30 else "heldout" if percentile < 80 else "test"
