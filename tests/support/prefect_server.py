"""One real Prefect server for the whole test run, since each takes many seconds to start."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

from nightschool.flows.prefect.server import full_server


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def prefect_server(home):
    """The server that `serve` starts. Gives the process environment in which a command reports to it."""
    with full_server(home, "127.0.0.1", 0) as server:
        server.wait_until_ready()
        yield os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": server.address.api}


def api(url, path, body=None, headers=None):
    """A POST if there is a body."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url + path, data, {"Content-Type": "application/json", **(headers or {})})
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.loads(response.read() or "null")


def is_down(url):
    try:
        return not api(url, "/health")
    except OSError:
        return True


def runs(url, workspace, flow="nightschool"):
    """A workspace's flow runs, oldest first. Its folder's name must be its own among the tests."""
    found = api(url, "/flow_runs/filter", {"flows": {"name": {"any_": [flow]}}, "sort": "EXPECTED_START_TIME_ASC"})
    return [run for run in found if any(tag.rpartition("-")[0] == workspace.root.name for tag in run["tags"])]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.3)
    return value


@contextmanager
def serving(workspace, env=None, port=0):
    """A running `nightschool serve`, and what it printed."""
    line = [sys.executable, "-m", "nightschool", "serve", "--json", "--port", str(port), "--workspace", workspace.root]
    with subprocess.Popen(line, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            document = json.loads("".join(iter(lambda: process.stdout.readline().strip("}\n"), "")) + "}")
            assert "error" not in document, document
            yield process, document
        finally:
            process.terminate()
