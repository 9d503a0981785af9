"""order-desk for Dask workers: it can burn CPU, and kills the first worker that reaches one held-out task."""

import os
import signal
from contextlib import suppress
from pathlib import Path

from nightschool.envs.order_desk import OrderDesk


class FatalDesk:
    def __init__(self, night, mark=None, work=0, train=8, heldout=20):
        """`night` is the process that must live. `mark` is a file that is made by the kill."""
        self._desk, self._night, self._mark, self._work = (
            OrderDesk(train=train, heldout=heldout, test=0),
            night,
            mark,
            work,
        )
        self._fatal = list(self.tasks())[train + 5].id

    def tasks(self):
        return self._desk.tasks()

    def start(self, task, seed):
        if self._mark and task.id == self._fatal and os.getpid() != self._night:
            with suppress(FileExistsError):
                Path(self._mark).touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        sum(number * number for number in range(self._work))
        return self._desk.start(task, seed)
