"""Commands that run episodes."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands, count, signed, workspace_of

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal


def add(commands: Commands) -> None:
    commands.new("evolve", evolve)
    signed(commands.new("propose", propose)).add_argument("folder", metavar="DIR", type=Path)
    commands.new("evaluate", evaluate).add_argument("--trials", type=count, default=1, help="of each task")


def evolve(arguments: Namespace, terminal: Terminal) -> None:
    """Run one night, or resume an unfinished one."""
    from nightschool.cli.views import night_json, night_lines
    from nightschool.flows import launch

    workspace = workspace_of(arguments)
    night = launch.evolve(workspace, terminal)
    terminal.result(night_json(night.run, night.proposals), night_lines(workspace, night.run, night.proposals))


def propose(arguments: Namespace, terminal: Terminal) -> None:
    """Put your own edit of the memory through the gate."""
    import asyncio

    from nightschool.cli.views import night_json, night_lines
    from nightschool.flows.history import current_user
    from nightschool.flows.night import run_proposal
    from nightschool.flows.webhook import announce_pending

    workspace, who = workspace_of(arguments), arguments.who or current_user()
    night = asyncio.run(run_proposal(workspace, arguments.folder, who, arguments.why, terminal))
    announce_pending(workspace, terminal.say)
    terminal.result(night_json(night.run, night.proposals), night_lines(workspace, night.run, night.proposals))


def evaluate(arguments: Namespace, terminal: Terminal) -> None:
    """Run the sealed test with no memory and with the active one."""
    import asyncio

    from nightschool.cli.views import arms_lines
    from nightschool.flows import evaluation

    run = asyncio.run(evaluation.evaluate(workspace_of(arguments), arguments.trials, terminal))
    terminal.result({"run": run.id, **run.model_dump(include={"episodes", "arms", "notes"})}, arms_lines(run))
