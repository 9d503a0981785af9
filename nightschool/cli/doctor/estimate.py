"""What a night will cost, from the gate's plan and a sample of episodes."""

import math
from collections.abc import Sequence

from nightschool.components.memory import Memory
from nightschool.config import Config
from nightschool.flows.challenge import KEPT_PROBES, most_probes
from nightschool.flows.upkeep import retiring, worth
from nightschool.flows.upkeep.entries import added
from nightschool.gate import guard, power
from nightschool.llm.model import LIKELY_OUTPUT_TOKENS
from nightschool.llm.provider import prices
from nightschool.meta.challenger import TRIES
from nightschool.meta.investigator.surveys import MAX_READERS
from nightschool.meta.rules.stacking import MAX_EPISODES
from nightschool.review.outputs.doctor import Cost, Estimate
from nightschool.traces.trace import Trace, Usage

TYPICAL_ROUNDS = 3
"""What the sequential plan spends on a useless patch in benchmarks/gate.py."""


def estimate(
    config: Config, memory: Memory, train: int, heldout: int, sample: Sequence[Trace], seconds: float
) -> Estimate:
    """`seconds` is the time between episodes at full concurrency."""
    used, candidates = sum((t.usage for t in sample), Usage()), config.gate.candidates
    meta_tokens, meta_usd = _meta_call(config)

    steps = [step.usage.tokens for trace in sample for step in trace.steps]
    longest = config.require_agent().max_steps * len(sample)

    def cost(episodes: int, meta_calls: int, dearer: float = 1, slower: float = 1) -> Cost:
        share = episodes / len(sample) * max(dearer, 1)
        return Cost(
            episodes=episodes,
            tokens=round(used.tokens * share) + meta_calls * meta_tokens,
            usd=None if used.usd is None or meta_usd is None else round(used.usd * share + meta_calls * meta_usd, 4),
            minutes=round(episodes * seconds * max(slower, 1) / 60, 1),
        )

    rounds = power.max_rounds(config.gate.plan)
    usual_upkeep, most_upkeep, retirements = _upkeep(config, memory, train, heldout)
    written, probes = candidates + retirements, most_probes(config, train)
    series = written + (written > 1)  # Those that pass are checked together, on all of their probes.
    challenging = 2 * (written * probes * (1 + (written > 1)) + series * KEPT_PROBES * bool(probes))
    guarding = series * 2 * guard.SUSPECTS * (1 if config.gate.plan == "single" else guard.PAIRS)
    trials, replies = (config.meta.max_episodes, config.meta.max_steps) if config.meta else (MAX_EPISODES, 0)
    # The candidates share the incumbent's episodes at the gate, and a typical one speaks on half of its probes.
    testing = candidates * probes + (candidates + 1) * heldout * min(rounds, TYPICAL_ROUNDS)
    return Estimate(
        typical=cost(train + trials // 2 + testing + usual_upkeep, replies // 2 + candidates),
        at_most=cost(
            train + trials + challenging + (series + 1) * heldout * rounds + guarding + most_upkeep,
            replies + MAX_READERS * bool(config.meta) + written * TRIES,
            dearer=longest * max(steps, default=0) / (used.tokens or 1),
            slower=longest / (len(steps) or 1),
        ),
    )


def _upkeep(config: Config, memory: Memory, train: int, heldout: int) -> tuple[int, int, int]:
    """Its episodes on a quiet night and after a change of the agent, and the most patches that it proposes."""
    if not (share := config.budget.upkeep_share):
        return 0, 0, 0
    entries, trying = sum(map(len, added(memory))), min(train, retiring.TRIED_TASKS)
    usual = min(trying + 2 * math.ceil(heldout / worth.NIGHTS), int(share * config.budget.max_episodes))
    # An entry is left out alone, and then with others. Even a bare agent may try keeping long results aside.
    most = min((2 * entries + 1) * trying, config.budget.max_episodes // 2)
    return (usual, most + 2 * heldout, retiring.MAX_PATCHES) if entries else (0, most, 1)


def _meta_call(config: Config) -> tuple[int, float | None]:
    """The tokens and dollars of a request that fills the meta model's context."""
    if not config.meta:
        return 0, 0.0
    tokens_in, tokens_out = config.meta.context_tokens, config.meta.max_tokens or LIKELY_OUTPUT_TOKENS
    price = prices(config.meta)
    return tokens_in + tokens_out, price and price[0] * tokens_in + price[1] * tokens_out
