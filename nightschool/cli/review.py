"""Commands that look at patches and versions, and decide on them."""

from __future__ import annotations

from argparse import Namespace
from datetime import datetime
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands, signed, workspace_of

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal


def add(commands: Commands) -> None:
    commands.new("status", status)
    commands.new("show", show).add_argument("id", metavar="ID")
    signed(commands.new("approve", approve)).add_argument("id", metavar="ID")
    signed(commands.new("reject", reject)).add_argument("id", metavar="ID")
    signed(commands.new("rollback", rollback)).add_argument("version", metavar="VERSION", nargs="?")
    commands.new("log", log)


def status(arguments: Namespace, terminal: Terminal) -> None:
    """The active version, the pending patches and the last night."""
    from nightschool.cli.terminal import table
    from nightschool.report.review import points
    from nightschool.review.status import state_and_alerts

    now, alerts = state_and_alerts(workspace_of(arguments))
    rows = [("Version", now.version), ("Traces", f"{now.traces:,}")]
    if night := now.last_night:
        state = "interrupted, and `nightschool evolve` resumes it" if now.interrupted else night.status
        rows.append(("Last night", f"{night.id}, {night.started:%Y-%m-%d %H:%M} UTC: {state}"))
    if failure := now.failure or (night and night.error):
        rows.append(("Failed", failure))
    rows += [("Warning", str(alert)) for alert in alerts]
    for patch in now.pending:
        stale = "" if patch.parent == now.version else ", stale"
        gain = points(patch.verdict.gain if patch.verdict else 0)
        rows.append(
            (
                "Pending",
                f"{patch.id} ({patch.patch.component}, {gain} points{stale}): `nightschool show {patch.id}`",
            )
        )
    document = {
        "version": now.version,
        "pending": [patch.id for patch in now.pending],
        "stale": [patch.id for patch in now.pending if patch.parent != now.version],
        "traces": now.traces,
        "failure": failure or None,
        "alerts": [alert.model_dump() for alert in alerts],
        "last_night": night and night.model_dump(mode="json", include={"id", "status", "started", "error"}),
    }
    terminal.result(document, table(rows if now.pending else [*rows, ("Pending", "none")]))


def show(arguments: Namespace, terminal: Terminal) -> None:
    """A patch: its diff, the failures behind it, and the gate's figures."""
    from nightschool.cli.views import patch_json, review_lines
    from nightschool.report.review import Review
    from nightschool.store.database import transaction

    workspace = workspace_of(arguments)
    with transaction(workspace) as store:
        patch = store.ledger.proposal(arguments.id)
    review = Review.of(patch, workspace.versions)
    detail = patch.model_dump(mode="json", include={"parent", "version", "rationale", "diagnosis", "effects"})
    gate = patch.verdict and patch.verdict.model_dump(mode="json")
    lines = [*review_lines(review), f"The patched memory is in {workspace.versions.folder / patch.version}"]
    terminal.result(patch_json(patch) | detail | {"diff": review.diff, "gate": gate}, lines)


def approve(arguments: Namespace, terminal: Terminal) -> None:
    """Make a pending patch the active memory."""
    from nightschool.records.runs import current_user
    from nightschool.review import decisions

    workspace, who = workspace_of(arguments), arguments.who or current_user()
    patch, changed = decisions.approve(workspace, arguments.id, who, arguments.why)
    said = f"Version {patch.version} is now active." if changed else f"Patch {patch.id} was already applied."
    if not changed and (active := workspace.versions.active_id()) != patch.version:
        said += f" Version {active} has replaced it: `nightschool rollback {patch.version}` returns to it."
    terminal.result({"id": patch.id, "status": patch.status, "version": patch.version, "changed": changed}, [said])


def reject(arguments: Namespace, terminal: Terminal) -> None:
    """Turn a patch down, so that no night proposes it again."""
    from nightschool.records.runs import current_user
    from nightschool.review import decisions

    who = arguments.who or current_user()
    patch, changed = decisions.reject(workspace_of(arguments), arguments.id, who, arguments.why)
    terminal.result({"id": patch.id, "status": patch.status, "changed": changed}, [f"Patch {patch.id} is rejected."])


def rollback(arguments: Namespace, terminal: Terminal) -> None:
    """Return to the previous version, or to any that was once active."""
    from nightschool.records.runs import current_user
    from nightschool.review import decisions

    who = arguments.who or current_user()
    version = decisions.rollback(workspace_of(arguments), arguments.version, who, arguments.why)
    terminal.result({"version": version.id}, [f"Version {version.id} is now active."])


def log(arguments: Namespace, terminal: Terminal) -> None:
    """Every run, patch and decision, oldest first."""
    from nightschool.cli.terminal import table
    from nightschool.cli.views import cost, patch_json
    from nightschool.store.database import transaction

    with transaction(workspace_of(arguments)) as store:
        runs, entries, patches = store.ledger.runs(), store.ledger.audit(), store.ledger.proposals()
    events: list[tuple[datetime, str, str, str]] = [
        (
            e.at,
            e.action,
            e.subject,
            f"by {e.who}" + (f", to {e.version}" if e.version else "") + (f": {e.why}" if e.why else ""),
        )
        for e in entries
    ]
    for run in runs:
        events.append((run.started, run.id, run.status, f"{run.episodes} episodes, {cost(run.usage)}"))
        events += [(run.started, "patch", p.id, f"{p.patch.component}, {p.status}") for p in patches if p.run == run.id]
    document = {
        "entries": [entry.model_dump(mode="json") for entry in entries],
        "runs": [run.model_dump(mode="json", include={"id", "status", "started", "episodes", "usage"}) for run in runs],
        "patches": list(map(patch_json, patches)),
    }
    rows = [(f"{at:%Y-%m-%d %H:%M}", *rest) for at, *rest in sorted(events, key=lambda event: event[0])]
    terminal.result(document, table(rows) or ["Nothing has happened yet."])
