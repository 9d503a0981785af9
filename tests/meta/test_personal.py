import json

import pytest

from nightschool.components.patches import SkillsPatch
from nightschool.meta.evidence import Evidence
from nightschool.meta.personal import personal_data
from nightschool.meta.reading import error_shape
from nightschool.meta.screen import Screen, Screened
from nightschool.traces.trace import Call, Observation, Step, Trace
from tests.meta.cases import BOARD, INSPECT, evidence


def failed(message):
    return Observation(call=Call(name="ship"), content=message, ok=False)


@pytest.mark.parametrize(
    ("message", "shape"),
    [
        ("Error: reserved for Odile McKay-Marsh at 4 Quay Road; release it", "reserved for # at # #; release it"),
        ("Олег Петров has a hold. Write to Zoë", "# has a hold. Write to #"),
        ("Card [REDACTED:abcdefabcd] expired, says Ines", "Card # expired, says #"),
        ("Error: Payment Declined", "Payment Declined"),
        ("Locked. Unlock it: KeyError", "Locked. Unlock it: KeyError"),
    ],
)
def test_the_shape_of_an_error_names_nobody(message, shape):
    assert error_shape(failed(message)) == shape


def task(*results):
    seen = tuple(map(failed, results))
    step = Step(user=("Ship the gift box.",), calls=tuple(own.call for own in seen), observations=seen, action="called")
    return [Trace(id="e", score=0, conversation=True, steps=(step,))]


OWN = ["Odile Marsh holds the Gift Box, odile@example.com", json.dumps({"name": "王小明"}, ensure_ascii=False)]
TASKS = [task("Ask for Gold Cover.", *OWN * (number < 2)) for number in range(8)]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("held-by-odile-marsh", "Odile Marsh"),
        ("Write to odile@example.com.", "odile@example.com"),
        ("王小明的订单", "王小明"),
        ("Pay with [REDACTED:0123456789].", "[REDACTED:0123456789]"),
        ("Offer Gold Cover with a Gift Box, or write to help@example.com.", None),
    ],
)
def test_what_only_a_few_customers_have_is_personal(text, found):
    assert personal_data(text, TASKS) == ([found] if found else [])


def test_a_model_s_skill_that_names_a_customer_is_screened_out():
    found = evidence(BOARD)
    found = Evidence(BOARD, [*found.traces, *task("held by Odile Marsh")], found.replayer)
    with pytest.raises(Screened, match="personal data"):
        Screen(found, (), ()).repair(SkillsPatch(put=(INSPECT.but(body="Ask Odile Marsh."),)), found.failing)


def test_an_author_can_vouch_for_a_name_but_not_for_an_address_or_a_masked_value():
    found = evidence(BOARD)
    found = Evidence(BOARD, [*found.traces, *task("held as Sky Blue, odile@example.com")], found.replayer)

    def screened(value, terms):
        patch = SkillsPatch(put=(INSPECT.but(body=f"Offer {value} first."),))
        return Screen(found, (), (), terms=terms).repair(patch, found.failing)

    for spelling in ("Sky Blue", "Sky-Blue"):
        assert screened(spelling, [spelling]).skills
    for value, terms in [("Sky Blue", []), *((own, [own]) for own in ("odile@example.com", "[REDACTED:0123456789]"))]:
        with pytest.raises(Screened):
            screened(value, terms)
