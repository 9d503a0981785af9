"""Runs and patches, as text and as JSON."""

from typing import Any

from nightschool.cli.terminal import table
from nightschool.records.runs import Proposal, Run
from nightschool.report.review import Review
from nightschool.report.sealed import tables
from nightschool.traces.trace import Usage
from nightschool.workspace import WorkspaceFolder


def patch_json(proposal: Proposal) -> dict[str, Any]:
    verdict = proposal.verdict
    return {
        "id": proposal.id,
        "component": proposal.patch.component,
        "status": proposal.status,
        "author": proposal.author,
        "verdict": verdict.outcome if verdict else "inconclusive",
        "reason": verdict and verdict.reason,
        "gain": verdict and verdict.gain,
        "p_value": verdict and verdict.p_value,
        "interval": verdict and verdict.interval,
    }


def night_json(run: Run, proposals: list[Proposal]) -> dict[str, Any]:
    return {
        "run": run.id,
        "episodes": run.episodes,
        "failures": run.failures,
        "tokens": run.usage.tokens,
        "usd": run.usage.usd,
        "patches": list(map(patch_json, proposals)),
        "notes": run.notes,
    }


def review_lines(review: Review) -> list[str]:
    diff = [f"  {line}" for line in review.diff.split("\n")]
    return [review.title, "", *diff, *table([*review.why(), *review.results()], "  "), ""]


def night_lines(workspace: WorkspaceFolder, run: Run, proposals: list[Proposal]) -> list[str]:
    lines = [line for p in proposals for line in review_lines(Review.of(p, workspace.versions))]
    lines.append(f"{run.id}: {run.episodes} episodes, {cost(run.usage)}, {run.seconds / 60:.1f} minutes.")
    if not proposals:
        lines.append("No new patch was proposed." + ("" if run.failures else " No finished episode failed."))
    waiting = (p for p in proposals if p.status == "pending")
    return lines + [
        f"Patch {p.id} waits for you: `nightschool approve {p.id}` or `nightschool reject {p.id}`." for p in waiting
    ]


def arms_lines(run: Run) -> list[str]:
    blocks = (["", f"{t.title}:", *table([t.header, *t.rows] if t.header else t.rows, "  ")] for t in tables(run))
    return [line for block in blocks for line in block][1:]


def arms_json(run: Run) -> dict[str, Any]:
    about = run.evaluation.model_dump() if run.evaluation else {}
    return {"run": run.id, **run.model_dump(include={"episodes", "arms", "notes"}), **about}


def cost(usage: Usage) -> str:
    return f"{usage.tokens:,} tokens, " + ("price unknown" if usage.usd is None else f"${usage.usd:.2f}")
