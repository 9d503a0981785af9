"""Commands that make a workspace."""

from __future__ import annotations

import json
from argparse import Namespace
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from nightschool.cli.command import Commands
from nightschool.errors import BadInput

if TYPE_CHECKING:
    from nightschool.cli.terminal import Terminal

_TEMPLATES = Path(__file__).parent / "templates"


def add(commands: Commands) -> None:
    command = commands.new("demo", demo)
    command.add_argument("folder", metavar="DIR", nargs="?", help="by default, nightschool-demo")
    command.add_argument("--seed", type=int, default=1, help="of the generated tasks")
    command.add_argument("--model", default="local/smollm2-360m", help="or any litellm name")
    command.add_argument("--api-base", metavar="URL")
    command = commands.new("init", init)
    command.add_argument("folder", metavar="DIR", nargs="?")
    command.add_argument("--skills", metavar="DIR", type=Path, help="start from this Agent Skills folder")


def init(arguments: Namespace, terminal: Terminal) -> None:
    """Make a workspace, with a config and a sample environment to edit."""
    from nightschool.components.entry import tokens
    from nightschool.components.memory import Memory, read_skills
    from nightschool.components.versions import Version
    from nightschool.config import CONFIG_FILE
    from nightschool.harness.loop import RESERVED_TOKENS
    from nightschool.store.active import active_version
    from nightschool.workspace import WorkspaceFolder

    root, skills = Path(arguments.folder or arguments.workspace or ".").absolute(), arguments.skills
    if (root / CONFIG_FILE).exists() and (not skills or WorkspaceFolder.open(root).versions.active_id()):
        raise BadInput(f"{root} is already a workspace. Name another folder, or change this one with `propose`.")
    notes: list[str] = []
    memory = read_skills(skills, notes.append) if skills and skills.is_dir() else Memory()
    if skills and not memory.skills:
        raise BadInput("\n".join([f"{skills} holds no skill. Name a folder of NAME/SKILL.md files.", *notes]))
    root.mkdir(parents=True, exist_ok=True)
    for name in (CONFIG_FILE, "my_env.py"):
        if not (root / name).exists():
            (root / name).write_bytes((_TEMPLATES / name).read_bytes())
    workspace = WorkspaceFolder.open(root)
    version, cap = active_version(workspace, Version.of(memory)), workspace.config.memory.max_tokens
    budget = min(memory.retrieval.max_tokens, cap - min(RESERVED_TOKENS, cap // 2))
    notes += [
        f"{skill.name} is never delivered: it has about {size} tokens, and a request has room for {budget}. Shorten it."
        for skill in memory.skills
        if (size := tokens(skill.body or skill.description) + 1) > budget
    ]
    lines = [f"Made a workspace in {root}, with {len(memory.skills)} skills.", *notes]
    if silent := sum(not skill.tools and not skill.errors for skill in memory.skills):
        lines.append(f"{silent} of them name no tools or errors, and wait for a retrieval rule that passes the gate.")
    lines.append(f"Set your model in {CONFIG_FILE}, put your tasks in my_env.py, and run `nightschool doctor`.")
    terminal.result({"workspace": root, "version": version.id, "skills": len(memory.skills), "notes": notes}, lines)


def demo(arguments: Namespace, terminal: Terminal) -> None:
    """Watch a real local model get better: one night, then the sealed test before and after."""
    root = Path(arguments.folder or arguments.workspace or "nightschool-demo").absolute()
    terminal.say(f"Demo: {arguments.model} on order-desk, in {root}")
    import asyncio

    from nightschool.cli.report import write_report
    from nightschool.cli.views import arms_lines, night_json, night_lines
    from nightschool.evaluation.sealed_test import evaluate
    from nightschool.flows.prefect import evolve as launch
    from nightschool.workspace import WorkspaceFolder

    _write_demo_config(root, arguments)
    workspace = WorkspaceFolder.open(root)
    night = launch.evolve(workspace, terminal)
    terminal.say("\n".join(["", *night_lines(workspace, night.run, night.proposals)]))
    if any(patch.status == "applied" for patch in night.proposals):
        terminal.say("The demo approved its own patch. Every other workspace waits for a person.\n")
    sealed = asyncio.run(evaluate(workspace, 1, terminal))
    means = {"baseline": sealed.arms["none"].mean, "evolved": sealed.arms["active"].mean}
    document = means | night_json(night.run, night.proposals)
    report = write_report(workspace)
    lines = [*arms_lines(sealed), f"The report is in {report}"]
    terminal.result(document | {"workspace": root, "report": report}, lines)


def _write_demo_config(root: Path, arguments: Namespace) -> None:
    from nightschool.config import CONFIG_FILE
    from nightschool.files import read_text, write_atomically

    path, template = root / CONFIG_FILE, read_text(_TEMPLATES / "demo.toml")
    if path.exists() and not read_text(path).startswith(template.splitlines()[0]):
        raise BadInput(f"{root} is a workspace of yours, and the demo approves its own patches. Name another folder.")
    settings = {"model": arguments.model, "api_base": arguments.api_base}
    model = "\n".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items() if value)
    write_atomically(path, Template(template).substitute(seed=arguments.seed, model=model))
