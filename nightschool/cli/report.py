"""The command that writes the HTML report."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands, workspace_of
from nightschool.errors import BadInput

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal
    from nightschool.report.failures import Failures
    from nightschool.workspace import WorkspaceFolder


def add(commands: Commands) -> None:
    command = commands.new("report", report)
    command.add_argument("--out", metavar="FILE", type=Path, help="by default, report.html in the workspace")


def report(arguments: Namespace, terminal: Terminal) -> None:
    """Write one HTML file with the pending patches, the plots, the history and the traces."""
    path = write_report(workspace_of(arguments), arguments.out)
    terminal.result({"report": path}, [f"The report is in {path}"])


def write_report(workspace: WorkspaceFolder, out: Path | None = None) -> Path:
    from nightschool.files import write_atomically
    from nightschool.report.contents import gather
    from nightschool.report.page import render
    from nightschool.store.intake import drain

    path = (out or workspace.root / "report.html").absolute()
    if path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file. Name one with --out, such as report.html.")
    drain(workspace)
    contents = gather(workspace)
    if contents.traces and not contents.failures:
        contents = gather(workspace, _stored_failures(workspace))
    write_atomically(path, render(contents))
    return path


def _stored_failures(workspace: WorkspaceFolder) -> Failures | None:
    """By the detectors alone, because a report must cost nothing."""
    import asyncio

    from nightschool.report.failures import Failures
    from nightschool.review.diagnose import diagnose
    from nightschool.runs.observer import Observer
    from nightschool.store.database import transaction

    found = asyncio.run(diagnose(workspace, False, Observer()))
    if found.unscored == found.episodes:
        return None
    with transaction(workspace) as store:
        totals = store.episodes.totals(found.version)
    failed = sum(cluster.first_in for cluster in found.clusters)
    source = f"the {'newest ' if found.read < found.episodes - found.lost else ''}{found.read:,} stored traces"
    return Failures(source, failed, found.clusters, totals.environment, totals.infrastructure)
