"""Checks that a strong meta model's recorded diagnoses are valid.

A case is a folder with `memory/`, `traces.jsonl.gz` and `replies/`. In a new case the exact requests are written to
`requests/`: give each to the model, save each answer in `replies/` under the same name, and run again.
"""

import argparse
import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.recorded import NoReply, Recording
from nightschool.components.memory import read_memory
from nightschool.harness.replay import Replayer
from nightschool.meta.clusters import find_clusters
from nightschool.meta.evidence import Evidence
from nightschool.printable import table
from nightschool.records.diagnosis import Diagnosis
from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import read
from nightschool.traces.trace import Trace

CASES = Path(__file__).parent.parent / "tests" / "meta" / "recorded"
DIAGNOSES = 4
"""Asked for in each case."""


@dataclass
class Case:
    folder: Path
    diagnoses: list[Diagnosis] = field(default_factory=list)

    def __post_init__(self) -> None:
        traces = [t for t in read([self.folder / "traces.jsonl.gz"], Conventions()) if isinstance(t, Trace)]
        self.evidence = Evidence(read_memory(self.folder / "memory"), traces, Replayer(Conventions(), 1000))
        self.recording = Recording(self.folder)

    async def consult(self) -> None:
        """Asks about the clusters that have a reply, wherever they rank today. In a new case, about the top ones."""
        clusters = {f"diagnose-{cluster.diagnosis().key}": cluster for cluster in find_clusters(self.evidence)}
        for name in list(filter(self.recording.has, clusters)) or list(clusters)[:DIAGNOSES]:
            with suppress(NoReply):
                self.diagnoses.append(await self.recording.model(name).diagnose(clusters[name], self.evidence))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, default=sorted(p for p in CASES.iterdir() if p.is_dir()))
    arguments = parser.parse_args()
    cases = [Case(folder) for folder in arguments.cases]
    for case in cases:
        await case.consult()
        asked, refused = len(case.recording.answered), len(case.recording.refused)
        print(f"{case.folder.name}: {asked - refused} of {asked} valid at first try")
        print(*table([(d.component, d.summary[:90]) for d in case.diagnoses], "  "), *case.recording.refused, sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
