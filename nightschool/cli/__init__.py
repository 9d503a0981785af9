"""The `nightschool` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from nightschool.cli import doctor, nights, proxy, report, review, serve, start, traces
from nightschool.cli.command import Commands
from nightschool.errors import NightschoolError


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="nightschool", description="Evolve a frozen LLM agent's memory.")
    commands = Commands(top)
    for group in (start, doctor, nights, serve, proxy, review, report, traces):
        group.add(commands)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    from nightschool.cli.terminal import Terminal

    terminal = Terminal(as_json=arguments.json)
    try:
        # Whatever a user's environment prints must not end up in the JSON document.
        with terminal, redirect_stdout(sys.stderr):
            return int(arguments.run(arguments, terminal) or 0)
    except NightschoolError as error:
        return terminal.fail(str(error), error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return terminal.fail(f"{error}. Check the path, its permissions and the free space.", 1)
    except KeyboardInterrupt:
        return terminal.fail("Interrupted. Finished work is kept: run the command again to resume.", 130)
