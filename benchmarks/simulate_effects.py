"""Seeded simulations of interactions and of changes over time: `simulate_effects.py [STUDIES]` prints the figures."""

import sys
from itertools import product

import numpy as np

from benchmarks.simulated import cells_with
from evalkit.analysis.metrics import PASSED
from evalkit.analysis.stats import effects
from evalkit.analysis.stats.cells import Measure
from evalkit.analysis.stats.comparison import Criteria
from evalkit.analysis.stats.verdicts import give_verdicts
from evalkit.analysis.trend import find_shifts

STUDIES = 500
TASKS, REPEATS = 18, 3
AXES = [dict(zip("abc", levels, strict=True)) for levels in product("01", repeat=3)]
TAGS = {f"tag{number}": np.arange(TASKS) % 3 == number for number in range(3)}
A, B, C = (np.array([[levels[axis] == "1"] for levels in AXES]) for axis in "abc")


def draw(random: np.random.Generator, added: np.ndarray) -> Measure:
    """Trials of tasks whose pass rates lie between 25% and 75%, before anything is added."""
    passes = random.binomial(REPEATS, random.uniform(0.25, 0.75, TASKS) + added).astype(float)
    return Measure(np.full(passes.shape, REPEATS), passes, passes)


def interactions_found(random: np.random.Generator, added: np.ndarray) -> set[str]:
    cells = cells_with({"passed": draw(random, added)})
    main = give_verdicts(cells, Criteria(PASSED), effects.axis_contrasts(AXES), scopes=[])
    family, untested = effects.interactions(cells, main, AXES, TAGS)
    effects.adjust(family, untested)
    return {f"{each.effect.contrast.variant} by {each.parts[0].name}" for each in family if each.is_found}


def changes_found(random: np.random.Generator, added: np.ndarray) -> set[int]:
    return set(find_shifts(draw(random, added), rate=True, exact=False))


# For each world: what is looked for, what is added to the pass rates, and what should be found, if anything.
WORLDS = {
    "no effect": (interactions_found, 0.0 * A, set()),
    "effects that add up": (interactions_found, 0.25 * A - 0.25 * B, set()),
    "+25 with another setting, −25 without": (interactions_found, 0.25 * B * np.where(A, 1, -1), {"b=1 by a=1"}),
    "+40 on one tag of three": (interactions_found, 0.4 * C * TAGS["tag0"] - 0.2, {"c=1 by tag=tag0"}),
    "ten equal studies": (changes_found, np.zeros((10, 1)), set()),
    "−20 from the sixth study on": (changes_found, -0.2 * (np.arange(10)[:, None] >= 5), {4, 5, 6}),
}


def found(world: str, studies: int = STUDIES) -> float:
    """How often what was planted is found; where nothing was, how often anything is."""
    (find, added, planted), random = WORLDS[world], np.random.default_rng(0)
    findings = [find(random, added) for _ in range(studies)]
    return float(np.mean([bool(each & planted if planted else each) for each in findings]))


if __name__ == "__main__":
    for name in WORLDS:
        print(f"| {name} | {found(name, *map(int, sys.argv[1:])):.1%} |", flush=True)
