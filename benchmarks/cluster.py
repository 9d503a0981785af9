"""One night in one process, on two Dask workers, and with one of them killed: `python -m benchmarks.cluster`."""

import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.slow_model import slow_model
from nightschool.gate.verdict import Verdict
from nightschool.llm.provider import litellm
from tests.support.quiz import rows
from tests.support.workspaces import make_workspace, night

WORK = 8_000_000
"""The multiplications, in Python, with which each episode starts."""


class Night(NamedTuple):
    seconds: float
    verdict: Verdict
    scores: list[tuple[str, float]]
    retried: int


def run(folder: Path, url: str, workers: int | None, **options: object) -> Night:
    options |= {"night": os.getpid(), "train": 40, "heldout": 80}
    home = make_workspace(folder, url, "tests.support.fatal:FatalDesk", workers, options=options)
    began = time.perf_counter()
    (patch,) = night(home).proposals
    seconds, scores = time.perf_counter() - began, rows(home, "SELECT id, score FROM traces WHERE NOT missing")
    return Night(seconds, patch.verdict, sorted(scores), len(rows(home, "SELECT id FROM traces WHERE missing")))


def main() -> None:
    litellm()  # Or the first night alone would pay for the import.
    with slow_model(0) as url, tempfile.TemporaryDirectory() as scratch:
        alone = run(Path(scratch, "alone"), url, None, work=WORK)
        print(
            f"One process: {len(alone.scores)} episodes in {alone.seconds:.0f} s, {alone.verdict.outcome}", flush=True
        )
        spread = run(Path(scratch, "spread"), url, 2, work=WORK)
        gain = alone.seconds / spread.seconds
        print(f"Two workers, start-up included: {spread.seconds:.0f} s, {gain:.2f} times as fast", flush=True)
        killed = run(Path(scratch, "killed"), url, 2, mark=str(Path(scratch, "mark")))
    for name, other in (("Two workers", spread), ("One killed", killed)):
        same = (
            f"same verdict: {other.verdict == alone.verdict}, same episodes and scores: {other.scores == alone.scores}"
        )
        print(f"{name}: {same}, {other.retried} run again")


if __name__ == "__main__":
    main()
