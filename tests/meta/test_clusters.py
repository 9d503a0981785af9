import pytest

from nightschool import ToolResult
from nightschool.components.memory import Memory
from nightschool.components.retrieval import Retrieval, Rule
from nightschool.components.skills import Skill
from nightschool.envs.order_desk import Desk, OrderDesk
from nightschool.meta.clusters import find_clusters, pass_hat
from nightschool.meta.signs import Kind
from nightschool.traces.trace import Call, Observation, Step, Trace
from tests.meta.cases import WORKING, evidence, evidence_of
from tests.support.server import say


def imported(number, score, wrote):
    write = Call(name="book", writes=True)
    step = Step(user=("Hello",), calls=(write,), observations=(Observation(call=write, content="Booked."),))
    steps = (step if wrote else Step(user=("Hello",), text="No.", action="said"),)
    return Trace(id=str(number), task=str(number), conversation=True, steps=steps, score=score)


def kinds(traces):
    return [cluster.kind for cluster in find_clusters(evidence_of(traces, Memory()))]


def test_a_sign_that_is_commoner_in_passes_explains_no_failure():
    failing = [imported(n, 0, wrote=n > 2) for n in range(10)]
    assert Kind.NO_WRITE not in kinds([*failing, *(imported(n, 1, wrote=n > 16) for n in range(10, 20))])
    assert Kind.NO_WRITE in kinds([*failing, *(imported(n, 1, wrote=True) for n in range(10, 20))])


def test_when_too_few_pass_a_sign_counts_by_its_frequency():
    assert Kind.NO_WRITE in kinds([*(imported(n, 0, wrote=n > 2) for n in range(10)), imported(10, 1, wrote=False)])


def test_each_failure_comes_first_in_exactly_one_cluster_and_cites_real_steps():
    found = evidence(Memory())
    diagnoses = [cluster.diagnosis() for cluster in find_clusters(found)]
    assert sum(diagnosis.first_in for diagnosis in diagnoses) == len(found.failing)
    lengths = {trace.id: len(trace.steps) for trace in found.failing}
    assert all(c.step < lengths[c.trace] for diagnosis in diagnoses for c in diagnosis.citations)


@pytest.mark.parametrize(("own_condition", "is_missed"), [("!user.startsWith('North')", False), ("user == ''", True)])
def test_another_company_s_handbook_is_missed_only_where_none_was_chosen(own_condition, is_missed):
    conditions = {"north": "user.startsWith('North')", "south": own_condition}
    skills = tuple(Skill(name=name, description="A handbook.", body="Be brief.") for name in conditions)
    rules = tuple(Rule(name=name, event="turn", when=when, skills=(name,)) for name, when in conditions.items())
    memory = Memory(skills=skills, retrieval=Retrieval(rules=rules))

    clusters = find_clusters(evidence_of(evidence(memory).failing, memory))

    assert any((own.kind, own.subject) == (Kind.NOT_DELIVERED, "north") for own in clusters) == is_missed


def test_an_outage_of_a_tool_is_not_memory():
    class Down(Desk):
        def call(self, name, arguments):
            return (
                ToolResult("Error: 503 service unavailable", False) if name == "ship" else super().call(name, arguments)
            )

    class Environment(OrderDesk):
        def start(self, task, seed):
            return Down(task.data["orders"])

    top = find_clusters(evidence(WORKING, Environment(heldout=0, test=0)))[0].diagnosis()
    assert (top.component, top.cause) == ("not memory", "environment")


def test_a_model_that_ignores_its_board_is_not_memory():
    top = find_clusters(evidence(WORKING, agent=lambda body: say("Done.")))[0].diagnosis()
    assert (top.component, top.cause) == ("not memory", "model")


def test_an_episode_lost_to_infrastructure_is_no_failure():
    assert evidence_of([imported(1, 0, True).but(ending="infrastructure_error")], Memory()).failing == []


def test_pass_hat_is_the_chance_that_k_runs_all_pass():
    assert pass_hat([(4, 2), (4, 4)]) == pytest.approx({1: 3 / 4, 2: 7 / 12, 3: 1 / 2, 4: 1 / 2})
    assert pass_hat([]) == {}
