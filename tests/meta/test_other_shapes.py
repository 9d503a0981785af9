"""Evidence that looks nothing like the bundled environments."""

import asyncio
import json

import pytest

from nightschool import Score, Task, Tool, ToolResult
from nightschool.components.memory import Memory
from nightschool.components.patches import SkillsPatch
from nightschool.components.skills import Skill
from nightschool.meta.agent import MetaAgent
from nightschool.meta.clusters import find_clusters
from nightschool.meta.screen import Screen, Screened
from nightschool.meta.signs import Kind
from tests.meta.cases import BOARD, evidence_of, play
from tests.support.server import call, say

SHOP = {"type": "object", "properties": {"shop": {"type": "string"}}}
NAMES = ("alpha-shop", "beta-shop", "gamma-shop", "delta-shop", "omega-shop", "sigma-shop", "kappa-shop", "theta-shop")


class Shop:
    instructions = "Run the shops."
    tools = (Tool("close_shop", parameters=SHOP, writes=True), Tool("unlock_shop", parameters=SHOP, writes=True))

    def __init__(self, answer, grade):
        self.call, self.score = (lambda name, arguments: answer(arguments["shop"])), (lambda: grade)


def episodes(answer, grades=(0,) * 8, prompt="Close {}.", memory=None):
    def one(name, grade):
        def agent(body):
            return say("Done.") if any(m["role"] == "tool" for m in body["messages"]) else call("close_shop", shop=name)

        return play(memory or Memory(), Task(name, prompt.format(name)), Shop(answer, grade), agent)

    return [one(name, grade) for name, grade in zip(NAMES, grades, strict=True)]


def kinds(traces, memory=None):
    return [cluster.kind for cluster in find_clusters(evidence_of(traces, memory or Memory()))]


@pytest.mark.parametrize(
    "error",
    [
        lambda shop: json.dumps({"id": shop, "error": {"message": f"{shop} is locked. Unlock it first."}}, indent=2),
        lambda shop: f"Traceback (most recent call last):\n  File 'x'\nError: {shop} is locked. Unlock it first.",
        lambda shop: f"Closing is unavailable while {shop} is locked. Unlock it first.",
    ],
)
def test_one_error_in_any_wrapping_gives_one_skill_for_every_task(error):
    found = evidence_of(episodes(lambda shop: ToolResult(error(shop), ok=False)), Memory())
    agent = MetaAgent(Screen(found, (), ()))
    (draft,) = asyncio.run(agent.patch(asyncio.run(agent.diagnose()), 1))
    (skill,) = draft.patch.put
    assert (draft.diagnosis.episodes, skill.body) == (8, 'First call unlock_shop("{shop}").')
    assert skill.errors[0].endswith("# is locked. Unlock it first.")
    assert draft.memory.library.about_error("close_shop", error("unseen-shop")) == [skill]


def test_near_misses_are_the_passes_of_a_judge_that_gives_no_full_marks():
    traces = episodes(lambda shop: ToolResult("Closed. No fee was charged."), (0.97,) * 6 + (0.2,) * 2)
    assert len(evidence_of(traces, Memory()).failing) == 2
    assert Kind.HOLLOW_RECEIPT not in kinds(traces)


def test_an_imported_episode_is_not_blamed_for_ignoring_a_board_it_never_saw():
    traces = episodes(lambda shop: ToolResult("Closed."), prompt="Close {}. Close shop 7.")
    assert kinds([t.but(version=None, source="openai") for t in traces], BOARD)[0] is Kind.LOST_TRACK


def test_a_remark_beside_a_request_is_no_dropped_goal():
    traces = episodes(lambda shop: ToolResult("Closed."), prompt="Close {}. Customers say the roof leaks.")
    assert not {Kind.LOST_TRACK, Kind.STOPPED_EARLY} & set(kinds(traces))


def test_an_answer_from_one_tasks_result_is_a_leak_and_a_shared_limit_is_not():
    def answer(shop):
        return ToolResult(f"Error: at most 100 a day. Case {7000 + NAMES.index(shop)}.", ok=False)

    found = evidence_of(episodes(answer), Memory())

    def screened(body):
        skill = Skill(name="limit", description="A limit.", body=body, errors=("at most",))
        return Screen(found, (), ()).repair(SkillsPatch(put=(skill,)), found.failing)

    assert screened("Keep under 100.").skills
    with pytest.raises(Screened, match="7003"):
        screened("Quote 7003.")


def test_a_training_twin_of_a_sealed_prompt_is_left_out_unless_all_tasks_open_alike():
    varied, alike = (episodes(lambda shop: ToolResult("Closed."), prompt=text) for text in ("Close {}.", "Begin."))
    assert len(evidence_of(varied, Memory(), sealed_texts=["Close beta-shop."]).traces) == 7
    assert len(evidence_of(alike, Memory(), sealed_texts=["Begin."]).traces) == 8


def test_a_tool_that_the_grader_names_because_it_was_misused_is_no_missing_step():
    def agent(body):
        made = sum(message["role"] == "tool" for message in body["messages"])
        return call(("close_shop", "unlock_shop")[made], shop="alpha-shop") if made < 2 else say("Done.")

    world = Shop(lambda shop: ToolResult("Fine."), Score(0, "It was unlocked."))
    assert Kind.SKIPPED_STEP not in kinds([play(Memory(), Task("t", "Close alpha-shop."), world, agent)])


@pytest.mark.parametrize(
    ("result", "grades", "is_hollow"),
    [
        ("Deleted 3 files, no errors.", (0,) * 8, False),
        ("Closed. Nothing was left over.", (0, 1) * 4, False),
        ("No shop was closed.", (0,) * 8, True),
    ],
)
def test_a_result_that_reports_work_done_is_a_receipt(result, grades, is_hollow):
    assert (Kind.HOLLOW_RECEIPT in kinds(episodes(lambda shop: ToolResult(result), grades))) == is_hollow
