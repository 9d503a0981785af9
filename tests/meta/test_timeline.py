import random

from nightschool.components.words import mentions
from nightschool.harness.state.seen import Seen
from nightschool.meta.guesses import _unseen
from nightschool.meta.reading import given, moves, recovery, shared_arguments
from nightschool.traces.trace import Call, Observation, Step, Trace


def episode(length):
    draw = random.Random(length)

    def step():
        name = draw.choice(["get", "put", "fix"])
        call = Call(name=name, arguments={"id": f"A_{draw.randrange(length // 3)}"}, writes=name != "get")
        seen = Observation(call=call, content=f"See A-{draw.randrange(length)}.", ok=draw.random() < 0.7)
        return Step(user=(f"a_{draw.randrange(length)}",) * (draw.random() < 0.1), calls=(call,), observations=(seen,))

    return Trace(id="e", steps=tuple(step() for _ in range(length)))


def test_the_index_answers_as_a_reading_of_the_whole_episode_would():
    trace, seen, unseen = episode(400), Seen(), []
    everything = list(moves(trace))
    for move in everything:
        step = trace.steps[move.step]
        for text in step.user:
            seen.hear(text)
        unseen += [(move, key) for key in seen.unseen(move.call) if move.call.writes]
        seen.observe(move.call, move.seen.content, move.seen.ok)
        value = move.call.arguments["id"].replace("_", "-")
        assert given(value, trace, move.step) == any(mentions(m.seen.content, value) for m in everything[: move.step])
        later = [m for m in everything[move.step + 1 :] if m.seen.ok and shared_arguments(m.call, move.call)]
        end = next((place + 1 for place, m in enumerate(later) if m.call.name == move.call.name), 0)
        assert recovery(move, trace) == (later[:end] or None)
    assert list(_unseen(trace)) == unseen != []
