"""A scripted `llama-server` on the PATH. It tests how one is started, used and stopped."""

import asyncio
import json
import os
import subprocess
import sys
import time

import pytest

from nightschool.config import ModelConfig
from nightschool.errors import RunFailed
from nightschool.llm.model import connect
from tests.support.workspaces import make_workspace

pytest.importorskip("xllamacpp", reason="needs the `local` extra")

SERVER = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

if "--help" in sys.argv:
    sys.exit()
here = Path(__file__).parent
(here / "started").write_text(json.dumps({"pid": os.getpid(), "line": sys.argv}))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        assert self.headers["Authorization"] == "Bearer " + os.environ["LLAMA_API_KEY"]
        with (here / "computed").open("ab") as log:
            log.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"choices": [{"index": 0, "message": {"role": "assistant", "content": "Done."}}]}')


HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Handler).serve_forever()
"""
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "llama-server").write_text(f"#!{sys.executable}\n{SERVER}")
    (tmp_path / "llama-server").chmod(0o755)
    (tmp_path / "tiny.gguf").write_text("weights")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def ask(home, **options):
    with connect(ModelConfig(model="tiny.gguf"), home, **options) as model:
        return asyncio.run(model.complete(HELLO)).message["content"]


def computed(home):
    return len((home / "computed").read_text().splitlines())


def ends(home):
    pid, deadline = json.loads((home / "started").read_text())["pid"], time.monotonic() + 20
    while time.monotonic() < deadline:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True
        time.sleep(0.05)
    return False


def test_experiments_compute_a_request_once_across_commands_and_production_keeps_nothing(home):
    assert ask(home) == "Done." and not (home / "cache").exists()
    assert [ask(home, remember=True), ask(home, remember=True)] == ["Done.", "Done."]
    assert computed(home) == 2 and ends(home)


def test_the_server_ends_with_a_parent_that_was_killed(home):
    script = "from pathlib import Path; from nightschool.llm.local.server import serving\n"
    script += "with serving(Path('tiny.gguf')) as (_, key): print(key, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        key = parent.stdout.readline().strip()
        parent.kill()
    assert key and key not in (home / "started").read_text()
    assert ends(home)


def test_a_server_that_cannot_start_is_named_with_its_own_words(home):
    (home / "llama-server").write_text("#!/bin/sh\necho unknown model architecture >&2; exit 1")
    with pytest.raises(RunFailed, match=r"(?s)llama-server at .*unknown model architecture"):
        ask(home)


def test_doctor_says_which_server_runs_the_model(home, cli):
    make_workspace(home, None, agent={"model": "tiny.gguf", "tool_calls": "native"})
    checks = {check["name"]: check["detail"] for check in cli("doctor", "--workspace", home, "--json").json["checks"]}
    assert f"on the llama-server at {home / 'llama-server'}" in checks["agent model"]


def test_episodes_that_run_at_once_get_a_slot_each_and_share_one_reply_to_the_same_request(home):
    async def twice(model):
        return await asyncio.gather(model.complete(HELLO), model.complete(HELLO))

    with connect(ModelConfig(model="tiny.gguf", concurrency=3), home, remember=True) as model:
        asyncio.run(twice(model))
    line = json.loads((home / "started").read_text())["line"]
    assert (line[line.index("--parallel") + 1], computed(home)) == ("3", 1)
