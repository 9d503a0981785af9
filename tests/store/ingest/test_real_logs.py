"""What `ingest` adds to the readers: warnings, ids that stay, spools, and several processes."""

import json
import subprocess
import sys

import loky
import psutil
import pytest

from nightschool.store.ingest import workers
from nightschool.traces.readers import pieces
from nightschool.traces.redact import Redactor
from nightschool.traces.spool import Spool
from nightschool.traces.trace import LateScore, State, Step, Trace
from tests.support.quiz import rows
from tests.support.workspaces import make_workspace
from tests.traces.readers.samples import DIALECTS, ENVELOPES, LOGS, REPLY, TRACE, USER, in_text, observation, said


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_workspace(tmp_path, None, None)


@pytest.fixture
def ingest(home, cli):
    def ingest(*records):
        lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
        (home.root / "log.jsonl").write_text("".join(f"{line}\n" for line in lines))
        return cli("ingest", "log.jsonl", "--json").json

    return ingest


@pytest.mark.parametrize(
    ("records", "note"),
    [
        (
            [[USER, said("assistant", {"type": "toolish", "x": 1}, {"type": "toolish"})]],
            "No tool call was read in 1 episode, although there are tool spans or call-like content (2 in all)",
        ),
        (
            [in_text('{"keystrokes": "ls"}', "a"), in_text("<invoke name='f'>", "a")],
            "No tool call was read in 2 episodes",
        ),
        ([observation(1, input="Hi", output="Yes"), observation(2, "SPAN", name="tool.sky")], "No tool call was read"),
        ([[*DIALECTS["chat"], {"role": "tool", "tool_call_id": "z", "content": "?"}]], "answer no call"),
        ([[*DIALECTS["chat"], said("assistant", {"type": "toolish"})]], "unknown form"),
        ([[REPLY]], "no user message in 1 episode"),
        ([observation(1, input={"model": "m", "chat": [USER]}, output="Yes")], "raw request in 1 episode"),
    ],
)
def test_a_likely_misreading_is_told_with_its_count_and_file(ingest, records, note):
    (told,) = ingest(*records)["notes"]
    assert note in told
    assert "log.jsonl" in told


def test_what_is_read_rightly_brings_no_note(ingest):
    assert ingest(*({"messages": messages} for messages in DIALECTS.values()))["notes"] == []


def trajectory(*replies):
    steps = [{"source": "user", "message": "Go."}, *({"source": "agent", "message": reply} for reply in replies)]
    return {"schema_version": "ATIF-v1.7", "session_id": TRACE, "steps": steps}


def test_trajectories_that_share_a_session_are_all_kept_and_each_only_once(ingest, home):
    assert ingest(trajectory("a"), trajectory("b"))["episodes"] == 2
    again = ingest(trajectory("b"), trajectory("c"), trajectory("a", "more"))
    assert (again["episodes"], again["duplicates"]) == (1, 2)
    assert rows(home, f"SELECT steps FROM traces WHERE id = '{TRACE}'") == [(2,)]


def test_an_episode_that_was_stored_before_its_calls_could_be_read_from_its_text_is_not_stored_again(ingest):
    steps = [{"user": ["Weather?"], "text": DIALECTS["react"][1]["content"]}, {"text": "Sunny."}]
    assert ingest({"id": "8adf47f8f7bb44a293f8", "source": "openai", "steps": steps})["episodes"] == 1
    assert ingest({"messages": DIALECTS["react"]})["duplicates"] == 1


def test_episodes_that_differ_only_in_their_calls_are_two(ingest):
    log = json.dumps({"messages": DIALECTS["bedrock"]})
    assert [ingest(log, log.replace('"at": 1', '"at": 2'))["episodes"] for _ in range(2)] == [2, 0]


@pytest.mark.parametrize("folder", ["elsewhere", ".nightschool/spool"])
def test_a_spool_is_imported_with_its_parts_joined_and_its_scores(home, cli, folder):
    spool = Spool(home.root / folder, Redactor())
    spool.folder.mkdir(parents=True, exist_ok=True)
    for text in ("One.", "Two."):
        spool.put(Trace(id="e", steps=(Step(user=(text,), text=text, before=State()),)))
    spool.put(LateScore(episode="e", score=0.5))
    assert cli("ingest", folder, "--json").json["episodes"] == 1
    assert cli("ingest", folder, "--json").json["episodes"] == 0
    assert rows(home, "SELECT id, steps, score FROM traces") == [("e", 2, 0.5)]


@pytest.mark.slow
def test_a_file_in_many_pieces_on_several_processes_gives_what_it_gives_whole(ingest, home, monkeypatch):
    chats = [
        {"task_id": n, "messages": in_text("Action: f\nAction Input: x", "password: hunter2 " * 200)}
        for n in range(200)
    ]
    spans = [run | {"trace_id": "other"} for run in ENVELOPES["langsmith"](DIALECTS["chat"])]
    records = [spans[0], *chats[:150], "{torn", *LOGS["claude code"], *chats[150:], spans[1]]
    with monkeypatch.context() as small:
        small.setattr(pieces, "PIECE", 50_000)
        small.setattr(workers, "WORTH_STARTING", 0)
        cut = ingest(*records)
    whole = ingest(*records)
    assert (cut["episodes"], cut["tool_calls"], whole["episodes"], whole["duplicates"]) == (202, 202, 0, 202)
    assert cut["rejections"] == whole["rejections"]
    assert "line 152" in cut["rejections"][0]
    assert rows(home, "SELECT count(*) FROM traces WHERE body LIKE '%hunter2%'") == [(0,)]


@pytest.mark.exhaustive
@pytest.mark.skipif(loky.cpu_count() < 2, reason="needs two cores")
def test_the_workers_end_when_an_import_is_killed(home):
    line = json.dumps({"messages": [USER, REPLY | {"content": "word " * 2000}]})
    (home.root / "log.jsonl").write_text(f"{line}\n" * 10_000)
    command = [sys.executable, "-m", "nightschool", "ingest", "log.jsonl"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        children = psutil.Process(process.pid).children()
        process.kill()
    _, left = psutil.wait_procs(children, timeout=10)
    assert children
    assert [child for child in left if child.status() != psutil.STATUS_ZOMBIE] == []
