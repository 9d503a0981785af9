"""llama.cpp's OpenAI-compatible server, in a child process that ends when its parent does."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nightschool.errors import RunFailed

CONTEXT_TOKENS = 8192


@contextmanager
def serving(weights: Path) -> Iterator[tuple[str, str]]:
    """The server's base URL and its key, which keeps web pages and other users off the port."""
    key = secrets.token_hex(16)
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-m", __name__, str(weights)],
            # Threads that spin for long starve each other as soon as anything else wants a core.
            env={"GOMP_SPINCOUNT": "3000", **os.environ},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as child,
    ):
        assert child.stdin and child.stdout
        try:
            print(key, file=child.stdin, flush=True)
            address = next((line.strip() for line in child.stdout if line.startswith("http://")), None)
            if address is None:
                log.seek(0)
                raise RunFailed(f"llama.cpp cannot load {weights}. Is it a GGUF file?\n{log.read()[-400:]}")
            yield f"{address}/v1", key
        finally:
            child.kill()


def _serve(weights: str) -> None:
    import xllamacpp

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    params = xllamacpp.CommonParams()
    params.model.path = weights
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.api_keys = [sys.stdin.readline().strip()]
    params.ui = False
    params.verbosity = 1
    # One slot: in a batch, a request's logits depend on its neighbours.
    params.n_parallel, params.n_ctx = 1, CONTEXT_TOKENS
    params.cache_ram_mib = 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(
        os.environ.get("NIGHTSCHOOL_THREADS") or min(cores, 8)
    )
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()  # Returns when the parent exits, even if it was killed.
    os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1])
