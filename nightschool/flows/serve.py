"""Leaving Nightschool running: a Prefect server, the nightly schedule, and a form for each pending patch."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress

from nightschool.flows import server
from nightschool.flows.session import require_prices
from nightschool.flows.setting import Setting
from nightschool.flows.webhook import Say, cause
from nightschool.workspace import Workspace

ROUND_SECONDS = 3


def serve(workspace: Workspace, host: str, port: int, say: Say, ready: Callable[[str], None]) -> None:
    """Runs until it is signalled. `ready` is given the API's URL once the schedule is in place."""
    with server.only_serve(workspace), ExitStack() as servers:
        # A mistake is better found now than at two in the morning.
        workspace.config.require_agent()
        Setting.load(workspace).require_heldout()
        require_prices(workspace)
        server.configure_prefect(workspace)
        if url := os.environ.get("PREFECT_API_URL"):
            own, address = None, server.Address.at(url)
        else:
            own = servers.enter_context(server.full_server(workspace.data / "prefect", host, port))
            address = own.address
            say("Starting Prefect.")
        asyncio.run(_serve(workspace, address, own, say, ready))


async def _serve(
    workspace: Workspace, address: server.Address, own: server.Server | None, say: Say, ready: Callable[[str], None]
) -> None:
    from nightschool.flows.dispatch import Dispatcher
    from nightschool.flows.prefect_runs import connected, without_password

    if own:
        own.wait_until_ready()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with connected(address) as client:
        dispatcher = Dispatcher(client, address, workspace, say)
        await dispatcher.deploy()
        server.record_served(workspace, server.Address(without_password(address.api)))
        ready(without_password(address.api))
        trouble = ""
        try:
            while not stop.is_set():
                if own:
                    own.require_alive()
                try:
                    await dispatcher.round()
                    trouble = ""
                except Exception as error:  # A shared server restarts, a disk fills: the next round may do.
                    if trouble != (trouble := cause(workspace, error)):
                        say(f"Serving is interrupted, and goes on trying: {trouble}")
                with suppress(TimeoutError):
                    await asyncio.wait_for(stop.wait(), ROUND_SECONDS)
        finally:
            dispatcher.end_workers()
            with suppress(Exception):
                await dispatcher.withdraw()
