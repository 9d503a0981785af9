"""Fields that keep one value for each entity."""

import json

from nightschool.components.checkers import Check
from nightschool.components.working_memory import StateField
from tests.harness.driver import Driver, memory

STATUS = StateField(name="status", tool="*", path="status", per="order")
PENDING = Check(
    name="pending", kind="pre_write", require='fields.status[string(args.order)] == "pending"', message="No."
)


def test_a_check_reads_the_status_of_its_own_order_and_not_of_the_last_one_read():
    agent = Driver("Cancel what can be cancelled.", memory(checks=[PENDING], fields=[STATUS]))
    agent.call("get_order", '{"status": "pending"}', order=1)
    agent.call("get_user", json.dumps({"orders": [{"order": 2, "status": "shipped"}, {"order": 3, "status": "lost"}]}))
    assert not agent.call("cancel_order", order=2)
    assert agent.call("cancel_order", '{"status": "cancelled"}', order=1)
    assert agent.state().fields == {"status": {"1": "cancelled", "2": "shipped", "3": "lost"}}
