"""Seeded simulations of the suite scope: `simulate_suite.py [STUDIES]` prints the tables behind docs/method.md.

Each study draws tasks of its own, and its truth is the difference on those very tasks. All the studies of a figure
go through evalkit's `SuiteDifference` at once.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from evalkit.analysis.stats.cells import Measure
from evalkit.analysis.stats.inference import ALPHA, SuiteDifference, look_penalty

STUDIES = 10_000
DESIGNS = [(10, 1), (10, 2), (10, 5), (30, 1), (30, 2), (30, 4), (100, 1), (100, 5)]  # tasks, repeats


@dataclass(frozen=True)
class World:
    """`means` gives the true mean of each variant, study and task."""

    means: Callable[[np.random.Generator, tuple[int, int]], list[np.ndarray]]
    sigma: float | None = None  # of an amount's logarithm between trials; None for a pass rate

    def draw(self, tasks: int, repeats: int, studies: int) -> tuple[np.ndarray, np.ndarray]:
        """Values by variant, study, task and repeat; and each study's true difference."""
        random = np.random.default_rng(0)
        means = np.array(self.means(random, (studies, tasks)))[..., None]
        shape = (*means.shape[:-1], repeats)
        if self.sigma is None:
            values = (random.random(shape) < means).astype(float)
        else:
            values = means * random.lognormal(-(self.sigma**2) / 2, self.sigma, shape)
        return values, (means[1] - means[0]).mean(axis=(1, 2))


def _lifted(random, shape, lift=0.0, variants=2):
    rates = random.beta(2, 2, shape)
    return [rates] + [rates + 2 * lift * (1 - rates)] * (variants - 1)


def _cancelling(random, shape):
    """The variant has the baseline's rates, on other tasks."""
    rates = random.beta(0.5, 0.5, shape)
    return [rates, np.roll(rates, 1, axis=1)]


def _constant(random, shape, rates):
    return [np.full(shape, rate) for rate in rates]


def _tokens(random, shape, factor=1.0):
    means = 5000 * random.lognormal(0, 1, shape)
    return [means, factor * means]


def _cancelling_tokens(random, shape):
    means = 5000 * random.lognormal(0, 1, shape)
    return [means, np.roll(means, 1, axis=1)]


LIFT = World(partial(_lifted, lift=0.2))
SLIPS = World(partial(_constant, rates=[1, 0.9]))
SAVING = World(partial(_tokens, factor=0.7), sigma=0.5)
WILD = World(partial(_tokens, factor=0.3), sigma=1.3)
NULLS = {
    "identical": World(_lifted),
    "coin flips": World(partial(_constant, rates=[0.5, 0.5])),
    "cancelling": World(_cancelling),
    "eight identical": World(partial(_lifted, variants=8)),
    "identical tokens": World(_tokens, sigma=1.0),
    "cancelling tokens": World(_cancelling_tokens, sigma=0.5),
}
TRUTHS = {
    "identical": NULLS["identical"],
    "20-point lift": LIFT,
    "slips": SLIPS,
    "tokens × 0.7": SAVING,
    "heavy tokens × 0.5": World(partial(_tokens, factor=0.5), sigma=1.0),
    "heavy tokens × 2": World(partial(_tokens, factor=2), sigma=1.0),
}


def difference(old: np.ndarray, new: np.ndarray, *, rate: bool) -> SuiteDifference:
    """Of values whose last two axes are tasks and repeats."""
    *_, tasks, repeats = old.shape
    sides = (Measure(np.full(side.shape[:-1], repeats), side.sum(-1), np.square(side).sum(-1)) for side in (old, new))
    return SuiteDifference.of(*sides, np.full(tasks, 1 / tasks), rate=rate)


def coverage(world: World, design: tuple[int, int], studies: int) -> float:
    values, truth = world.draw(*design, studies)
    low, high = difference(values[0], values[1], rate=world.sigma is None).interval(ALPHA)
    return float(np.mean((low <= truth) & (truth <= high)))


def called(world: World, design: tuple[int, int], studies: int) -> float:
    """How often any variant is called different, which is when the first of Holm's steps is passed."""
    (old, *others), _ = world.draw(*design, studies)
    p = np.min([difference(old, new, rate=world.sigma is None).p() for new in others], axis=0)
    return float(np.mean(p * len(others) <= ALPHA))


def wrongly_no_worse(design: tuple[int, int], studies: int) -> float:
    """The variant is worse by exactly the margin."""
    (old, new), truth = SLIPS.draw(*design, studies)
    return float(np.mean(difference(old, new, rate=True).interval(ALPHA)[0] > truth))


def called_at_any_look(world: World, tasks: int, studies: int, looks: int = 6) -> float:
    """The study gains a repeat at each look, and stops at the first verdict."""
    (old, new), _ = world.draw(tasks, looks, studies)
    adjusted = [
        difference(old[..., :look], new[..., :look], rate=world.sigma is None).p() * look_penalty(look)
        for look in range(1, looks + 1)
    ]
    return float(np.mean(np.min(adjusted, axis=0) <= ALPHA))


def table(title: str, columns: dict[str, Callable[[tuple[int, int]], float]], designs=DESIGNS) -> None:
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for design in designs:
        figures = " | ".join(f"{measure(design):.1%}" for measure in columns.values())
        print(f"| {design[0]} tasks × {design[1]} | {figures} |", flush=True)


def main(studies: int) -> None:
    print(f"{studies:,} simulated studies for each figure")
    for title, worlds, measure in [("Coverage", TRUTHS, coverage), ("Called different", NULLS, called)]:
        table(title, {name: partial(measure, world, studies=studies) for name, world in worlds.items()})
    columns = {
        "20-point lift found": partial(called, LIFT, studies=studies),
        "tokens × 0.7 found": partial(called, SAVING, studies=studies),
        "wrongly no worse": partial(wrongly_no_worse, studies=studies),
        "coverage, wild tokens": partial(coverage, WILD, studies=studies),
    }
    table("Power, and hard cases", columns)
    columns = {
        name: lambda design, name=name: called_at_any_look(NULLS[name], design[0], studies, design[1])
        for name in ("identical", "identical tokens")
    }
    table("Called different at any look, with one for each repeat", columns, [(10, 6), (30, 6), (100, 6)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else STUDIES)
