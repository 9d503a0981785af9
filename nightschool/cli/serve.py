"""The command that is left running."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands, workspace_of

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal


def add(commands: Commands) -> None:
    command = commands.new("serve", serve)
    command.add_argument("--host", default="127.0.0.1", help="any but loopback needs PREFECT_SERVER_API_AUTH_STRING")
    command.add_argument("--port", type=int, default=4200, help="by default, 4200; 0 takes a free one")


def serve(arguments: Namespace, terminal: Terminal) -> None:
    """Run the Prefect server, its UI and the nightly schedule, until stopped."""
    from nightschool.flows.prefect import serve as serving

    workspace = workspace_of(arguments)
    schedule = workspace.config.schedule

    def ready(api: str) -> None:
        ui = api.removesuffix("/api")
        lines = [f"The Prefect UI is at {ui}", f'Nights start at "{schedule.cron}", {schedule.timezone}. Ctrl-C stops.']
        terminal.result({"ui": ui, "api": api, **schedule.model_dump()}, lines)

    serving.serve(workspace, arguments.host, arguments.port, terminal.say, ready)
