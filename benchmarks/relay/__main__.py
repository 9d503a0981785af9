"""Relay chat requests to a model that reads and writes files. One process serves; the model runs `next` and `reply`."""

import argparse
import socket
import sys
import time
from pathlib import Path

from benchmarks.relay.exchange import Answer, Exchange
from benchmarks.relay.reading import shown
from nightschool.errors import BadInput


def serve(exchange: Exchange, given: argparse.Namespace) -> None:
    """Listen on loopback, and print the base URL."""
    from aiohttp import web

    from benchmarks.relay.server import application

    try:
        listener = socket.create_server(("127.0.0.1", given.port))
    except (OSError, OverflowError) as error:
        raise BadInput(f"Cannot listen on port {given.port}: {error}. Choose another with --port.") from None
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(application(exchange, given.replay), sock=listener, print=None, shutdown_timeout=0.1)


def next_request(exchange: Exchange, given: argparse.Namespace) -> None:
    """Print the oldest request that has no reply."""
    deadline = time.monotonic() + given.wait
    while not (waiting := [name for name in exchange.names() if not exchange.is_answered(name)]):
        if time.monotonic() >= deadline:
            print("No request is waiting.")
            return
        time.sleep(0.5)
    print(shown(exchange, waiting[0], given.whole))


def reply(exchange: Exchange, given: argparse.Namespace) -> None:
    """Answer a request with the text on standard input."""
    text = sys.stdin.read()
    exchange.reply(given.name, Answer.parse(text) if given.json else Answer(content=text.strip()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.relay", description=__doc__)
    commands, parsers = parser.add_subparsers(required=True), {}
    for name, run in {"serve": serve, "next": next_request, "reply": reply}.items():
        parsers[name] = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        parsers[name].add_argument("folder", type=Path)
        parsers[name].set_defaults(run=run)
    parsers["serve"].add_argument("--port", type=int, default=8399, help="0 takes any free port")
    parsers["serve"].add_argument("--replay", action="store_true", help="refuse a request that has no recorded reply")
    parsers["next"].add_argument("--wait", type=float, default=0, metavar="SECONDS", help="how long to wait for one")
    parsers["next"].add_argument("--whole", action="store_true", help="also print what an earlier request showed")
    parsers["reply"].add_argument("name")
    parsers["reply"].add_argument("--json", action="store_true", help="the input has `content` and `tool_calls`")
    given = parser.parse_args()
    try:
        given.run(Exchange(given.folder), given)
    except BadInput as error:
        parser.exit(error.exit_code, f"Error: {error}\n")


if __name__ == "__main__":
    main()
