"""Seeded simulations of stop=decided: `python -m benchmarks.simulate_stopping` prints their table in the docs.

Each study has 30 tasks and at most 10 repeats, and follows evalkit's rule: the baseline runs while any variant is open.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.simulate_suite import SLIPS, STUDIES, World, difference
from evalkit.analysis.stats.inference import ALPHA, round_level

TASKS, ROUNDS = 30, 10
# Pass rates follow Beta(x, x). The first gives repeats the variance that they have in MCPMark's outcomes, 0.08.
REAL, NOISY = 0.24, 2


class Figures(NamedTuple):
    different: float  # the share of studies in which a variant ends as better or worse
    no_worse: float
    trials: float  # as a share of the full study's
    coverage: float  # of the first variant's interval, where it stopped
    full_study: float  # `different` when all repeats run, with one look


def simulate(world: World, margin: float | None = None, studies: int = STUDIES) -> Figures:
    """With several variants this takes Holm's first step only, which decides whether any is called different."""
    (old, *variants), truth = world.draw(TASKS, ROUNDS, studies)
    rounds = np.full((len(variants), studies), ROUNDS)
    different, no_worse, covered = (np.zeros(rounds.shape, dtype=bool) for _ in range(3))
    for done in range(1, ROUNDS + 1):
        level = round_level(ALPHA, done, ROUNDS)
        for index, new in enumerate(variants):
            is_open = ~different[index] & ~no_worse[index]
            seen = difference(old[..., :done], new[..., :done], rate=True)
            low, high = seen.interval(level)
            different[index] |= is_open & (seen.p() * len(variants) <= level)
            if margin:
                no_worse[index] |= is_open & (seen.interval(level / len(variants))[0] > -margin)
            covered[index, is_open] = ((low <= truth) & (truth <= high))[is_open]
            rounds[index, is_open] = done
    at_the_end = np.min([difference(old, new, rate=True).p() for new in variants], axis=0) * len(variants) <= ALPHA
    trials = (rounds.sum(axis=0) + rounds.max(axis=0)).mean() / (ROUNDS * (len(variants) + 1))
    return Figures(*map(np.mean, (different.any(axis=0), no_worse.any(axis=0), trials, covered[0], at_the_end)))


def _rates(random, shape, lift=0.0, variants=2, beta=REAL):
    rates = random.beta(beta, beta, shape)
    return [rates] + [rates + 2 * lift * (1 - rates)] * (variants - 1)


def _world(**options) -> World:
    return World(partial(_rates, **options))


CASES = {
    "identical": (_world(), None),
    "eight identical": (_world(variants=8), None),
    "20-point lift": (_world(lift=0.2), None),
    "10-point lift": (_world(lift=0.1), None),
    "identical, margin 0.1": (_world(), 0.1),
    "10 points worse, margin 0.1": (SLIPS, 0.1),
    "noisy, identical": (_world(beta=NOISY), None),
    "noisy, 20-point lift": (_world(lift=0.2, beta=NOISY), None),
    "noisy, 10-point lift": (_world(lift=0.1, beta=NOISY), None),
    "noisy, identical, margin 0.1": (_world(beta=NOISY), 0.1),
}

if __name__ == "__main__":
    print("| | called different | called no worse | trials used | coverage | different, in the full study |")
    print(f"|---|{'--:|' * 5}")
    for name, case in CASES.items():
        print(f"| {name} | {' | '.join(f'{figure:.1%}' for figure in simulate(*case))} |", flush=True)
