"""Commands that read traces and scores, and write data out."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands, workspace_of
from nightschool.errors import BadInput

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal

SHOWN = 8


def add(commands: Commands) -> None:
    command = commands.new("ingest", ingest)
    command.add_argument("paths", metavar="PATH", nargs="*", type=Path, help="files, gzip files or folders")
    command.add_argument("--scores", metavar="FILE", type=Path, help="CSV or JSONL, now or after the traces")
    command.add_argument("--scorer", metavar="MODULE:FUNCTION", help="scores each episode that has no score")
    command.add_argument("--score-name", metavar="NAME", help="the score to use when a record has several")
    commands.new("diagnose", diagnose).add_argument("--no-meta", action="store_true", help="ask no meta model")
    command = commands.new("compare", compare)
    command.add_argument("base", metavar="BASE", type=Path)
    command.add_argument("candidate", metavar="CANDIDATE", type=Path)
    commands.new("export", export).add_argument("folder", metavar="DIR", nargs="?", type=Path, help="a new folder")


def ingest(arguments: Namespace, terminal: Terminal) -> None:
    """Import traces, scores, or both. The format is detected."""
    from dataclasses import replace

    from nightschool.ingest.importing import import_traces

    if not (arguments.paths or arguments.scores or arguments.scorer):
        raise BadInput("Name the traces to import, or a score file with --scores.")
    workspace = workspace_of(arguments)
    flags = {key: value for key in ("scorer", "score_name") if (value := getattr(arguments, key))}
    workspace = replace(workspace, config=workspace.config.but(traces=workspace.config.traces.but(**flags)))
    done = import_traces(workspace, arguments.paths, arguments.scores, lambda n: terminal.progress("Episodes", n, 0))
    reasons = [workspace.redactor.text(str(rejected)) for rejected in done.rejections]
    lines = [
        f"{done.episodes} new episodes with {done.tool_calls} tool calls, "
        f"{done.duplicates} duplicates, {done.scored} scored."
    ]
    lines += done.notes
    if done.waiting_scores:
        lines.append(f"{done.waiting_scores} scores match no stored episode yet, and are kept until one arrives.")
    if reasons:
        lines += [f"{len(reasons)} records were set aside in {workspace.data / 'rejected.jsonl'}:"]
        lines += [f"  {reason}" for reason in reasons[:SHOWN]]
    terminal.result(vars(done) | {"rejected": len(reasons), "rejections": reasons[:100]}, lines)
    if unusable := [reason for reason, rejected in zip(reasons, done.rejections, strict=True) if rejected.whole_file]:
        raise BadInput("\n".join(unusable[:SHOWN]))


def diagnose(arguments: Namespace, terminal: Terminal) -> None:
    """Rank the stored failures and say what is to blame. Changes nothing."""
    import asyncio

    from nightschool.cli.terminal import table
    from nightschool.review import diagnose as diagnosing

    found = asyncio.run(diagnosing.diagnose(workspace_of(arguments), not arguments.no_meta, terminal))
    lines = [
        *found.notes,
        f"{found.episodes} episodes: {found.failures} failed, {found.unscored} unscored, "
        f"{found.lost} lost to infrastructure.",
    ]
    if found.unscored and not found.failures:
        lines.append("Failures are known by their scores. Add them with `nightschool ingest --scores FILE`.")
    if found.pass_k:
        lines.append("  ".join(f"pass^{k} {value:.3f}" for k, value in found.pass_k.items()))
    if found.errors:
        lines += [
            "",
            "Recurring tool errors",
            *table([(e.count, e.tool, e.error) for e in found.errors[:SHOWN]], "  "),
        ]
    if found.clusters:
        lines += ["", "Failure clusters, by lost score"]
    if found.read < found.episodes - found.lost:
        lines.append(
            f"Clusters come from a sample of {found.read} episodes: the newest that quote no held-out task, "
            "scored ones first."
        )
    for rank, cluster in enumerate(found.clusters[:SHOWN], 1):
        blame = cluster.component + (f": {cluster.cause}" if cluster.cause else "")
        example = cluster.citations[0]
        lines += table([[f"{rank}. [{blame}] {cluster.summary}"]], "  ")
        where = f"task {example.task}" if example.task else f"episode {example.trace}"
        lines += [
            f"     {cluster.episodes} failing, {cluster.passing} passing. For example {where}, step {example.step}:"
        ]
        lines += table([[_middle_cut(text)] for text in (example.quote, cluster.reasoning) if text], "     ")
    terminal.result(found.model_dump(mode="json"), lines)


def _middle_cut(text: str) -> str:
    """A quote ends with the tool's answer, which says more than the end of the call."""
    return text if len(text) <= 200 else f"{text[:70]} … {text[-110:]}"


def compare(arguments: Namespace, terminal: Terminal) -> None:
    """The gate's test on two files of scores. Needs no workspace."""
    from nightschool.cli.terminal import table
    from nightschool.gate import judge
    from nightschool.report.review import verdict_facts
    from nightschool.traces.scores import scores_by_task

    verdict = judge.compare(scores_by_task(arguments.base), scores_by_task(arguments.candidate))
    terminal.result(
        {"verdict": verdict.outcome, **verdict.model_dump(exclude={"outcome", "final"})},
        table(verdict_facts(verdict)),
    )


def export(arguments: Namespace, terminal: Terminal) -> None:
    """Write the active memory, whose skills/ is an Agent Skills folder, and the tables as Parquet."""
    from nightschool.components.memory import write_memory
    from nightschool.store.active import active_version
    from nightschool.store.database import transaction
    from nightschool.store.intake import drain

    workspace = workspace_of(arguments)
    folder = (arguments.folder or workspace.root / "export").absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not an empty folder, and export overwrites nothing. Name another.")
    version = active_version(workspace)
    write_memory(version.memory, folder)
    drain(workspace)
    with transaction(workspace) as store:
        tables = store.write_parquet(folder / "tables")
    document = {"version": version.id, "memory": folder, "skills": folder / "skills", "tables": tables}
    terminal.result(
        document,
        [f"Wrote version {version.id} to {folder}, and {len(tables)} tables to {folder / 'tables'}."],
    )
