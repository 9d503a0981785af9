"""The command that checks a workspace."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands, workspace_of

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal
    from nightschool.config import BudgetConfig
    from nightschool.doctor.estimate import Estimate


def add(commands: Commands) -> None:
    commands.new("doctor", doctor)


def doctor(arguments: Namespace, terminal: Terminal) -> int:
    """Check the workspace and its models, and estimate what a night will cost."""
    import asyncio

    from nightschool.cli.terminal import table
    from nightschool.doctor.checks import doctor as examine

    workspace = workspace_of(arguments)
    found, config = asyncio.run(examine(workspace, terminal)), workspace.config
    lines = table([(check.status, check.name, check.detail) for check in found.checks])
    if found.night:
        lines += ["", "A night, estimated from those two episodes:"]
        lines += table(_cost_rows(found.night, config.budget), "  ")
    if gain := found.detectable_gain:
        lines += ["", f"The {config.gate.plan} plan reliably detects a gain of about {gain * 100:.0f} points or more."]
    document = {
        "ok": not found.exit_code,
        "checks": [check.model_dump() for check in found.checks],
        "night": found.night and found.night.model_dump(),
        "detectable_gain": found.detectable_gain,
    }
    terminal.result(document, lines)
    return found.exit_code


def _cost_rows(night: Estimate, budget: BudgetConfig) -> list[tuple[str, ...]]:
    from nightschool.report.charts import dollars

    costs = {"typical": night.typical, "at most": night.at_most}
    usd, minutes = dollars(budget.max_usd) if budget.max_usd else "none", budget.max_minutes
    return [
        ("", "episodes", "tokens", "dollars", "minutes"),
        *(
            (name, f"{c.episodes:,}", f"{c.tokens:,}", dollars(c.usd), f"{max(c.minutes, 1):,.0f}")
            for name, c in costs.items()
        ),
        ("budget", f"{budget.max_episodes:,}", "", usd, f"{minutes:g}" if minutes else "none"),
    ]
