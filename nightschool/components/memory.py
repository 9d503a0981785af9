"""A memory: the four components, and the folder of files that holds them."""

import difflib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from nightschool.components.checkers import Checkers
from nightschool.components.conditions import state_in
from nightschool.components.entry import tokens
from nightschool.components.library import Library
from nightschool.components.retrieval import Retrieval
from nightschool.components.skills import MAX_REFERENCE, Reference, Skill, is_reference
from nightschool.components.working_memory import WorkingMemory
from nightschool.components.yaml_text import from_yaml, to_yaml
from nightschool.errors import BadInput
from nightschool.files import read_text
from nightschool.frozen import Frozen, explain

Component = Literal["skills", "working_memory", "retrieval", "checkers"]

MAX_ATTACHMENT_BYTES = 20_000_000

T = TypeVar("T")
Part = TypeVar("Part", bound=Frozen)


@dataclass(frozen=True)
class Memory:
    """With no arguments, the bare agent: goals are tracked, and the model sees nothing of it."""

    skills: tuple[Skill, ...] = ()
    working_memory: WorkingMemory = field(default_factory=WorkingMemory)
    retrieval: Retrieval = field(default_factory=Retrieval)
    checkers: Checkers = field(default_factory=Checkers)
    attachments: dict[str, bytes] = field(default_factory=dict)
    """A person's files beside a skill that are not Markdown, by path. They are kept and exported, never run."""

    @cached_property
    def library(self) -> Library:
        return Library(self.skills, self.retrieval.links)

    def files(self) -> dict[str, bytes]:
        texts = {f"skills/{skill.name}/{path}": text for skill in self.skills for path, text in skill.files().items()}
        for name in ("working_memory", "retrieval", "checkers"):
            texts[f"{name}.yaml"] = to_yaml(getattr(self, name).model_dump(mode="json", exclude_none=True))
        kept = {path: data for path, data in self.attachments.items() if path.split("/")[1] in self.library}
        return {path: text.encode(errors="replace") for path, text in texts.items()} | kept

    def unknown_triggers(self) -> list[str]:
        """Those that a condition names and working memory lacks."""
        schema = self.working_memory
        conditions = [
            *(rule.when for rule in self.retrieval.rules),
            *(own.when for own in schema.fields),
            *(runbook.when for runbook in schema.runbooks),
            *(phase.until for runbook in schema.runbooks for phase in runbook.phases),
            *(check.require for check in self.checkers.checks),
        ]
        named = (own.partition(".") for condition in conditions for own in state_in(condition or ""))
        return sorted(
            {name for kind, _, name in named if kind == "triggers"} - {"", *(t.name for t in schema.triggers)}
        )

    def size(self) -> int:
        """Estimated tokens, without the reference files, which cost nothing until they are opened."""
        unopened = sum(tokens(own.text) for skill in self.skills for own in skill.references)
        return sum(tokens(text) for text in self._texts().values()) - unopened

    def diff(self, other: "Memory") -> str:
        """From this memory to the other, as a unified diff."""
        old, new = self._texts(), other._texts()
        return "".join(
            line
            for path in sorted(old | new)
            for line in difflib.unified_diff(
                [f"{own}\n" for own in old.get(path, "").splitlines()],
                [f"{own}\n" for own in new.get(path, "").splitlines()],
                f"a/{path}",
                f"b/{path}",
            )
        )

    def _texts(self) -> dict[str, str]:
        return {path: data.decode() for path, data in self.files().items() if path not in self.attachments}


def write_memory(memory: Memory, folder: Path) -> None:
    (folder / "skills").mkdir(parents=True, exist_ok=True)
    for name, data in memory.files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
        if name in memory.attachments and data.startswith(b"#!"):  # Other agents run a skill's scripts.
            (folder / name).chmod(0o755)


def read_memory(folder: Path, tell: Callable[[str], None] = lambda _: None) -> Memory:
    skills = read_skills(folder / "skills", tell) if (folder / "skills").is_dir() else Memory()
    return Memory(
        skills.skills,
        _part(folder / "working_memory.yaml", WorkingMemory),
        _part(folder / "retrieval.yaml", Retrieval),
        _part(folder / "checkers.yaml", Checkers),
        skills.attachments,
    )


def read_skills(folder: Path, tell: Callable[[str], None] = lambda _: None) -> Memory:
    """The starting memory plus the skills in a folder, at any depth. `tell` hears of whatever is left out."""
    skills, attachments, paths = [], dict[str, bytes](), dict[str, Path]()
    for path in sorted(_skill_files(folder, set(), tell), key=lambda path: path.parent.name):
        home = path.parent
        skill = _skill(path, tell)
        if paths.setdefault(skill.name, path) != path:
            raise BadInput(f"{paths[skill.name]} and {path} are both named {skill.name}. Rename or remove one.")
        files = dict(_attachments(home, path, tell))
        references = {name: text for name, data in files.items() if (text := _reference(name, data)) is not None}
        skills.append(
            skill.but(references=tuple(Reference(path=own, text=references[own]) for own in sorted(references)))
        )
        attachments |= {f"skills/{skill.name}/{name}": files[name] for name in files if name not in references}
    return Memory(tuple(sorted(skills, key=lambda skill: skill.name)), attachments=attachments)


def _skill(path: Path, tell: Callable[[str], None]) -> Skill:
    name = "-".join(re.findall("[a-z0-9]+", Path(os.path.normpath(path.parent.absolute())).name.lower()))
    return _parsed(path, lambda text: Skill.from_markdown(text, name, lambda change: tell(f"{path} {change}")))


def _reference(name: str, data: bytes) -> str | None:
    """The text of a reference file. It is written back byte for byte, so any other encoding stays an attachment."""
    try:
        text = data.decode() if is_reference(name) else None
    except UnicodeDecodeError:
        return None
    return text if text is not None and len(text) <= MAX_REFERENCE else None


def _skill_files(folder: Path, seen: set[Path], tell: Callable[[str], None]) -> Iterator[Path]:
    if folder.resolve() in seen:  # Links can lead in a circle.
        return
    seen.add(folder.resolve())
    paths = sorted(folder.iterdir())
    if own := [path for path in paths if path.name.lower() == "skill.md"]:
        yield own[0]
        return
    for path in paths:
        if path.is_dir() and not path.name.startswith("."):
            yield from _skill_files(path, seen, tell)
        elif path.is_dir():
            tell(f"{path} is left out, because it is hidden.")
        elif not path.exists():
            tell(f"{path} is left out, because it is a broken link.")
        elif path.suffix.lower() == ".md" and path.stem.lower() != "readme":
            tell(f"{path} is left out. To make it a skill, move it to {path.stem}/SKILL.md.")


def _attachments(home: Path, skill_file: Path, tell: Callable[[str], None]) -> Iterator[tuple[str, bytes]]:
    """A hidden file, or what a link points to, may be a secret that an export would spread."""
    for path in sorted(home.rglob("*")):
        name = path.relative_to(home)
        if path == skill_file or any(part.startswith(".") for part in name.parts[:-1]):
            continue
        if path.name.startswith(".") or path.is_symlink():
            tell(f"{path} is left out, because it is {'a link' if path.is_symlink() else 'hidden'}.")
            continue
        if not path.is_file():
            continue
        if path.name.lower() == "skill.md":
            tell(f"{path} is inside another skill, so it is kept as a file and never delivered.")
        if path.stat().st_size > MAX_ATTACHMENT_BYTES:
            raise BadInput(f"{path} is over the limit of {MAX_ATTACHMENT_BYTES:,} bytes. Move it out.")
        yield name.as_posix(), path.read_bytes()


def _part(path: Path, model: type[Part]) -> Part:
    def parse(text: str) -> Part:
        # Deleting a list's last entry leaves a key with no value.
        return model.model_validate({key: () if value is None else value for key, value in from_yaml(text).items()})

    return _parsed(path, parse)


def _parsed(path: Path, parse: Callable[[str], T]) -> T:
    try:
        return parse(read_text(path))
    except ValueError as error:
        reason = explain(error).replace("valid tuple", "list") if isinstance(error, ValidationError) else error
        raise BadInput(f"{path}: {reason}. Correct the file.") from None
