"""Five companies are pooled, each with five tasks. Only the first company's tasks have anything to teach."""

import json

import pytest

from nightschool.components.memory import Memory
from nightschool.meta.leaks import leaked
from nightschool.meta.personal import personal_data
from nightschool.traces.trace import Call, Observation, Step, Trace
from tests.meta.cases import evidence_of

ANSWERS = [
    {"tier": "tier_2", "pay": "prepay_100", "ledger": "GL-4010", "total": 4312.55, "account": "CUST-1042"},
    {"company": "000", "terms": "NET30", "ledger": "GL-4010", "count": 42},
    "Orders over 2,500 need approval.",
]
RECORDS = "CUST-1042 CUST-1043, late after 45 days, rate 0.125, stage Closed Won"


def episode(number):
    call = Call(name="get", arguments={"path": f"/orders/{60 + number}"})
    seen = Observation(call=call, content=RECORDS if number < 5 else "Nothing.")
    step = Step(user=(f"Company: 00{number // 5}\nReview order {60 + number}.",), calls=(call,), observations=(seen,))
    feedback = json.dumps(ANSWERS[number]) if number < len(ANSWERS) else ""
    return Trace(id=f"t{number}", task=f"t{number}", steps=(step,), score=0.8, feedback=feedback)


POOLED = evidence_of(map(episode, range(25)), Memory())


@pytest.mark.parametrize("convention", ["tier_2", "prepay_100", "NET30", "GL-4010", "2,500", "45", "0.125", "000"])
def test_a_convention_of_one_company_passes(convention):
    assert leaked(f"Use {convention} here.", POOLED) == []


@pytest.mark.parametrize("own", ["4312.55", "cust-1042", "42", "61"])
def test_a_tasks_answer_or_subject_is_refused(own):
    assert leaked(f"Use {own} here.", POOLED) == [own]


def test_a_term_that_all_of_one_companys_tasks_have_is_nobodys_name():
    assert personal_data("Count only Closed Won.", list(POOLED.by_task.values())) == []
