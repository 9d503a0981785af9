"""The `nightschool` command. It parses the arguments, calls `Workspace` and prints the result."""

from collections.abc import Sequence

from nightschool.cli import commands  # noqa: F401  Importing it registers the commands.
from nightschool.cli.app import app


def main(argv: Sequence[str] | None = None) -> int:
    try:
        app(argv, prog_name="nightschool")
    except SystemExit as end:
        return int(end.code or 0)
    return 0
