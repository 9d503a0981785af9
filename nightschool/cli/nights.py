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
    sealed = commands.new("evaluate", evaluate)
    sealed.add_argument("--trials", metavar="N", type=count, default=1, help="of each task")
    sealed.add_argument("--arms", metavar="NAMES", default="", help="`all`, or names with commas between them")
    sealed.add_argument("--attempts", metavar="N", type=count, default=1, help="2 or more adds `retry` and `adapt`")
    sealed.add_argument("--model", metavar="NAME", help="try the same memory on another model")
    sealed.add_argument("--api-base", metavar="URL", help="that model's endpoint")


def evolve(arguments: Namespace, terminal: Terminal) -> None:
    """Run one night, or resume an unfinished one."""
    from nightschool.cli.views import night_json, night_lines
    from nightschool.flows.prefect import evolve as launch

    workspace = workspace_of(arguments)
    night = launch.evolve(workspace, terminal)
    terminal.result(night_json(night.run, night.proposals), night_lines(workspace, night.run, night.proposals))


def propose(arguments: Namespace, terminal: Terminal) -> None:
    """Put your own edit of the memory through the gate."""
    import asyncio

    from nightschool.cli.views import night_json, night_lines
    from nightschool.flows.night import run_proposal
    from nightschool.records.runs import current_user
    from nightschool.review.notifications import announce_pending

    workspace, who = workspace_of(arguments), arguments.who or current_user()
    night = asyncio.run(run_proposal(workspace, arguments.folder, who, arguments.why, terminal))
    announce_pending(workspace, terminal.say)
    terminal.result(night_json(night.run, night.proposals), night_lines(workspace, night.run, night.proposals))


def evaluate(arguments: Namespace, terminal: Terminal) -> None:
    """Run the sealed test with no memory, with the active one, and with any other arms."""
    import asyncio

    from nightschool.cli.views import arms_json, arms_lines
    from nightschool.evaluation import sealed_test as evaluation

    workspace, arms = workspace_of(arguments), arguments.arms.replace(",", " ").split()
    agent = evaluation.other_agent(workspace.config.require_agent(), arguments.model, arguments.api_base)
    run = asyncio.run(evaluation.evaluate(workspace, arguments.trials, terminal, arms, arguments.attempts, agent))
    terminal.result(arms_json(run), arms_lines(run))
