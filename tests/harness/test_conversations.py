"""The phrasing is made up, in the manner of an airline's and a shop's support chats."""

import pytest

from tests.harness.driver import NEVER, Driver, memory

CLAIM = "Your request has been completed successfully."


def chat(opening, **schema):
    strict = {"board": "next", "stop_with_open_goals": False, "checks": [NEVER]}
    return Driver(opening, memory(**strict | schema), conversation=True)


@pytest.mark.parametrize("conversation", [True, False])
@pytest.mark.parametrize(
    "question",
    ["May I proceed?", "I have checked it. May I proceed? Reply yes or no.", "**Shall I go on?**", "可以吗？"],
)
def test_a_question_to_the_user_is_never_held(question, conversation):
    agent = Driver("Refund order 11.", memory(stop_with_open_goals=False, checks=[NEVER]), conversation)
    assert agent.say(question)
    assert agent.trace().steps[0].action == "said"


def test_only_a_claim_of_completion_or_a_terminal_tool_is_a_stop():
    agent = chat("Cancel order 11.")
    assert agent.say("Our policy allows that within a day.")
    assert not agent.say(CLAIM)
    assert not agent.call("done")


def test_a_goal_waits_on_the_user_and_comes_back_with_the_answer():
    agent = chat("Cancel order 11.")
    agent.say("To go on, I'll need your user ID.", "Sure, my user ID is ann_lee_42.")
    assert "order 11" in agent.shown()
    assert agent.trace().steps[0].after.goals[0].status == "waiting"
    assert agent.statuses() == ["pending"]


@pytest.mark.parametrize(
    "answer",
    [
        "No.",
        "No, thanks.",
        "Actually, never mind.",
        "I don’t want to cancel it anymore.",
        "In that case I'd rather not.",
        "That fee is too high. I'll keep the order as it is.",
        "Please don't proceed.",
        "Wait, do not cancel order 11.",
        "I've changed my mind, please don't cancel order 11.",
    ],
)
def test_memory_never_pushes_into_a_write_that_the_user_took_back(answer):
    agent = chat("Please cancel order 11.")
    agent.say("That costs $20. Shall I go ahead?", answer)
    assert agent.shown() == ""
    assert agent.call("done")
    assert agent.statuses() == ["withdrawn"]


@pytest.mark.parametrize(
    "answer",
    [
        "Yes, please proceed with the cancellation. Thank you!",
        "Yes, I confirm. Please go ahead with this.",
        "Please use my card ending in 7447.",
        "No, I do not want a voucher.",
        "Keep the same address.",
        "Don't ship order 11.",
        "I don't have the receipt for order 11.",
    ],
)
def test_a_go_ahead_or_a_detail_neither_adds_a_goal_nor_takes_one_back(answer):
    agent = chat("Please cancel order 11.")
    agent.say("Is there anything that I should know?", answer)
    agent.call("cancel_order", order=11)
    assert agent.say(CLAIM)
    assert agent.statuses() == ["done"]


@pytest.mark.parametrize(
    "refusal",
    [
        "I cannot cancel order 11, because it has left the depot.",
        "Unfortunately it is not eligible for cancellation. If you need anything else, let me know!",
        "I'm unable to do that. Would you like to talk to a person?",
    ],
)
def test_memory_never_pushes_into_a_write_that_the_agent_declined(refusal):
    agent = chat("Please cancel order 11.")
    agent.say(refusal, "I see.")
    assert agent.shown() == ""
    assert agent.call("done")
    (goal,) = agent.state().goals
    assert goal.status == "declined" and goal.evidence in refusal


def test_a_refusal_declines_one_goal_only():
    agent = chat("Ship order 22. Cancel order 11.")
    agent.say("I cannot cancel that one. It is not allowed after a day.")
    assert agent.statuses() == ["pending", "declined"]


def test_asking_for_what_is_missing_declines_nothing():
    agent = chat("Cancel my order.")
    agent.say("I cannot cancel it without its number. Could you send it?", "It's 11.")
    assert agent.statuses() == ["pending"]


@pytest.mark.parametrize(("later_turns", "statuses"), [(True, ["withdrawn", "pending"]), (False, ["pending"])])
def test_a_later_turn_can_replace_a_goal(later_turns, statuses):
    agent = chat("Cancel order 11.", later_turns=later_turns)
    agent.say("Are you sure?", "Forget order 11. Please ship order 22 instead.")
    assert agent.statuses() == statuses


def test_a_booking_told_over_many_turns_is_one_goal_that_one_write_closes():
    agent = chat("Hello! I'm hoping to book a flight for 2 adults on June 3rd. Could you help me with that?")
    agent.say("Could you give me your user ID?", "It's ann_lee_42.")
    agent.call("get_user", user="ann_lee_42")
    agent.say("Which cabin?", "Economy, please. Are there any flights after 4 PM?")
    agent.say("There is one at 18:00. Please confirm.", "Yes, please go ahead with that booking.")
    agent.call("book_reservation", user="ann_lee_42", date="2025-06-03")
    assert agent.say(CLAIM)
    assert [goal.status for goal in agent.state().goals if goal.kind == "action"] == ["done"]


def test_a_user_need_not_know_the_verb_of_the_tool():
    agent = chat("I need to change my flight.")
    agent.call("update_reservation_flights", reservation="AB12CD")
    assert agent.say(CLAIM)


def test_a_task_that_needs_no_write_may_end_without_one():
    agent = chat("Hi there. Could you tell me whether order 11 has shipped?")
    assert agent.call("done")
