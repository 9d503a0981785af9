from dataclasses import replace

import pytest
from pydantic import TypeAdapter, ValidationError

from nightschool.components.memory import Memory
from nightschool.components.patches import (
    CheckersPatch,
    Patch,
    PatchMisfit,
    RetrievalPatch,
    SkillsPatch,
    WorkingMemoryPatch,
    patch_between,
    patch_key,
    touches_pinned,
)
from nightschool.components.retrieval import Rule
from nightschool.errors import BadInput
from tests.harness.driver import NEVER, memory, skill

PATCHES = [
    SkillsPatch(put=[skill("refund-rules")]),
    WorkingMemoryPatch(board="next"),
    RetrievalPatch(max_tokens=5, remove=["after-error"]),
    CheckersPatch(put=[NEVER]),
]
each_patch = pytest.mark.parametrize("patch", PATCHES, ids=lambda patch: patch.component)


@each_patch
def test_a_patch_changes_the_files_of_its_own_component_only(patch):
    before = Memory().files()
    changed = [path for path, data in patch.apply(Memory()).files().items() if before.get(path) != data]
    assert len(changed) == 1 and changed[0].startswith(patch.component)


@each_patch
def test_a_patch_that_touches_two_components_cannot_be_constructed(patch):
    for other in PATCHES:
        if other is not patch:
            both = patch.model_dump() | other.model_dump(exclude={"component"}, exclude_defaults=True)
            with pytest.raises(ValidationError):
                TypeAdapter(Patch).validate_python(both)


@each_patch
def test_a_persons_edit_is_read_back_as_the_patch(patch):
    assert patch_between(Memory(), patch.apply(Memory())) == patch


@pytest.mark.parametrize(
    ("edited", "reason"), [(memory([skill()], board="all"), "skills and working_memory"), (Memory(), "does not differ")]
)
def test_an_edit_must_change_exactly_one_component(edited, reason):
    with pytest.raises(BadInput, match=reason):
        patch_between(Memory(), edited)


def test_the_files_beside_a_skill_go_with_it_and_no_patch_changes_them():
    old = replace(memory([skill()]), attachments={"skills/advice/notes.txt": b"a"})
    for attachments in ({}, {"skills/advice/notes.txt": b"b"}):
        with pytest.raises(BadInput, match=r"beside SKILL\.md"):
            patch_between(old, replace(memory([skill(body="New.")]), attachments=attachments))
    assert patch_between(old, Memory()).apply(old) == Memory()


@pytest.mark.parametrize(
    ("pin", "touched"),
    [
        ("checkers", ["checkers/never"]),
        ("skills/refund-*", ["skills/refund-rules"]),
        ("working_memory/board", ["working_memory/board"]),
        ("retrieval/after-error", ["retrieval/after-error"]),
        ("skills/refund", []),
    ],
)
def test_a_pin_covers_entries_settings_and_removals(pin, touched):
    assert [entry for patch in PATCHES for entry in touches_pinned(patch, [pin])] == touched


@pytest.mark.parametrize(
    "patch", [SkillsPatch(remove=["ghost"]), RetrievalPatch(put=[Rule(name="r", event="turn", skills=["ghost"])])]
)
def test_a_patch_that_names_a_missing_entry_does_not_apply(patch):
    with pytest.raises(PatchMisfit, match="ghost"):
        patch.apply(Memory())


def test_the_same_lesson_from_other_traces_is_the_same_patch():
    keys = [patch_key(SkillsPatch(put=[s])) for s in (skill(sources=["a"]), skill(sources=["b"]), skill(body="Else."))]
    assert keys[0] == keys[1] != keys[2]
