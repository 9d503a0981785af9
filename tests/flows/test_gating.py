import asyncio
import random
from collections import Counter
from dataclasses import replace

import pytest

from nightschool.components.memory import Memory
from nightschool.components.patches import patch_between
from nightschool.components.retrieval import Retrieval, Rule
from nightschool.components.skills import Skill
from nightschool.errors import BadInput
from nightschool.flows.candidates import Candidates
from nightschool.flows.challenge import Challenger
from nightschool.flows.gating import Gate
from nightschool.flows.lifecycle import open_run
from nightschool.meta.agent import Draft
from nightschool.observer import Observer
from nightschool.review import decisions
from tests.support.quiz import propose, pupil, rows, sees_board, stored, with_settings
from tests.support.server import Raw, say
from tests.support.workspaces import night

UNUSED = Skill(name="unused", description="For a tool that is gone.", body="Mind the gap. " * 9, tools=("gone",))


def asked(server, split):
    return [body for body in server.requests if f"the {split} question" in body["messages"][1]["content"]]


def question(body):
    return int(body["messages"][1]["content"].split()[-1].rstrip("."))


def test_a_patch_stale_by_its_parent_is_gated_again_on_fresh_episodes(quiz, rivals, server):
    workspace, (applied, stale) = quiz(), rivals
    decisions.approve(workspace, applied.id, "ada", "")

    (again,) = night(workspace).proposals

    assert (again.patch, again.parent, again.status) == (stale.patch, applied.version, "not admitted")
    assert stored(workspace, stale.id).status == "superseded"
    assert [len(asked(server, split)) for split in ("train", "heldout")] == [2, 40 + 20]  # The last are for the worth.


def test_patches_stale_by_fingerprint_are_gated_again_and_only_the_best_goes_to_a_person(quiz, rivals, server):
    def script(body):
        whole_board = "[pending]" in body["messages"][-1]["content"]
        return say("wrong") if whole_board and question(body) < 4 else pupil(body)

    server.script = script
    workspace = quiz(agent={"model": "openai/newer"}, gate={"candidates": 2})

    winner, second = night(workspace).proposals

    assert [(p.status, p.verdict.gain) for p in (winner, second)] == [("pending", 1), ("runner-up", 0.8)]
    assert len(server.requests) == 2 + 3 * 20, "the candidates share the incumbent's episodes"
    with pytest.raises(BadInput, match="another patch of its night gained more"):
        decisions.approve(workspace, second.id, "ada", "")

    decisions.reject(workspace.storage, winner.id, "ada")
    (promoted,) = night(quiz(agent={"model": "openai/newer"})).proposals

    assert (promoted.id, promoted.status, promoted.verdict.gain) == (second.id, "pending", 0.8)
    assert len(server.requests) == 2 + 3 * 20
    assert decisions.approve(workspace, promoted.id, "ada", "")[1]


def test_sequential_takes_paired_rounds_of_a_noisy_agent_until_it_is_sure(quiz, server):
    def noisy(body):
        luck = random.Random(f"{body['seed']} {sees_board(body)}").random()
        return say("right" if luck < (0.75 if sees_board(body) else 0.4) else "wrong")

    server.script = noisy
    propose(quiz(gate={"plan": "sequential"}, budget={"max_episodes": 1}), board="next")

    (patch,) = night(quiz(gate={"plan": "sequential"})).proposals

    rounds = [look.round for look in patch.verdict.looks]
    assert (patch.status, patch.verdict.plan) == ("pending", "sequential")
    assert rounds[:2] == [1, 2]
    seeds = Counter(body["seed"] for body in asked(server, "heldout"))
    assert set(seeds.values()) == {2}
    assert len(seeds) >= 20 * rounds[-1]


def test_a_perfect_fix_of_five_tasks_pays_for_a_second_episode_only_on_those(quiz, server):
    def script(body):
        return say("right" if question(body) >= 5 or HINT.body in str(body) else "wrong")

    server.script = script
    (rule,) = HINTED.retrieval.rules
    narrow = replace(HINTED, retrieval=Retrieval(rules=(rule.but(when="user.matches('question [0-4][.]')"),)))

    patch = propose(quiz(options={"heldout": 23}, gate={"plan": "sequential"}), narrow)

    assert (patch.status, patch.verdict.acts_on, patch.effects.episodes + patch.effects.fired) == ("pending", 5, 56)
    assert sum("heldout" in str(body) for body in server.requests) == 56


def test_the_regression_guard_vetoes_a_task_that_stays_broken(quiz, server):
    server.script = lambda body: say("right" if sees_board(body) != (question(body) == 7) else "wrong")

    patch = propose(quiz(gate={"plan": "sequential"}), board="next")

    assert (patch.status, patch.verdict.broken) == ("not admitted", ("heldout-7",))
    assert "'heldout-7' broke again" in patch.verdict.reason


def test_a_patch_that_never_fired_is_an_exact_tie_and_earns_nothing(quiz, server):
    server.script = lambda _: say("wrong" if len(server.requests) % 2 else "right")

    patch = propose(quiz(agent={"concurrency": 1}), Memory(skills=(UNUSED,)))

    assert (patch.verdict.gain, patch.effects.fired, patch.status) == (0, 0, "not admitted")
    assert "never fired" in patch.verdict.reason
    assert len(server.requests) == 2 + 20


def test_an_edit_that_changes_no_episode_replaces_the_pending_patch_for_nothing(quiz, server):
    pending = propose(quiz(), board="next")
    server.requests.clear()

    edit = propose(quiz(), Memory(skills=(UNUSED,)), board="next")

    assert (edit.status, edit.edits, edit.verdict.gain, server.requests) == ("pending", pending.id, 1, [])
    assert (stored(quiz(), pending.id).status, edit.verdict.model) == ("superseded", quiz().config.agent.model)


def test_an_edit_that_fails_leaves_the_pending_patch(quiz, server):
    pending = propose(quiz(), board="next")
    server.script = lambda _: say("wrong")

    assert propose(quiz(), board="all").status == "not admitted"
    assert stored(quiz(), pending.id).status == "pending"


def gated(workspace, *edits, claim="gain"):
    """Gates these memories as the candidates of one run."""

    async def run():
        async with open_run(workspace, "propose", Observer()) as run:
            candidates = Candidates(run.parent, run.tasks, run.journal, run.replayer, workspace.versions, ())
            challenged = Challenger(workspace.config, workspace.storage, run).challenged
            drafts = [Draft(patch_between(run.parent.memory, edit), edit, None, claim=claim) for edit in edits]
            candidates.choose([candidates.proposal_for(draft) for draft in drafts])
            return await Gate(workspace.config.gate, candidates, run.rollouts, challenged).judge_candidates()

    return asyncio.run(run())


HINT = Skill(name="hint", description="For any question.", body="Think twice.")
HINTED = Memory(skills=(HINT,), retrieval=Retrieval(rules=(Rule(name="hint", event="task_start", skills=("hint",)),)))


@pytest.mark.parametrize(
    ("clash", "statuses"),
    [(False, ["runner-up", "runner-up", "pending"]), (True, ["pending", "runner-up", "not admitted"])],
)
def test_unrelated_series_go_to_a_person_together_unless_they_clash(quiz, server, clash, statuses):
    def script(body):
        hinted, board, number = HINT.body in str(body), sees_board(body), question(body)
        right = (board and number < 10 and not (clash and hinted)) or (hinted and number >= 12)
        return say("right" if right else "wrong")

    server.script = script

    *parts, joint = judged = gated(quiz(), with_settings(Memory(), board="next"), HINTED)

    assert [patch.status for patch in judged] == statuses
    assert (joint.joins, joint.verdict.gain) == (tuple(part.id for part in parts), 0.4 if clash else 0.9)


def test_small_losses_are_taken_off_the_tolerance_until_the_next_gain(quiz, server):
    def script(body):  # The board loses two tasks and wins one, all by luck.
        first, number = bodies.setdefault((question(body), sees_board(body)), body) is body, question(body)
        return say("wrong" if first and number in ((0, 1) if sees_board(body) else (2,)) else "right")

    server.script, bodies = script, {}
    workspace = quiz(gate={"tolerance": 25})
    (first,) = gated(workspace, with_settings(Memory(), board="next"), claim="no-loss")
    decisions.approve(workspace, first.id, "ada", "")

    (second,) = gated(workspace, with_settings(HINTED, board="next"), claim="no-loss")

    assert first.verdict.gain == -0.05
    assert "within 20 points" in second.verdict.reason


def test_reuse_of_the_held_out_tasks_is_counted_across_models(quiz, rivals):
    third = propose(quiz(agent={"model": "openai/newer"}, options={"heldout": 21}), board="next", attempts=2)

    assert [patch.effects.heldout_uses for patch in (*rivals, third)] == [1, 2, 3]


def test_a_test_that_an_outage_spoiled_is_no_pass_and_may_be_repeated(quiz, server):
    server.script = lambda body: Raw(400) if question(body) < 2 and sees_board(body) else pupil(body)
    spoiled = propose(quiz(), board="next")
    server.script = pupil

    assert (spoiled.verdict.outcome, spoiled.verdict.missing) == ("inconclusive", 2)
    assert rows(quiz(), "SELECT count(*) FROM traces WHERE missing") == [(2 * 3,)]
    assert propose(quiz(), board="next").status == "pending"


@pytest.mark.parametrize(
    ("edit", "tables", "message"),
    [
        (Memory(skills=(UNUSED,)), {"memory": {"pinned": ["skills/un*"]}}, "memory.pinned protects"),
        (Memory(), {}, "does not differ"),
    ],
)
def test_an_edit_that_cannot_be_a_patch_is_refused_before_any_call(quiz, server, edit, tables, message):
    with pytest.raises(BadInput, match=message):
        propose(quiz(**tables), edit)

    assert (server.requests, rows(quiz(), "FROM patches")) == ([], [])


@pytest.mark.slow
def test_rotating_tasks_change_places_once_nothing_is_pending(quiz):
    workspace = quiz(options={"train": 10, "heldout": 10}, gate={"rotate": True})

    def held_out():
        return {
            task.partition("-")[0] for (task,) in rows(workspace, "SELECT task FROM splits WHERE split = 'heldout'")
        }

    (patch,) = night(workspace).proposals
    night(workspace)
    assert (patch.status, held_out()) == ("pending", {"heldout"})

    decisions.approve(workspace, patch.id, "ada", "")
    night(workspace)
    assert held_out() == {"train"}
    ran = rows(workspace, "SELECT DISTINCT task[:5], split FROM traces WHERE run = 'night-3' ORDER BY ALL")
    assert ran == [("heldo", "train"), ("train", "heldout")]  # The held-out ones measure the memory's worth.
