"""The retry around a Starlette app that fails as Prefect's does. test_serve.py has it on the real server."""

import asyncio

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount, Route

from nightschool.flows.prefect.server_retry import RetryWhenBusy


def post(failures, status, seconds):
    """The answer to a request sent in two pieces, and the body that each attempt read."""
    bodies = []

    async def write(request):
        bodies.append(await request.body())
        if len(bodies) <= failures:
            raise OSError("database is locked")
        return Response("written")

    async def pieces():
        yield b"one "
        yield b"two"

    async def ask():
        handlers = {Exception: lambda request, error: Response("failed", status)}
        api = Starlette(routes=[Route("/write", write, methods=["POST"])], exception_handlers=handlers)
        app = RetryWhenBusy(Starlette(routes=[Mount("/api", api)]), seconds)
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, raise_app_exceptions=False)) as client:
            return await client.post("http://127.0.0.1/api/write", content=pieces())

    answer = asyncio.run(ask())
    return answer.status_code, answer.text, bodies


def test_each_attempt_reads_the_whole_request():
    assert post(failures=2, status=503, seconds=60) == (200, "written", [b"one two"] * 3)


@pytest.mark.parametrize(("status", "seconds"), [(500, 60), (503, 0)])
def test_another_error_and_a_503_that_outlasts_the_patience_reach_the_client(status, seconds):
    assert post(failures=1, status=status, seconds=seconds) == (status, "failed", [b"one two"])
