import pytest

from nightschool import Tool
from nightschool.components.checkers import Check
from nightschool.components.entry import tokens
from nightschool.components.retrieval import Rule
from nightschool.components.working_memory import StateField
from nightschool.harness import holds, retrieve
from nightschool.harness.features.feature import STOP_CHECK
from nightschool.harness.replay import Replayer
from nightschool.harness.state.runbooks import CHECK_ERROR
from nightschool.traces.conventions import Conventions
from nightschool.traces.trace import OUT_OF_DRAFTS, Step
from tests.harness.driver import NEVER, Driver, batch, memory, skill
from tests.support.server import call

TWO = "Refund order 11. Ship order 22."
STRICT = memory(stop_with_open_goals=False)


def test_a_held_write_is_explained_in_the_next_request_only():
    agent = Driver(TWO, memory(checks=[NEVER]))
    assert not agent.call("refund", order=11)
    assert "not executed" in agent.shown().lower() and "Not order 11." in agent.shown()
    assert agent.call("ship", order=22)
    assert agent.shown() == ""


def test_one_held_call_holds_its_batch():
    agent = Driver(TWO, memory(checks=[NEVER]))
    assert not agent.draft(batch(call("ship", "a", order=22), call("refund", "b", order=11)))
    assert "not executed" in agent.shown().lower()
    assert agent.statuses() == ["pending", "pending"]


def test_a_read_is_never_held():
    agent = Driver(TWO, memory([skill(tools=["get_order"])], [NEVER.but(tools=())]))
    assert agent.call("get_order", order=11)


def test_a_write_that_keeps_failing_its_check_ends_the_turn_and_is_no_longer_ordered():
    agent = Driver(TWO, memory(checks=[NEVER], board="next", stop_with_open_goals=False))
    assert [agent.call("refund", order=11) for _ in range(4)] == [False] * 4
    assert agent.episode.withheld == "I did not run refund, because a check withheld it. Not order 11."
    assert "tell the user" in agent.shown() and "Refund order" not in agent.shown()
    assert agent.say("I could not refund it.")
    assert agent.rulings()[:3] == [["never"], ["never"], ["never", OUT_OF_DRAFTS]]


def test_holds_of_other_writes_buy_no_pass_for_the_next():
    agent = Driver(TWO, memory(checks=[NEVER, NEVER.but(name="keep", tools=("cancel_order",))]))
    agent.call("refund", order=1), agent.call("refund", order=2)
    assert not agent.call("cancel_order", order=11)
    assert agent.call("ship", order=22) and not agent.episode.withheld


def test_an_agent_that_reads_between_drafts_runs_out_of_them_too():
    agent, ended = Driver(TWO, memory(checks=[NEVER])), []
    for _ in range(7):
        assert not agent.call("refund", order=11)
        ended.append(bool(agent.episode.withheld))
        agent.call("get_order", order=11)
    assert ended == [False] * 6 + [True]


def test_advice_gives_way_to_an_agent_that_insists():
    skills = [skill(name, tools=[name]) for name in ("refund", "ship", "cancel")]
    agent = Driver(TWO, memory(skills))
    assert [agent.call(name, order=11) for name in ("refund", "ship", "cancel")] == [False, False, True]
    assert agent.rulings()[-1][-1] == holds.HOLD_LIMIT


def test_a_check_applies_to_the_tool_that_it_names_though_that_seems_to_read():
    agent = Driver(TWO, memory(checks=[NEVER.but(tools=("get_order",), first="get_user")]))
    both = batch(call("get_order", "a", order=11), call("get_user", "b"))
    assert not agent.draft(both)
    assert [own["id"] for own in agent.episode.reads_of(both)["tool_calls"]] == ["b"]


@pytest.mark.parametrize(
    ("amount", "runs"),
    [(50, True), ("50", True), ("5000", False), (" 5e3", False), ("$5,000", False), ([5000], False), (None, False)],
)
def test_no_spelling_of_an_argument_slips_past_a_check(amount, runs):
    agent = Driver(TWO, memory(checks=[NEVER.but(require="args.amount <= 100")]))
    assert agent.call("refund", amount=amount) == runs
    assert not agent.call("refund", order=11) and "could not be checked" in agent.shown()


def test_a_field_that_a_check_tests_for_is_no_excuse_for_an_argument():
    agent = Driver(TWO, memory(checks=[NEVER.but(require="args.amount <= 100 || has(fields.approval)")]))
    assert [agent.call("refund", amount=amount) for amount in ("$5,000", 50, None)] == [False, True, False]


@pytest.mark.parametrize(
    "require", ["args.order != 13", "13 != args.order", "args.order != '13'", "!(args.order in [13, 14])"]
)
def test_a_forbidden_value_is_held_as_a_number_and_as_text(require):
    agent = Driver(TWO, memory(checks=[NEVER.but(require=require)]))
    assert [agent.call("refund", order=order) for order in (13, 12, "13", "12")] == [False, True, False, True]


def test_a_check_holds_a_write_until_the_field_that_it_needs_is_known():
    fields = (StateField(name="balance", type="number", tool="get_user", pattern=r"(\d+)"),)
    agent = Driver(TWO, memory(checks=[NEVER.but(require="fields.balance >= args.amount")], fields=fields))
    assert not agent.call("refund", amount=50) and "not known yet: balance" in agent.shown()
    assert agent.call("ship", order=11)
    lenient = NEVER.but(require="!has(fields.balance) || fields.balance >= args.amount")
    assert Driver(TWO, memory(checks=[lenient], fields=fields)).call("refund", amount=50)


def test_refused_stops_are_bounded_and_traced():
    agent = Driver(TWO, STRICT)
    assert not agent.say("Done.")
    assert "order 11" in agent.shown()
    assert [agent.say("Done."), agent.say("Done.")] == [False, True]
    assert agent.rulings() == [[STOP_CHECK], [STOP_CHECK], [holds.STOP_LIMIT]]


def test_progress_earns_further_refusals():
    agent = Driver(TWO, STRICT)
    agent.say("Done."), agent.say("Done."), agent.call("refund", order=11)
    assert not agent.say("Done.")


def test_a_stop_in_a_batch_is_checked_against_the_goals_that_the_batch_leaves():
    agent = Driver(TWO, STRICT)
    refund, ship, done = call("refund", "a", order=11), call("ship", "b", order=22), call("done", "c")
    assert not agent.draft(batch(refund, done))
    assert "not executed" in agent.shown().lower()
    assert agent.draft(batch(refund, ship, done))


def test_a_terminal_tool_that_writes_is_reviewed():
    agent = Driver("Submit form 5.", memory(checks=[NEVER.but(tools=())]), tools=(Tool("submit", writes=True),))
    assert not agent.call("submit", form=5)


@pytest.mark.parametrize(
    "require", ["args.absent > 1", "fields.paid >= args.order", "calls.all(a, calls.all(b, calls.all(c, true)))"]
)
def test_a_check_on_every_tool_that_memory_cannot_evaluate_lets_the_write_run_and_says_so(require):
    agent = Driver(TWO, memory(checks=[NEVER.but(require=require, tools=())]))
    for order in range(30):
        agent.call("get_order", order=order)
    assert agent.call("refund", order=11)
    assert CHECK_ERROR in agent.trace().steps[-1].rulings[0].reason


def test_a_check_can_ask_for_a_read_first():
    require = 'calls.exists(c, c.tool == "get_order" && c.args.order == args.order)'
    agent = Driver(TWO, memory(checks=[Check(name="look", kind="pre_write", require=require, message="Look.")]))
    agent.call("get_order", order=22)
    assert [agent.call("refund", order=11), agent.call("ship", order=22)] == [False, True]


def test_a_skill_holds_the_first_write_to_its_tool_only():
    agent = Driver(TWO, memory([skill(body="Check {order}, not {order.__class__}.", tools=["refund"])]))
    assert not agent.call("refund", order=11)
    assert "Check 11, not {order.__class__}." in agent.shown()
    assert agent.call("refund", order=11)
    assert [d.reason for d in agent.trace().steps[-1].delivered] == ["before-write"]


def test_a_skill_follows_the_error_that_it_names():
    agent = Driver(TWO, memory([skill(errors=["order # is flagged"])]))
    agent.call("refund", "Error: no such order.", order=11)
    assert agent.shown() == ""
    agent.call("ship", "Error: Order 22 is flagged.", order=22)
    assert agent.shown() == "Mind the rules."


def test_a_rule_can_deliver_the_best_match_for_the_open_goal():
    skills = [skill("refunding", "On refunds."), skill("shipping", "On shipping.")]
    agent = Driver(TWO, memory(skills, rules=[Rule(name="r", event="turn", match="goal", limit=1)]))
    assert agent.shown() == "On refunds."
    agent.call("refund", order=11)
    assert agent.shown() == "On shipping."


def test_a_skill_for_the_stop_refuses_it_once():
    agent = Driver(TWO, memory([skill()], rules=[Rule(name="r", event="stop_attempt", skills=["advice"])]))
    assert [agent.say("Done."), agent.say("Done.")] == [False, True]


@pytest.mark.parametrize(
    ("body", "rules", "reason"),
    [
        ("Short.", [], retrieve.NO_RULE),
        ("Long. " * 1000, None, retrieve.OVER_BUDGET),
        ("Short.", [Rule(name="r", event="drafted_write", match="metadata", when="turns > 5")], "is false"),
    ],
    ids=["no rule", "budget", "condition"],
)
def test_a_skill_that_is_passed_over_holds_nothing_and_is_traced_with_the_reason(body, rules, reason):
    agent = Driver(TWO, memory([skill(body=body, tools=["refund"])], rules=rules))
    assert agent.call("refund", order=11)
    agent.say("Done.")
    assert reason in agent.trace().steps[1].passed_over[0].reason


@pytest.mark.parametrize("cap", [1, 10, 60, 200])
def test_memory_never_adds_more_than_the_cap(cap):
    skills = [skill(f"s{n}", "Größe 注意. " * n, tools=["refund"]) for n in (2, 9)]
    opening = " ".join(f"Refund order {n}." for n in range(100, 150))
    agent = Driver(opening, memory(skills, [NEVER.but(message="No! " * 100)], board="all"), max_tokens=cap)
    agent.call("refund", order=100), agent.say("Done.")
    assert all(0 < tokens(step.context) <= cap for step in agent.trace().steps[1:2])
    assert tokens(agent.trace().steps[0].context) <= cap


def test_the_agent_is_told_to_finish_once_every_goal_is_closed():
    agent = Driver("Refund order 11.", memory(tell_when_finished=True))
    assert agent.shown() == ""
    agent.call("refund", order=11)
    assert "done" in agent.shown()


def test_replay_tells_whether_a_patch_would_have_changed_an_episode():
    agent = Driver(TWO)
    agent.call("refund", order=11), agent.say("Done.")
    trace, replayer = agent.trace(), Replayer(Conventions(), 1000)
    assert replayer.fires(memory(), STRICT, trace)
    assert not replayer.fires(memory(), memory([skill(tools=["ship"])]), trace)
    # An imported trace can have a step with the user's words and no reply.
    split = trace.but(steps=(Step(user=(TWO,)), trace.steps[0].but(user=()), trace.steps[1]))
    assert replayer.fires(memory(), STRICT, split)
    assert replayer.holds_more(memory(), memory(checks=[NEVER]), split)
    assert not replayer.holds_more(memory(), STRICT, split)
