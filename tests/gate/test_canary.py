import random

from benchmarks.canary import Traffic, simulate
from nightschool.gate.canary import finding


def test_a_clear_difference_is_found_in_either_direction_and_a_small_sample_decides_nothing():
    good, bad = {1.0: 80, 0.0: 20}, {1.0: 40, 0.0: 60}
    assert (finding(bad, good, 0.5), finding(good, bad, 0.5), finding(good, good, 0.5)) == ("gain", "harm", "undecided")
    assert finding({0.0: 2}, {1.0: 2}, 0.5) == finding({}, {}, 0.1) == "undecided"


def test_failures_that_have_no_score_or_have_not_arrived_make_no_gain():
    control = {1.0: 500, 0.0: 500}
    assert finding(control, {1.0: 500, None: 500}, 0.5) == finding(control, {1.0: 500}, 0.5) == "undecided"


def test_looking_after_every_episode_seldom_finds_an_effect_that_is_not_there():
    draw = random.Random(0)
    ends = [simulate(Traffic("", 0, share=0.5), 300, draw)[0] for _ in range(40)]
    assert ends.count("gain") <= 2 and ends.count("harm") <= 2
