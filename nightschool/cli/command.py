"""Declaring commands, with the options that they all share."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal
    from nightschool.workspace import WorkspaceFolder

Handler = Callable[[Namespace, "Terminal"], int | None]


class Commands:
    def __init__(self, top: ArgumentParser) -> None:
        _shared(top)
        top.set_defaults(workspace=None, json=False)
        self._commands = top.add_subparsers(required=True, metavar="COMMAND")

    def new(self, name: str, handler: Handler) -> ArgumentParser:
        """The handler's docstring is its help."""
        command = self._commands.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        command.set_defaults(run=handler)
        _shared(command)
        return command


def _shared(parser: ArgumentParser) -> None:
    parser.add_argument("--workspace", metavar="DIR", default=SUPPRESS, help="by default, the current folder")
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print one JSON document")


def signed(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--who", metavar="NAME", help="for the log; by default, your login name")
    parser.add_argument("--why", metavar="TEXT", default="", help="for the log")
    return parser


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def workspace_of(arguments: Namespace) -> "WorkspaceFolder":
    from nightschool.workspace import WorkspaceFolder

    return WorkspaceFolder.open(arguments.workspace or ".")
