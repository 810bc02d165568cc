"""How often `explain` finds a planted cause, and how often it names one where the variants are equal.

    python -m benchmarks.simulate_causes [--worlds 500]

A world has 30 tasks × 3 repeats, one behaviour that lowers the chance to pass, and 50 idle ones.
"""

import argparse

import numpy as np

from evalkit.analysis.explain.association import Pair
from evalkit.analysis.explain.behaviours import Behaviour, Kind
from evalkit.analysis.explain.causes import LEVELS, rank

TASKS, REPEATS, IDLE = 30, 3, 50
# The planted behaviour's frequency under the baseline and the variant, and the share of passes that it spoils.
# At a pass rate of 85% without it, each loses 15 points.
PLANTED = {
    "new, and fatal": (0, 0.177, 1),
    "5% to 30%": (0.05, 0.3, 0.706),
    "10% to 40%": (0.1, 0.4, 0.588),
    "10% to 50%": (0.1, 0.5, 0.441),
    "20% to 70%": (0.2, 0.7, 0.353),
}


def world(seed, before, after, harm, *, shifted=0):
    """The causes that are named, for passes and for tokens. `shifted` idle behaviours differ between the variants."""
    random = np.random.default_rng(seed)
    task, side = np.repeat(np.arange(TASKS), 2 * REPEATS), np.tile(np.repeat([0, 1], REPEATS), TASKS)
    planted = random.random(len(task)) < np.where(side, after, before)
    passed = random.random(len(task)) < random.beta(5.1, 0.9, TASKS)[task] * (1 - harm * planted)
    rates = random.uniform(0.05, 0.6, (IDLE, 1)) + 0.35 * side * (np.arange(IDLE) < shifted)[:, None]
    shown = np.vstack([random.random((IDLE, len(task))) < rates, planted])
    behaviours = [
        Behaviour(Kind.CALLED, str(name), "", np.flatnonzero(own))
        for name, own in zip([*range(IDLE), "planted"], shown, strict=True)
    ]
    tokens = random.lognormal(8, 0.5, TASKS)[task] * (1 + random.lognormal(-2, 1, IDLE + 1) @ shown)

    def named(outcome, level):
        pair = Pair(task, side, outcome.astype(float))
        ranked = rank(pair, behaviours, level) if abs(pair.difference) > 1e-12 else []
        return [each.behaviour.tool for each in ranked if not each.is_lead]

    return named(passed, LEVELS["passed"]), named(tokens, LEVELS["cost"])


def found_first(worlds, planted, shifted=0):
    return np.mean([world(seed, *planted, shifted=shifted)[0][:1] == ["planted"] for seed in range(worlds)])


def false_causes(worlds, rate, harm):
    return np.mean([any(world(seed, rate, rate, harm)) for seed in range(worlds)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=500)
    worlds = parser.parse_args().worlds
    for name, planted in PLANTED.items():
        print(f"{name}: first in {found_first(worlds, planted):.1%}", end="; ")
        print(f"{found_first(worlds, planted, shifted=10):.1%} if ten idle behaviours shift too")
    for rate, harm in ((0.25, 0.7), (0.25, 0)):
        print(f"equal variants, {harm:.0%} spoilt: a cause in {false_causes(2 * worlds, rate, harm):.1%}")
