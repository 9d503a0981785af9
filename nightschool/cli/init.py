"""The `init` command: a workspace with a config and a sample environment to edit."""

from pathlib import Path

from nightschool.components.entry import tokens
from nightschool.components.memory import Memory, read_memory, read_skills
from nightschool.components.versions import Version
from nightschool.config import CONFIG_FILE
from nightschool.errors import BadInput
from nightschool.harness.retrieve import budget_of
from nightschool.review.outputs.workspace import NewWorkspace
from nightschool.store.active import active_version
from nightschool.store.workspace import WorkspaceFolder

TEMPLATES = Path(__file__).parent / "templates"


def init(root: Path, skills: Path | None, exported: Path | None = None) -> NewWorkspace:
    if skills and exported:
        raise BadInput("Give --skills or --memory, but not both. A memory has its skills in its own skills folder.")
    if (root / CONFIG_FILE).exists() and (not (skills or exported) or WorkspaceFolder.open(root).versions.active_id()):
        raise BadInput(f"{root} is already a workspace. Name another folder, or change this one with `propose`.")
    notes: list[str] = []
    memory = read_skills(skills, notes.append) if skills and skills.is_dir() else Memory()
    if skills and not memory.skills:
        raise BadInput("\n".join([f"{skills} holds no skill. Name a folder of NAME/SKILL.md files.", *notes]))
    memory = read_memory(exported, notes.append) if exported else memory
    root.mkdir(parents=True, exist_ok=True)
    for name in (CONFIG_FILE, "my_env.py"):
        if not (root / name).exists():
            (root / name).write_bytes((TEMPLATES / name).read_bytes())
    workspace = WorkspaceFolder.open(root)
    workspace.keep_out_of_git()
    version, cap = active_version(workspace.storage, Version.of(memory)), workspace.config.memory.max_tokens
    budget = budget_of(memory, cap)
    notes += [
        f"{skill.name} has about {size} tokens, and a request has room for {budget}, so it is read with recall."
        for skill in memory.skills
        if (size := tokens(skill.body or skill.description) + 1) > budget
    ]
    named = {name for rule in memory.retrieval.rules for name in rule.skills}
    idle = sum(not (skill.tools or skill.errors or skill.name in named) for skill in memory.skills)
    return NewWorkspace(
        workspace=root, version=version.id, skills=len(memory.skills), notes=notes, without_trigger=idle
    )
