"""The `[options]` of the bundled environments, which set the seed and the number of tasks in each split."""

from collections.abc import Iterator
from dataclasses import dataclass

from nightschool.contract import Split


@dataclass(frozen=True)
class GeneratedTasks:
    seed: int = 0
    train: int = 20
    heldout: int = 40
    test: int = 40

    def names(self, prefix: str) -> Iterator[tuple[str, Split]]:
        """Yield each task's name and split. The name seeds the task, so enlarging a split keeps its old tasks."""
        sizes: dict[Split, int] = {"train": self.train, "heldout": self.heldout, "test": self.test}
        for split, size in sizes.items():
            for number in range(size):
                yield f"{prefix}{self.seed}-{split}-{number}", split
