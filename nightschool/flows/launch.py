"""Starting a night as a Prefect flow, on whichever server there is."""

import asyncio
import os
from contextlib import ExitStack

from nightschool.flows import server
from nightschool.flows.lock import exclusive
from nightschool.flows.night import Outcome
from nightschool.flows.observer import Observer
from nightschool.flows.session import require_prices
from nightschool.flows.setting import Setting
from nightschool.flows.webhook import announced
from nightschool.workspace import Workspace


def evolve(workspace: Workspace, observer: Observer) -> Outcome:
    """Reports to the server in PREFECT_API_URL, or else to that of `serve`, or else to a temporary one."""
    with announced(workspace, observer.say), exclusive(workspace, "evolve"), ExitStack() as servers:
        # Mistakes are reported before the wait for Prefect.
        Setting.load(workspace).require_heldout()
        require_prices(workspace)
        server.configure_prefect(workspace)
        if url := os.environ.get("PREFECT_API_URL"):
            return asyncio.run(_night(server.Address.at(url), workspace, observer))
        if address := server.served(workspace):
            from nightschool.flows.prefect_runs import Unreachable

            try:
                return asyncio.run(_night(address, workspace, observer))
            except Unreachable:
                observer.say("The server of `nightschool serve` does not answer, or wants its password.")
        observer.say("Starting Prefect.")
        temporary = servers.enter_context(server.temporary_server(workspace.data / "prefect"))
        return asyncio.run(_night(temporary.address, workspace, observer, temporary))


async def _night(
    address: server.Address, workspace: Workspace, observer: Observer, starting: server.Server | None = None
) -> Outcome:
    # These take seconds, which pass while the server starts.
    from nightschool.flows.nightly import run_flow
    from nightschool.flows.prefect_runs import connected

    if starting:
        starting.wait_until_ready()
    async with connected(address) as client:
        return await run_flow(client, workspace, observer)
