"""The scripted clerk behind a fixed latency, on loopback and in a process of its own."""

import asyncio
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from nightschool.serving.proxy.server import listening
from tests.support.clerk import clerk
from tests.support.server import completion


@contextmanager
def slow_model(seconds: float) -> Iterator[str]:
    """Gives its base URL."""
    line = [sys.executable, "-m", "benchmarks.slow_model", str(seconds)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


async def serve(seconds: float) -> None:
    async def chat(request: web.Request) -> web.Response:
        body = await request.json()
        await asyncio.sleep(seconds)
        return web.json_response(completion(body, clerk(body)))

    async with listening([web.post("/v1/chat/completions", chat)]) as address:
        print(f"{address}/v1", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
