import pytest

from nightschool.components.memory import Memory
from nightschool.components.skills import Skill
from nightschool.errors import BadInput
from nightschool.review import decisions
from nightschool.review.status import read_state
from nightschool.store.active import active_version
from tests.support.quiz import audit, files_of, propose, stored
from tests.support.server import say
from tests.support.workspaces import make_workspace, night


def test_approval_is_idempotent_and_logged_once(quiz, rivals):
    workspace, patch = quiz(), rivals[0]

    changed = [decisions.approve(workspace, patch.id[:5], who, "Looks right")[1] for who in ("ada", "bo")]

    assert changed == [True, False]
    assert workspace.versions.active_id() == patch.version
    assert [(e.action, e.who, e.subject, e.why) for e in audit(workspace)[1:]] == [
        ("approve", "ada", patch.id, "Looks right")
    ]


def test_a_rejected_patch_leaves_the_memory_byte_identical_and_cannot_be_approved(quiz, rivals):
    workspace = quiz()
    before = files_of(workspace.versions.folder)

    changed = [decisions.reject(workspace.storage, rivals[0].id, "ada", "No")[1] for _ in range(2)]
    with pytest.raises(BadInput, match="it was rejected"):
        decisions.approve(workspace, rivals[0].id, "ada", "")

    assert changed == [True, False]
    assert files_of(workspace.versions.folder) == before
    assert [entry.action for entry in audit(workspace)] == ["init", "reject"]


def test_a_failed_gate_cannot_be_approved_or_asked_again(quiz, server):
    server.script = lambda _: say("wrong")
    workspace = quiz(approval={"auto": True})
    active = workspace.versions.folder / active_version(workspace.storage).id
    before = files_of(active)

    patch = propose(workspace, board="next")

    with pytest.raises(BadInput, match="did not pass the gate"):
        decisions.approve(workspace, patch.id, "ada", "")
    with pytest.raises(BadInput, match="has been tried"):
        propose(workspace, board="next")
    decisions.reject(workspace.storage, patch.id, "ada")
    with pytest.raises(BadInput, match="has been tried"):
        propose(workspace, board="next")
    assert (patch.status, patch.verdict.outcome, len(server.requests)) == ("not admitted", "reject", 2 + 40)
    assert (workspace.versions.active_id(), files_of(active)) == (active.name, before)


def test_a_person_may_propose_a_passed_patch_that_a_person_rejected(quiz, rivals):
    decisions.reject(quiz().storage, rivals[0].id, "bo")

    assert propose(quiz(), board="next").status == "pending"


def test_a_patch_whose_parent_was_replaced_cannot_be_approved(quiz, rivals):
    decisions.approve(quiz(), rivals[0].id, "ada", "")

    with pytest.raises(BadInput, match="stale, because its parent"):
        decisions.approve(quiz(), rivals[1].id, "ada", "")


@pytest.mark.parametrize(
    "change",
    [
        {"agent": {"model": "openai/other"}},
        {"agent": {"temperature": 0.5}},
        {"options": {"instructions": "Answer well."}},
        {"options": {"heldout": 21}},
        {"options": {"solution": "left"}},
        {"options": {"train": 9}},  # Any option may be the grader's.
        {"tools": {"terminal": ["leave"]}},
        {"memory": {"max_tokens": 50}},
    ],
    ids=str,
)
def test_a_patch_gated_in_another_setting_cannot_be_approved(quiz, rivals, change):
    with pytest.raises(BadInput, match="stale, because the model"):
        decisions.approve(quiz(**change), rivals[0].id, "ada", "")


def test_settings_that_no_verdict_depends_on_leave_a_patch_fresh(quiz, rivals):
    workspace = quiz(agent={"concurrency": 1, "timeout": 5}, gate={"probes": 4}, budget={"max_episodes": 5})

    assert decisions.approve(workspace, rivals[0].id, "ada", "")[1]


def test_a_pin_set_after_the_gate_still_protects_its_entry(quiz, rivals):
    with pytest.raises(BadInput, match="working_memory/board"):
        decisions.approve(quiz(memory={"pinned": ["working_memory"]}), rivals[0].id, "ada", "")


def test_a_version_edited_after_the_gate_cannot_be_approved(quiz, rivals):
    (quiz().versions.folder / rivals[0].version / "working_memory.yaml").write_text("board: all\n")

    with pytest.raises(BadInput, match="changed after it was saved"):
        decisions.approve(quiz(), rivals[0].id, "ada", "")
    assert stored(quiz(), rivals[0].id).status == "pending"


def test_rollback_goes_to_the_parent_or_to_any_version_that_was_active(quiz, rivals):
    workspace, (patch, other) = quiz(), rivals
    decisions.approve(workspace, patch.id, "ada", "")

    decisions.rollback(workspace.storage, None, "bo", "Too chatty")
    assert workspace.versions.active_id() == patch.parent
    with pytest.raises(BadInput, match="was rolled back"):
        decisions.approve(workspace, patch.id, "ada", "")
    assert workspace.versions.active_id() == patch.parent
    with pytest.raises(BadInput, match="nothing to roll back to"):
        decisions.rollback(workspace.storage, None, "bo")
    with pytest.raises(BadInput, match="once active"):
        decisions.rollback(workspace.storage, other.version, "bo")

    decisions.rollback(workspace.storage, patch.version[:6], "bo")
    assert workspace.versions.active_id() == patch.version
    assert [(e.action, e.why) for e in audit(workspace)[2:]] == [("rollback", "Too chatty"), ("rollback", "")]


def test_a_damaged_active_version_can_be_rolled_back_by_name(quiz, rivals):
    workspace, patch = quiz(), rivals[0]
    decisions.approve(workspace, patch.id, "ada", "")
    (workspace.versions.folder / patch.version).rename(workspace.root / "moved")

    assert (
        decisions.rollback(workspace.storage, patch.parent, "bo").id == workspace.versions.active_id() == patch.parent
    )


def test_an_applied_patch_cannot_be_rejected(quiz, rivals):
    decisions.approve(quiz(), rivals[0].id, "ada", "")

    with pytest.raises(BadInput, match="rollback"):
        decisions.reject(quiz().storage, rivals[0].id, "ada")


@pytest.mark.slow
def test_a_patch_that_was_rolled_back_is_not_proposed_again_in_another_setting(pending, server):
    (patch,) = read_state(pending).pending
    decisions.approve(pending, patch.id, "ada", "")
    decisions.rollback(pending.storage, None, "ada", "Harmful")

    later = night(make_workspace(pending.root, server.url, agent={"max_steps": 15}, budget={"max_episodes": 8}))

    assert [proposal.patch != patch.patch for proposal in later.proposals] == [True]
    with pytest.raises(BadInput, match="was rolled back"):
        decisions.approve(pending, patch.id, "ada", "")
    assert decisions.reject(pending.storage, patch.id, "ada")[1]


def test_an_empty_version_rolls_nothing_back(quiz, rivals):
    decisions.approve(quiz(), rivals[0].id, "ada", "")
    with pytest.raises(BadInput, match="empty"):
        decisions.rollback(quiz().storage, "", "ada")


def test_a_damaged_pointer_is_written_again_from_the_log(quiz, rivals):
    (quiz().versions.folder / "ACTIVE").write_text("")
    assert read_state(quiz()).version == quiz().versions.active_id() == rivals[0].parent


def test_an_edit_that_holds_a_key_is_refused_before_anything_is_stored(quiz, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "a-very-private-value")
    skill = Skill(name="auth", description="Signing in.", body="Send a-very-private-value.")
    with pytest.raises(BadInput, match=r"skills/auth/SKILL\.md holds"):
        propose(quiz(), Memory(skills=(skill,)))
    assert not any(b"a-very-private" in data for data in files_of(quiz().root).values())
