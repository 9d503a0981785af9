"""Child processes that end when their parent does, even if it is killed. Each watches a pipe from the parent."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

GRACE_SECONDS = 10


def spawn(module: str, *arguments: object, **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a module in its own process group, so that Ctrl-C reaches only the parent, which then ends it."""
    # -P: a user's own `prefect.py` or `nightschool/` in the current folder must not be imported.
    line = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    return subprocess.Popen(line, stdin=subprocess.PIPE, start_new_session=True, **options)


def end(child: "subprocess.Popen[bytes]") -> None:
    if child.stdin:
        child.stdin.close()
    try:
        child.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def follow_parent() -> None:
    """The child calls this first. It is interrupted when the pipe closes, and killed if it does not then end."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # A shell's background job inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def watch() -> None:
        os.read(pipe, 1)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(GRACE_SECONDS)
        os.killpg(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
