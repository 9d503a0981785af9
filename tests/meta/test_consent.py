"""The check that the rules write against an unconfirmed write."""

import pytest

from nightschool.components.checkers import Check
from nightschool.meta.operators.checkers import CONSENT
from tests.harness.driver import Driver, memory

ASK = Check(name="confirm-first", kind="pre_write", require=CONSENT, message="Ask first.")
AGREES = ["Yes.", "Yes, I confirm.", "Please proceed.", "OK, go ahead", "I confirm.", "Yes, refund order 12."]
DOES_NOT = ["No, do not proceed.", "I'm not sure.", "Is it ok?", "Okay, don\u2019t.", "Yes, but only if it is free."]
DOES_NOT += ["Okay, never mind.", "OK wait, stop.", "Ok, leave it as it is", "Sure?"]


@pytest.mark.parametrize("answer", [*AGREES, *DOES_NOT])
def test_a_refusal_or_a_doubt_is_no_consent(answer):
    driver = Driver("Refund order 12.", memory(checks=[ASK]), conversation=True)
    driver.say("Shall I refund it?", answer)
    assert driver.call("refund", order=12) == (answer in AGREES)
