"""The manual's commands and samples, run as they are written. Every model is scripted."""

import asyncio
import gzip
import re
import shlex
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from nightschool.components.memory import Memory, read_memory, write_memory
from nightschool.review.merges import follow_merges
from nightschool.serving.hooks import FOLDER
from nightschool.serving.hooks.events import Event
from nightschool.serving.hooks.service import Service
from tests.support import uv_team
from tests.support.coding import git
from tests.support.commands import parse
from tests.support.quiz import pupil, rows
from tests.support.workspaces import command, make_workspace

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


def samples(page, language):
    """`page#Heading` has only the samples between that heading and the next."""
    file, _, heading = page.partition("#")
    text = (ROOT / file).read_text("utf-8")
    if heading:
        text = re.split(r"(?m)^##+ ", re.split(rf"(?m)^##+ {heading}\n", text)[1])[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(page):
    lines = "".join([*samples(page, "sh"), *samples(page, "console")])
    found = re.findall(r"(?m)^(?:\$ |uv run --extra local )?nightschool ([^&>\n]*)", lines)
    return [shlex.split(line, comments=True) for line in found]


@pytest.mark.parametrize("page", PAGES)
def test_every_command_is_accepted(page):
    assert all(parse(line) for line in commands(page))


@pytest.mark.parametrize("sample", samples("docs/memory.md", "yaml"), ids=lambda sample: sample.partition(":")[0])
def test_memory_samples_load(sample, tmp_path):
    files = dict.fromkeys(("board", "triggers", "fields", "runbooks"), "working_memory") | {"checks": "checkers"}
    component = files.get(sample.partition(":")[0], "retrieval")
    write_memory(Memory(), tmp_path)
    (tmp_path / f"{component}.yaml").write_text(sample, "utf-8")
    (tmp_path / "skills" / "flagged-orders").mkdir(parents=True)
    (tmp_path / "skills" / "flagged-orders" / "SKILL.md").write_text(samples("docs/memory.md", "markdown")[0], "utf-8")

    memory = read_memory(tmp_path)

    assert getattr(memory, component) != getattr(Memory(), component)
    assert memory.skills[0].errors == ("order # is flagged",)


def test_the_sample_environment_passes_the_doctor(tmp_path, server, cli):
    server.script = pupil
    (tmp_path / "documented_env.py").write_text(samples("docs/environments.md", "python")[0], "utf-8")
    home = make_workspace(tmp_path, server.url, "documented_env:make", options={"count": 100})
    assert cli("doctor", "--workspace", home.root).code == 0


@pytest.mark.slow
def test_five_commands_lead_from_a_correction_to_a_merged_lesson(tmp_path, server, cli, prefect_env, monkeypatch):
    page, repository = "docs/coding-agents.md#From a correction to a merged lesson", tmp_path / "shop"
    server.script, roles = uv_team.models(), iter(["scripted", "judge", "coach"])
    uv_team.write_sessions(tmp_path / ".claude" / "projects" / "-shop", uv_team.team())
    config = re.sub(
        '"anthropic/.*', lambda _: f'"openai/{next(roles)}"\napi_base = "{server.url}"', *samples(page, "toml")
    )
    git(tmp_path, "init", "-b", "main", repository)
    git(repository, "config", "user.name", "Nora")
    git(repository, "config", "user.email", "nora@example.com")
    (repository / "nightschool.toml").write_text(config, "utf-8")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Begin")
    monkeypatch.chdir(repository)
    *ours, merge = map(shlex.split, samples(page, "sh")[0].replace("~", str(tmp_path)).splitlines())
    assert len(ours) == 4

    for _, *words in ours:
        done = command(*words, env=prefect_env) if words == ["evolve"] else cli(*words)
        assert done.code == 0, done.err
    branch = re.search(r"nightschool/\w+", done.out)[0]
    git(repository, *(branch if word == "nightschool/ID" else word for word in merge[1:]), who="Grace")

    description = git(repository, "log", "-1", "--format=%B")
    assert any(words in description for words in uv_team.WORDS) and "The claim is only no-loss" in description
    assert re.search(r"Before: .*pip install.*\nAfter: .*uv add", description)
    assert uv_team.LESSON["body"] in (repository / "agent-memory" / "skills" / "use-uv" / "SKILL.md").read_text("utf-8")
    assert cli("status", "--json").json["approved_by"] == "Grace"
    (repository / FOLDER).mkdir(exist_ok=True)
    event = Event.parse(
        "claude-code", b'{"session_id": "a", "hook_event_name": "UserPromptSubmit", "prompt": "Add b."}'
    )
    assert uv_team.LESSON["body"] in str(asyncio.run(Service(repository, follow_merges).answer(event)))


def test_the_morning_commands_decide_a_patch(pending, cli, monkeypatch):
    monkeypatch.chdir(pending.root)
    (patch,) = cli("status", "--json").json["pending"]
    morning = commands("docs/operations.md#Approval")

    codes = {line[0]: cli(*(patch if word == "9f9287dc" else word for word in line)).code for line in morning}

    assert codes == {"status": 0, "show": 0, "report": 0, "approve": 0, "reject": 2}  # It is too late to reject it.


def test_an_edit_of_a_pending_patch_replaces_it(pending, cli, monkeypatch):
    monkeypatch.chdir(pending.root)
    (patch,) = cli("status", "--json").json["pending"]
    export, propose = commands("docs/operations.md#Your own edits")

    assert cli(*(patch if word == "9f9287dc" else word for word in export)).code == 0
    edited = Path("draft/working_memory.yaml")
    edited.write_text(edited.read_text("utf-8").replace("attempts: 3", "attempts: 4"), "utf-8")
    (proposed,) = cli(*propose, "--json").json["patches"]

    assert cli("status", "--json").json["pending"] == [proposed["id"]] != [patch]


def test_the_export_and_its_query(pending, cli, monkeypatch):
    monkeypatch.chdir(pending.root)
    assert [cli(*line).code for line in commands("docs/operations.md#Storage")] == [0]
    counts = [row[1:3] for row in duckdb.sql(samples("docs/operations.md", "sql")[0]).fetchall()]
    assert sum(count for split, count in counts if split != "probe") == 8 + 13 + 2 * 20


def test_the_evaluation_commands(quiz, cli, monkeypatch):
    monkeypatch.chdir(quiz().root)
    quick = [line for line in commands("docs/gate.md#The sealed test") if "--model" not in line]
    assert [cli(*line).code for line in quick] == [0, 0, 0]


def test_the_import_commands_read_the_sample_files(workspace, cli, monkeypatch):
    monkeypatch.chdir(workspace.root)
    chat, native = samples("docs/traces.md", "json")
    Path("logs").mkdir()
    Path("logs/own.json").write_text(native, "utf-8")
    Path("last-week.jsonl.gz").write_bytes(gzip.compress(chat.encode()))
    Path("scores.csv").write_text(samples("docs/traces.md", "csv")[0], "utf-8")

    assert {cli(*line).code for line in commands("docs/traces.md#Importing")} == {0}
    assert rows(workspace, "SELECT count(*), count(score) FROM traces") == [(2, 2)]


def test_the_sample_scorer_scores(workspace, cli, monkeypatch):
    monkeypatch.chdir(workspace.root)
    Path("grading.py").write_text(samples("docs/traces.md", "python")[0], "utf-8")
    unscored = samples("docs/traces.md", "json")[1].replace('"score": 0, ', "").replace('"ok": false', '"ok": true')
    Path("own.json").write_text(unscored, "utf-8")

    assert cli("ingest", "own.json", "--scorer", "grading:score").code == 0
    assert rows(workspace, "SELECT score FROM traces") == [(1,)]


def shows(sample, printed):
    """Whether the sample is what was printed, with `…` standing for anything that it leaves out."""
    pattern = ".*".join(re.escape(part.strip()) for part in sample.split("…"))
    return re.fullmatch(pattern, printed.strip(), re.DOTALL)


@pytest.fixture
def tutorial_model():
    """The URL of the scripted model, started by the tutorial's own command."""
    _, *arguments = shlex.split(samples("docs/tutorial.md", "sh")[1])
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture
def typed(cli, prefect_env, monkeypatch):
    """Runs a command in a folder. Only one that starts Prefect gets a process of its own."""

    def run(folder, *words):
        monkeypatch.chdir(folder)
        return command(*words, env=prefect_env) if words[0] == "evolve" else cli(*words)

    return run


def test_the_tutorial_prints_what_it_shows(tutorial_model, tmp_path, typed):
    session = "".join(samples("docs/tutorial.md", "console"))
    agent = samples("docs/tutorial.md", "toml")[0].replace("http://127.0.0.1:PORT/v1", tutorial_model)
    folder = tmp_path

    for step in re.split(r"(?m)^\$ ", session)[1:]:
        line, _, sample = step.partition("\n")
        program, *arguments = shlex.split(line)
        if program == "cd":
            folder /= arguments[0]
            config = folder / "nightschool.toml"
            config.write_text(re.sub(r"\[agent\]\n.*\n", agent, config.read_text("utf-8")), "utf-8")
            continue
        result = typed(folder, *arguments)
        assert result.code == 0, result.err
        assert shows(sample, result.err + result.out), f"{line} printed:\n{result.err}{result.out}"

    assert typed(folder, "status", "--json").json["pending"] == []


@pytest.mark.slow
def test_the_walk_through_from_logs_prints_what_it_shows(tmp_path, typed):
    page, folder, patch = "docs/traces.md#An agent that has only logs", tmp_path / "desk", []
    serve, traffic = ([sys.executable, *shlex.split(s.replace("desk", str(folder)))[3:]] for s in samples(page, "sh"))
    with subprocess.Popen(serve, cwd=ROOT, stdout=subprocess.PIPE, text=True) as models:
        try:
            config = samples(page, "toml")[0].replace("http://127.0.0.1:PORT/v1", models.stdout.readline().strip())
            (folder / "nightschool.toml").write_text(config, "utf-8")
            for session in samples(page, "console"):
                if patch:
                    subprocess.run(traffic, cwd=ROOT, check=True)
                for line, _, sample in (step.partition("\n") for step in re.split(r"(?m)^\$ ", session)[1:]):
                    result = typed(folder, *shlex.split(line.replace("ID", "".join(patch)))[1:])
                    assert shows(sample, result.err + result.out), f"{line} printed:\n{result.err}{result.out}"
                    patch = patch or re.findall(r"nightschool approve (\w+)", result.out)
        finally:
            models.terminate()
