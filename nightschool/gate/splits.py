"""Which tasks teach, which judge, and which stay sealed."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nightschool.contract import Split, Task
from nightschool.errors import BadInput
from nightschool.frozen import digest


def assign(tasks: Sequence[Task], known: Mapping[str, Split], known_groups: Mapping[str, Split]) -> dict[str, Split]:
    """The split of each task, given the stored splits of tasks and of groups.

    A stored split never changes: a task that the meta-agent has learnt from can never judge it.
    """
    for task_id, count in Counter(task.id for task in tasks).items():
        if count > 1:
            raise BadInput(f"{count} tasks have the id {task_id!r}. Give each task an id of its own.")
    pinned = {task.id: _pinned(task, known) for task in tasks}
    groups = dict(known_groups)
    # Stored tasks settle their groups first, so that a conflict is laid on the newcomer.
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
