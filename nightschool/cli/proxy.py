"""The command that serves the memory to an agent in any language."""

from __future__ import annotations

import os
import signal
from argparse import ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands, workspace_of

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal


def add(commands: Commands) -> None:
    command = commands.new("proxy", proxy)
    command.add_argument("--port", metavar="N", type=_port, default=8700, help="by default 8700; 0 takes a free one")
    command.add_argument("--host", default="127.0.0.1", help="any but loopback needs NIGHTSCHOOL_PROXY_TOKEN")


def proxy(arguments: Namespace, terminal: Terminal) -> None:
    """Serve the memory to any agent, as an OpenAI-compatible chat-completions endpoint."""
    import asyncio

    from nightschool.proxy.guard import TOKEN_VARIABLE
    from nightschool.proxy.service import serving

    workspace, token = workspace_of(arguments), os.environ.get(TOKEN_VARIABLE, "").strip()

    async def serve() -> None:
        async with serving(workspace, arguments.host, arguments.port, token, terminal.say) as address:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                    asyncio.get_running_loop().add_signal_handler(number, stop.set)
            url = f"{address}/v1"
            terminal.result({"url": url}, [f"Set your agent's base URL to {url}. Ctrl-C stops the proxy."])
            await stop.wait()

    asyncio.run(serve())


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
