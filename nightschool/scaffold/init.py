"""The `init` command: a workspace with a config and a sample environment to edit."""

from pathlib import Path

from nightschool.components.entry import tokens
from nightschool.components.memory import Memory, read_skills
from nightschool.components.versions import Version
from nightschool.config import CONFIG_FILE
from nightschool.errors import BadInput
from nightschool.harness.loop import RESERVED_TOKENS
from nightschool.results.workspace import NewWorkspace
from nightschool.store.active import active_version
from nightschool.workspace import WorkspaceFolder

TEMPLATES = Path(__file__).parent / "templates"


def init(root: Path, skills: Path | None) -> NewWorkspace:
    if (root / CONFIG_FILE).exists() and (not skills or WorkspaceFolder.open(root).versions.active_id()):
        raise BadInput(f"{root} is already a workspace. Name another folder, or change this one with `propose`.")
    notes: list[str] = []
    memory = read_skills(skills, notes.append) if skills and skills.is_dir() else Memory()
    if skills and not memory.skills:
        raise BadInput("\n".join([f"{skills} holds no skill. Name a folder of NAME/SKILL.md files.", *notes]))
    root.mkdir(parents=True, exist_ok=True)
    for name in (CONFIG_FILE, "my_env.py"):
        if not (root / name).exists():
            (root / name).write_bytes((TEMPLATES / name).read_bytes())
    workspace = WorkspaceFolder.open(root)
    version, cap = active_version(workspace, Version.of(memory)), workspace.config.memory.max_tokens
    budget = min(memory.retrieval.max_tokens, cap - min(RESERVED_TOKENS, cap // 2))
    notes += [
        f"{skill.name} is never delivered: it has about {size} tokens, and a request has room for {budget}. Shorten it."
        for skill in memory.skills
        if (size := tokens(skill.body or skill.description) + 1) > budget
    ]
    count, idle = len(memory.skills), sum(not skill.tools and not skill.errors for skill in memory.skills)
    return NewWorkspace(workspace=root, version=version.id, skills=count, notes=notes, without_trigger=idle)
