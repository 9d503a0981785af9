from nightschool.components.working_memory import Phase, Runbook
from tests.harness.driver import Driver, memory

LOOK = Phase(name="look", do="Look the order up.", until='tool == "get_order" && result.contains("paid")')
PAY = Phase(name="pay", do="Now refund it.", until='tool == "refund"', tools=("refund",))
REFUND = Runbook(name="refund", when='goal.contains("Refund")', phases=(LOOK, PAY))


def test_a_goal_leaves_a_phase_only_by_its_check():
    driver = Driver("Refund order 11.", memory(runbooks=(REFUND,)))
    assert driver.shown() == "Look the order up."
    assert not driver.call("refund", order=11)
    driver.call("get_order", "It is due.", order=11)
    assert driver.shown() == "Look the order up."
    driver.call("get_order", "It is paid.", order=11)
    assert driver.shown() == "Now refund it."
    assert driver.call("refund", order=11)

    goals = [step.after.goals[0] for step in driver.trace().steps]
    assert [goal.phase for goal in goals] == ["refund/look", "refund/look", "refund/pay", ""]
    assert [goal.status for goal in goals] == ["pending", "pending", "pending", "done"]


def test_one_goals_progress_is_no_proof_for_another():
    driver = Driver("Refund order 11. Refund order 22. Ship order 33.", memory(runbooks=(REFUND,)))
    driver.call("get_order", "It is paid.", order=11)
    assert not driver.call("refund", order=22)
    assert driver.call("ship", order=33)
    assert [goal.phase for goal in driver.state().goals] == ["refund/pay", "refund/look", ""]


def test_a_task_cannot_stop_before_its_last_phase_but_is_never_locked_in():
    wrap_up = Phase(name="check", do="Look the user up.", until='tool == "get_user"')
    driver = Driver("Ship order 33.", memory(runbooks=(Runbook(name="close", scope="task", phases=(wrap_up,)),)))
    driver.call("ship", order=33)
    assert [driver.say("Done.") for _ in range(3)] == [False, False, True]
    assert driver.state().phase == "close/check"


def test_a_withdrawn_goal_owes_no_phase():
    driver = Driver("Refund order 11.", memory(runbooks=(REFUND,)), conversation=True)
    driver.say("Are you sure?", "Actually, do not refund order 11.")
    assert driver.shown() == ""
    assert driver.say("Done.")


def test_the_users_word_can_end_the_last_phase_of_a_goal_that_has_its_write():
    thanked = Phase(name="close", do="Ask if that is all.", until='user.contains("Thanks")')
    driver = Driver("Refund order 11.", memory(runbooks=(REFUND.but(phases=(PAY, thanked)),)), conversation=True)
    driver.call("refund", order=11)
    driver.say("Is that all?", "Thanks.")
    assert driver.statuses() == ["done"]
