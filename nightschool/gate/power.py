"""What a held-out set can show, for the user to hear before anything is spent."""

import math

from nightschool.gate.plans import STOPS
from nightschool.records.verdict import Plan

MIN_TASKS = 20
FEW_TASKS = 50
MIN_NET_TASKS = 2
"""The floor: a pass gains this many whole tasks, however small its p."""
MIN_NON_INFERIORITY_TASKS = 60
"""With fewer, even a patch that ties on every task stays under the floor."""
MAX_HELDOUT_USES = 50
"""About one useless patch in 50 passes, so by now one may have been picked for its luck."""

# Gain times the root of the task count at about 80% power, on the noisy agent of benchmarks/gate.py.
_DETECTABLE: dict[Plan, float] = {"sequential": 0.70, "single": 1.50, "explore": 0.55}


def detectable_gain(tasks: int, plan: Plan) -> float:
    """The true gain, as a fraction, that passes about four times in five on a noisy agent."""
    return min(1.0, _DETECTABLE[plan] / math.sqrt(tasks)) if tasks > 0 else 1.0


def max_rounds(plan: Plan) -> int:
    """The most trials of every task in each arm, not counting the regression guard's."""
    return STOPS[plan][-1].round


def warnings(tasks: int, heldout_uses: int) -> list[str]:
    """`heldout_uses` counts the candidates that have been judged on these tasks."""
    found = []
    if tasks < MIN_TASKS:
        found.append(f"Nothing can pass on {tasks} held-out tasks: add tasks to reach at least {MIN_TASKS}.")
    elif tasks < FEW_TASKS:
        found.append(f"With {tasks} held-out tasks only large gains can pass: add tasks to reach {FEW_TASKS} or more.")
    if heldout_uses > MAX_HELDOUT_USES:
        found.append(
            f"The held-out set has judged {heldout_uses} candidates (over {MAX_HELDOUT_USES}), so the "
            "memory may be fitted to it: add new tasks, and check with `nightschool evaluate`."
        )
    return found
