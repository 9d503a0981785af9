"""Recorded replies of a strong meta model: are they valid, and do their patches pass the gate?

A case is a folder with `memory/`, `traces.jsonl.gz` and `replies/`. In a new case the exact requests are written to
`requests/`: give each to the model, save each answer in `replies/` under the same name, and run again for the patches.
"""

import argparse
import asyncio
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.nights import bundled_workspace
from benchmarks.recorded import NoReply, Recording
from nightschool.cli.terminal import Terminal
from nightschool.components.memory import read_memory
from nightschool.components.patches import PATCH_TYPES
from nightschool.components.versions import Version
from nightschool.envs.loading import BUNDLED
from nightschool.flows.candidates import Candidates
from nightschool.flows.gating import Gate
from nightschool.harness.replay import Replayer
from nightschool.meta.agent import Draft, MetaAgent
from nightschool.meta.clusters import Cluster, find_clusters
from nightschool.meta.evidence import Evidence
from nightschool.meta.screen import Screen
from nightschool.printable import table
from nightschool.records.diagnosis import Diagnosis
from nightschool.report.review import points
from nightschool.runs.lifecycle import open_run
from nightschool.store.active import active_version
from nightschool.traces.conventions import Conventions
from nightschool.traces.readers import read
from nightschool.traces.trace import Trace

CASES = Path(__file__).parent.parent / "tests" / "meta" / "recorded"
DIAGNOSES, PATCHES = 4, 2
"""Asked for in each case."""
HELDOUT, TASK_SEED = 24, 3


@dataclass
class Case:
    folder: Path
    diagnoses: list[Diagnosis] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)

    def __post_init__(self) -> None:
        traces = [t for t in read([self.folder / "traces.jsonl.gz"], Conventions()) if isinstance(t, Trace)]
        evidence = Evidence(read_memory(self.folder / "memory"), traces, Replayer(Conventions(), 1000))
        self.screen, self.recording = Screen(evidence, (), ()), Recording(self.folder)

    async def consult(self) -> None:
        diagnosed = []
        for cluster in self._chosen("diagnose", find_clusters(self.screen.evidence), DIAGNOSES):
            try:
                model = self.recording.model(f"diagnose-{cluster.diagnosis().key}")
                diagnosed.append((cluster, await model.diagnose(cluster, self.screen.evidence)))
            except NoReply:
                continue
        self.diagnoses = [diagnosis for _, diagnosis in diagnosed]
        findings = {found.key: found for found in self.diagnoses}
        for cluster in self._chosen("patch", [c for c, found in diagnosed if found.component in PATCH_TYPES], PATCHES):
            found = findings[cluster.diagnosis().key]
            try:
                self.drafts += await MetaAgent(self.screen, self.recording.model(f"patch-{found.key}")).patch(
                    [(cluster, found)], 1
                )
            except NoReply:
                continue

    def _chosen(self, stage: str, clusters: list[Cluster], most: int) -> list[Cluster]:
        """The clusters that have a reply, wherever they rank today. In a new case, the top ones."""
        return [c for c in clusters if self.recording.has(f"{stage}-{c.diagnosis().key}")] or clusters[:most]


async def gated(case: Case, model: str, terminal: Terminal) -> list[tuple[str, ...]]:
    """The recorded patches and the operators', against one set of incumbent runs on tasks that neither saw."""
    environment = next(name for name in BUNDLED if case.folder.name.startswith(name))
    operators = MetaAgent(case.screen)
    drafts = [*case.drafts, *await operators.patch(await operators.diagnose(), PATCHES)]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        workspace = bundled_workspace(Path(folder), environment, model, seed=TASK_SEED, heldout=HELDOUT)
        active_version(workspace, Version.of(case.screen.evidence.memory))
        async with open_run(workspace, "propose", terminal) as run:
            plan, versions = workspace.config.gate.plan, workspace.versions
            candidates = Candidates(run.parent, run.tasks, run.journal, run.replayer, versions, pinned=())
            gate = Gate(plan, run.tasks.split("heldout"), versions, run.rollouts, run.replayer, run.journal)
            for draft in drafts:
                verdict = (await gate.test(candidates.proposal_for(draft))).verdict
                assert verdict
                figures = (
                    f"{verdict.incumbent:.0%}",
                    points(verdict.gain),
                    f"p={verdict.p_value:.2g}",
                    verdict.outcome,
                )
                rows.append((case.folder.name, draft.author, draft.patch.component, *figures, draft.rationale[:80]))
    return rows


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", type=Path, default=sorted(p for p in CASES.iterdir() if p.is_dir()))
    parser.add_argument("--gate", metavar="MODEL", help="gate the patches with this agent model")
    arguments = parser.parse_args()
    cases = [Case(folder) for folder in arguments.cases]
    for case in cases:
        await case.consult()
        asked, refused = len(case.recording.answered), len(case.recording.refused)
        print(f"{case.folder.name}: {asked - refused} of {asked} valid at first try")
        print(*table([(d.component, d.summary[:90]) for d in case.diagnoses], "  "), *case.recording.refused, sep="\n")
    for case in cases if arguments.gate else ():
        print(*table(await gated(case, arguments.gate, Terminal(as_json=False))), sep="\n", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
