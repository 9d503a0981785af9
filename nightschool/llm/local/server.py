"""llama.cpp's OpenAI-compatible server, in a child process that ends when its parent does.

A `llama-server` on the PATH is preferred to the bundled one, because a build for this processor is faster.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from nightschool.errors import RunFailed

CONTEXT_TOKENS = 8192
MAX_SLOTS = 8
"""Each slot has a whole context of its own, which takes 0.6 GB for the 3B model."""
PROMPT_CACHE_MIB = 2048
"""Earlier prompts are kept, so that tasks with different tools do not make the server read each list again."""
GUESSING = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", "3", "--spec-ngram-simple-size-m", "7")
"""An agent copies much of what it writes from its prompt, so the server can guess ahead from there."""
_ANY_OBJECT = {"type": "object", "additionalProperties": True}


def server_name() -> str:
    """Which server a local model would run on, for a person to read."""
    native = shutil.which("llama-server")
    return f"the llama-server at {native}" if native else "the bundled llama.cpp server"


@contextmanager
def serving(weights: Path, slots: int = 1) -> Iterator[tuple[str, str]]:
    """The server's base URL and its key, which keeps web pages and other users off the port.

    It answers `slots` requests at once. More are faster, but in a batch a request's logits depend on its neighbours.
    """
    key = secrets.token_hex(16)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(  # Leaving the block closes the child's input, which tells it to stop.
            [sys.executable, "-m", __name__, str(weights), str(port), str(min(slots, MAX_SLOTS))],
            # Threads that spin for long starve each other as soon as anything else wants a core.
            env={"GOMP_SPINCOUNT": "3000", **os.environ, "LLAMA_API_KEY": key},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
        ) as child,
    ):
        while not _is_ready(port):
            if child.poll() is not None:
                log.seek(0)
                raise RunFailed(
                    f"Cannot load {weights} with {server_name()}. "
                    f"Check that it is a GGUF file, and that the server is recent enough for it.\n{log.read()[-400:]}"
                )
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1", key


def in_any_order(body: dict[str, Any]) -> dict[str, Any]:
    """A request whose calls may give their arguments in any order. The prompt stays as it was.

    The server holds a call to its tool's schema, and to the order of the properties there. A model that began with a
    later property could never write an earlier one, and was made to invent values for those that follow instead.
    """
    loose = [
        {"type": "function", "function": {"name": tool["function"]["name"], "parameters": _ANY_OBJECT}}
        for tool in body["tools"]
    ]
    return body | {"tools": loose, "extra_body": {"chat_template_kwargs": {"tools": body["tools"]}}}


def _is_ready(port: int) -> bool:
    try:
        with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False


def _serve(weights: str, port: int, slots: int) -> None:
    """Runs in the child."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = int(os.environ.get("NIGHTSCHOOL_THREADS") or min(cores, 8))
    if program := shutil.which("llama-server"):
        _serve_native(program, weights, port, threads, slots)
    else:
        _serve_bundled(weights, port, threads, slots)
    os._exit(0)


def _serve_native(program: str, weights: str, port: int, threads: int, slots: int) -> None:
    settings = {"--model": weights, "--host": "127.0.0.1", "--port": port, "--threads": threads, "--parallel": slots}
    settings |= {"--ctx-size": slots * CONTEXT_TOKENS, "--cache-ram": PROMPT_CACHE_MIB}
    line = [program, "--jinja", "--no-webui", *(str(word) for pair in settings.items() for word in pair)]
    usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=False).stdout
    guessing = GUESSING if slots == 1 and GUESSING[2] in usage else ()  # In a batch, wrong guesses cost too much.
    server = subprocess.Popen([*line, *guessing], stdin=subprocess.DEVNULL)

    def stop_with_parent() -> None:
        sys.stdin.read()  # Returns when the parent exits, even if it was killed.
        server.kill()

    threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        server.wait()
    finally:
        server.kill()


def _serve_bundled(weights: str, port: int, threads: int, slots: int) -> None:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = weights
    params.hostnames, params.port = ["127.0.0.1"], port
    params.api_keys = [os.environ["LLAMA_API_KEY"]]
    params.ui = False
    params.verbosity = 1
    params.n_parallel, params.n_ctx = slots, slots * CONTEXT_TOKENS
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    _server = xllamacpp.Server(params)  # It serves for as long as it is referred to.
    sys.stdin.read()
    os._exit(0)  # Returning would run the server's destructor, which waits for the request in hand.


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
