"""The `coding` environment: the real Claude Code or Codex does each task in a copy, through the hooks that serve it."""

import asyncio
import json
import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nightschool.components.memory import Memory
from nightschool.components.versions import Version
from nightschool.config import CONFIG_FILE
from nightschool.contract import Score, Task
from nightschool.envs.command import CommandFailed, Finished, TimedOut, run_program
from nightschool.envs.command_runner import PrivateProxy
from nightschool.envs.harbor import HarborCopy
from nightschool.envs.probes import posed
from nightschool.envs.task_file import read_tasks
from nightschool.errors import BadInput
from nightschool.llm.model import Model
from nightschool.serving.hooks import FOLDER, SOCKET
from nightschool.serving.hooks.events import Event
from nightschool.serving.hooks.hooked import Answer, Hooked
from nightschool.serving.hooks.service import answering
from nightschool.serving.hooks.settings import connect
from nightschool.store import repository
from nightschool.store.workspace import WorkspaceFolder
from nightschool.traces.records import BadRecord
from nightschool.traces.trace import Trace, parse_trace, serialised

FEEDBACK = 2000
"""The characters from the end of a failed test's output that the meta-agent may read."""

_PROGRAMS = {"claude-code": "claude", "codex": "codex"}
_INHERITED = ("PATH", "LANG", "PYTHONPATH")
"""The agent has a shell, so it gets no other variable of the user's, and no key."""
_QUIET = "DISABLE_AUTOUPDATER DISABLE_TELEMETRY DISABLE_ERROR_REPORTING CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"
_PLAINLY = ("--no-edit", "--allow-empty", "--no-verify", "--no-gpg-sign")


class CodingRunner(PrivateProxy):
    """The proxy only meters the client's calls. Memory acts through the hooks, which also write the trace."""

    def __init__(self, workspace: WorkspaceFolder) -> None:
        super().__init__(workspace)
        if (config := workspace.config.coding) is None:
            raise BadInput(f'{CONFIG_FILE}: add [coding] with client = "claude-code" and tasks = "FILE or FOLDER".')
        if not config.sandboxed:
            raise BadInput(
                f"{CONFIG_FILE}: in a night the agent runs commands with nobody to approve them. Run it on a machine "
                "or in a wrapper where they reach nothing real, then set sandboxed = true in [coding]."
            )
        self._config, self._source = config, workspace.root / config.tasks
        self._program = config.program or (_PROGRAMS[config.client],)
        if not shutil.which(first := (*config.wrapper, *self._program)[0]):
            raise BadInput(f"{CONFIG_FILE}: there is no executable {first!r}. Install it, or set coding.program.")
        self.tasks = read_tasks(self._source)
        self._commits: dict[str, str] = {}
        if not self._source.is_dir():
            if untested := [task.id for task in self.tasks if not self._test(task)]:
                raise BadInput(f"Task {untested[0]} has no test. Give it a `test`, or set coding.test.")
            self._top = Path(_git(workspace.root / config.repository, "rev-parse", "--show-toplevel"))
            for name in set(map(_revision, self.tasks)):
                self._commits[name] = _git(self._top, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")

    async def describe(self, tasks: Sequence[Task]) -> Any:
        """The repository's HEAD is left out, since merging a patch would then make its verdict stale."""
        return self._config.model_dump(include={"client", "program", "setup", "test"})

    async def run(self, task: Task, version: Version, header: Trace, model: Model) -> Trace:
        hooked = Hooked(version, header, self._workspace.config, model.ask_aside, self._config.client)
        turn = asyncio.Lock()

        async def answer(event: Event) -> Answer:
            arrived = time.monotonic()
            async with turn:
                return await hooked.answer(event, arrived)

        with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            root = Path(temporary).resolve()
            (root / FOLDER).mkdir(parents=True)
            listener = socket.create_server(str(root / FOLDER / SOCKET), family=socket.AF_UNIX)
            async with await answering(listener, answer):
                bare = Version.of(Memory())
                metered = await self.relayed(lambda url: self._attempt(posed(task), root, url), bare, header, model)
        trace = hooked.trace(metered.ending, metered.score, metered.error).but(feedback=metered.feedback)
        if not trace.steps:
            unhooked = f"{self._config.client} ran none of our hooks. They need Nightschool where the client runs"
            return metered if metered.missing else metered.but(ending="environment_error", error=unhooked, score=None)
        *earlier, last = trace.steps
        trace = trace.but(steps=(*earlier, last.but(usage=last.usage + metered.usage)))
        return parse_trace(serialised(trace).replace(f"{root}/", "/"))  # No lesson should name this episode's folder.

    async def _attempt(self, task: Task, root: Path, url: str) -> Score:
        config, home = self._config, root / ".home"
        variables = {name: os.environ[name] for name in _INHERITED if name in os.environ} | {"HOME": str(home)}

        async def run(line: Sequence[str], given: str = "", **more: str) -> Finished:
            wrapper = [word.replace("{folder}", str(root)) for word in config.wrapper]
            return await run_program([*wrapper, *line], folder, variables | more, given, config.timeout, "coding")

        try:
            harbor = HarborCopy(self._source / task.id, root) if self._source.is_dir() else None
            folder = harbor.folder if harbor else root / "repo"
            await asyncio.to_thread(harbor.prepare if harbor else lambda: self._check_out(task, folder))
            home.mkdir()
            connect(config.client, home, root)
            if config.setup:
                (await run(config.setup)).require("coding.setup", self._workspace.redactor)
            arguments, own = self._invocation(home, url)
            prompt = harbor.moved(task.prompt) if harbor else task.prompt
            (await run([*self._program, *arguments], prompt, **own)).require(config.client, self._workspace.redactor)
            try:
                tested = await run(harbor.test() if harbor else self._test(task))
            except TimedOut:  # Code that hangs is the agent's failure.
                return Score(0, f"The test took over {config.timeout:g} s.")
            value = harbor.score(tested.code) if harbor else float(tested.code == 0)
        except (BadInput, BadRecord, OSError, ValueError) as error:
            raise CommandFailed(str(error)) from None
        return Score(value, "" if value == 1 else f"{tested.out}\n{tested.err}".strip()[-FEEDBACK:])

    def _invocation(self, home: Path, url: str) -> tuple[list[str], dict[str, str]]:
        """The client's arguments and variables. It reads the prompt from standard input."""
        model = self._agent.model.rpartition("/")[2]
        if self._config.client == "claude-code":
            reach = {"ANTHROPIC_BASE_URL": url.removesuffix("/v1"), "ANTHROPIC_API_KEY": "none"}
            arguments = ["-p", "--model", model, "--allowedTools", "Agent,Bash,Edit,NotebookEdit,Read,Write"]
            return arguments, reach | dict.fromkeys(_QUIET.split(), "1")
        (home / ".codex" / "config.toml").write_text(
            f'model = {json.dumps(model)}\nmodel_provider = "night"\nweb_search = "disabled"\n'
            'approval_policy = "never"\nsandbox_mode = "workspace-write"\n'
            f'[model_providers.night]\nname = "night"\nbase_url = "{url}"\n'
        )
        return ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "-"], {}

    def _test(self, task: Task) -> Sequence[str]:
        own = task.data.get("test") or self._config.test
        return shlex.split(own) if isinstance(own, str) else list(map(str, own))

    def _check_out(self, task: Task, folder: Path) -> None:
        """One commit and no remote, so that the agent can neither read a later solution nor push."""
        folder.mkdir()
        _git(folder, "init", "--initial-branch", "main")
        _git(folder, "fetch", "--depth", "1", str(self._top), self._commits[_revision(task)])
        _git(folder, "reset", "--hard", "FETCH_HEAD")
        ours = (self._source.resolve(), self._workspace.root.resolve() / repository.FOLDER)
        for path in (own.relative_to(self._top) for own in ours if own.is_relative_to(self._top)):
            _git(folder, "rm", "-r", "--ignore-unmatch", "--", str(path))
        connect(self._config.client, folder, None)  # The project's own hooks would serve the active memory too.
        _git(folder, "-c", "user.name=night", "-c", "user.email=", "commit", "--all", "--amend", *_PLAINLY)


def _revision(task: Task) -> str:
    return str(task.data.get("commit") or "HEAD")


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise BadInput(f"`git {' '.join(arguments)}` failed in {folder}: {done.stderr.strip()} Check [coding].")
    return done.stdout.strip()
