"""Seeded simulations of the general scope, for the tables behind docs/method.md.

    python -m benchmarks.simulate [STUDIES]

Each simulated study goes through the same `decide` as a real one. Only DuckDB's summing is skipped, for speed.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.simulated import cells_with, summed
from evalkit.analysis.metrics import METRICS, PASSED, Metric
from evalkit.analysis.stats.comparison import Comparison, Contrast, Criteria
from evalkit.analysis.stats.verdicts import give_verdicts

STUDIES = 2000
COST = METRICS["cost_usd"]


@dataclass(frozen=True)
class Design:
    sizes: tuple[int, ...]  # of the clusters
    repeats: int

    @property
    def clusters(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def __str__(self) -> str:
        tasks, clusters = sum(self.sizes), len(self.sizes)
        grouping = f" in {clusters}{'' if len(set(self.sizes)) == 1 else ' unequal'} clusters"
        return f"{tasks} tasks{grouping if clusters < tasks else ''} × {self.repeats}"


def unclustered(tasks: int, repeats: int) -> Design:
    return Design((1,) * tasks, repeats)


SHAPES = [(1,) * 10, (1,) * 30, (1,) * 100, (10,) * 10, (40, 20, 10, 5, 5, 5, 5, 4, 3, 1, 1, 1)]
DESIGNS = [Design(sizes, repeats) for sizes in SHAPES for repeats in (1, 5)]


@dataclass(frozen=True)
class World:
    """`draw` gives values by variant, task and repeat. Tasks of one cluster share their luck."""

    metric: Metric
    truth: float
    draw: Callable[[np.random.Generator, Design], np.ndarray]


def _tries(random: np.random.Generator, rates: list[np.ndarray], design: Design) -> np.ndarray:
    by_task = np.array(rates)[:, design.clusters, None]
    return (random.random((*by_task.shape[:2], design.repeats)) < by_task).astype(float)


def _same(random: np.random.Generator, design: Design, variants: int = 2) -> np.ndarray:
    return _tries(random, [random.beta(2, 2, len(design.sizes))] * variants, design)


def _unrelated(random: np.random.Generator, design: Design) -> np.ndarray:
    return _tries(random, list(random.beta(2, 2, (2, len(design.sizes)))), design)


def _lifted(random: np.random.Generator, design: Design, lift: float) -> np.ndarray:
    rates = random.beta(2, 2, len(design.sizes))
    return _tries(random, [rates, rates + 2 * lift * (1 - rates)], design)


def _broken(random: np.random.Generator, design: Design) -> np.ndarray:
    return _tries(random, [np.ones(len(design.sizes)), random.random(len(design.sizes)) >= 0.1], design)


def _costs(random: np.random.Generator, design: Design, factors: list[float], spread: float) -> np.ndarray:
    by_task = random.lognormal(0, spread, len(design.sizes))[design.clusters, None]
    return (
        np.reshape(factors, (-1, 1, 1))
        * by_task
        * random.lognormal(0, 0.5, (len(factors), len(by_task), design.repeats))
    )


def lifted(lift: float) -> World:
    """Pass rates p follow Beta(2, 2); the variant's are p + 2 * lift * (1 - p)."""
    return World(PASSED, lift, partial(_lifted, lift=lift))


def costs(*factors: float, spread: float = 1.0) -> World:
    """Log-normal, with sigma `spread` between tasks and 0.5 between trials; each variant's are a multiple."""
    truth = (factors[0] - 1) * np.exp((spread**2 + 0.5**2) / 2)
    return World(COST, truth, partial(_costs, factors=[1, *factors], spread=spread))


BROKEN = World(PASSED, -0.1, _broken)
NULLS = {
    "identical": World(PASSED, 0, _same),
    "eight identical": World(PASSED, 0, partial(_same, variants=8)),
    "equal on average": World(PASSED, 0, _unrelated),
    "identical cost": costs(1),
    "eight identical costs": costs(*[1] * 7),
}
TRUTHS = {
    "identical": NULLS["identical"],
    "lift": lifted(0.1),
    "breaks a tenth": BROKEN,
    "identical cost": NULLS["identical cost"],
    "cost × 0.7": costs(0.7),
    "cost × 2": costs(2),
}


def compare_values(
    values: np.ndarray, clusters: np.ndarray, metric: Metric, looks: int = 1, margin: float | None = None
) -> list[Comparison]:
    added = dict.fromkeys(range(1, looks + 1), np.ones(values.shape[:2], bool))
    cells = cells_with({metric.name: summed(values)}, clusters=clusters, looks=added)
    contrasts = [Contrast(name, "baseline", [(0, row)]) for row, name in enumerate(cells.variants)]
    return give_verdicts(cells, Criteria(metric, margin), contrasts[1:], scopes=["general"])


def simulate(world: World, design: Design, studies: int, margin: float | None = None) -> list[list[Comparison]]:
    random = np.random.default_rng(0)
    draws = (world.draw(random, design) for _ in range(studies))
    return [compare_values(values, design.clusters, world.metric, margin=margin) for values in draws]


def coverage(world: World, design: Design, studies: int) -> float:
    estimates = [study[0].estimate for study in simulate(world, design, studies)]
    return float(np.mean([estimate.low <= world.truth <= estimate.high for estimate in estimates]))


def called(world: World, design: Design, studies: int, verdicts=("better", "worse"), margin=None) -> float:
    """How often any variant of a study gets one of these verdicts."""
    results = simulate(world, design, studies, margin)
    return float(np.mean([any(item.general.verdict in verdicts for item in study) for study in results]))


def called_at_any_look(world: World, looks: list[Design], studies: int, *, recorded: bool = True) -> float:
    """The study grows through `looks`, and stops at the first verdict of better or worse."""
    random, found = np.random.default_rng(0), 0
    for _ in range(studies):
        values = world.draw(random, looks[-1])
        for look, design in enumerate(looks, 1):
            so_far = values[:, : len(design.clusters), : design.repeats]
            if (
                compare_values(so_far, design.clusters, world.metric, look if recorded else 1)[0].general.verdict
                != "inconclusive"
            ):
                found += 1
                break
    return found / studies


GROWTHS = {
    "30 tasks, 1 to 6 repeats": [unclustered(30, repeats) for repeats in range(1, 7)],
    "100 tasks, 1 to 6 repeats": [unclustered(100, repeats) for repeats in range(1, 7)],
    "20 to 120 tasks, 1 repeat": [unclustered(tasks, 1) for tasks in range(20, 121, 20)],
    "100 to 600 tasks, 5 repeats": [unclustered(tasks, 5) for tasks in range(100, 601, 100)],
}


def power_at_claim(design: Design, studies: int) -> tuple[float, float]:
    """The lift that inconclusive studies say they could have seen, and how often such a lift is in fact found."""
    advice = [study[0].general.advice for study in simulate(NULLS["identical"], design, studies)]
    claim = float(np.median([each.detectable for each in advice if each]))
    return claim, called(lifted(claim), design, studies, ["better"])


def table(title: str, columns: list[str], rows: dict[object, list[float]]) -> None:
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.1%}' for value in values)} |", flush=True)


def main(studies: int) -> None:
    print(f"{studies:,} simulated studies for each figure")
    for title, worlds, measure in [("Coverage", TRUTHS, coverage), ("Called different", NULLS, called)]:
        rows = {design: [measure(world, design, studies) for world in worlds.values()] for design in DESIGNS}
        table(title, list(worlds), rows)

    rows = {
        design: [
            called(lifted(0.1), design, studies, ["better"]),
            called(costs(0.7), design, studies, ["better"]),
            called(BROKEN, design, studies, ["better", "no_worse"], margin=0.1),
            coverage(costs(2, spread=1.5), design, studies),
        ]
        for design in DESIGNS
    }
    table("Power, and hard cases", ["lift found", "cost × 0.7 found", "wrongly no worse", "coverage, wild cost"], rows)

    worlds = NULLS["identical"], NULLS["identical cost"]
    rows = {
        name: [called_at_any_look(world, looks, studies, recorded=kept) for world in worlds for kept in (False, True)]
        for name, looks in GROWTHS.items()
    }
    table("Called different within six looks", ["unadjusted", "adjusted", "cost, unadjusted", "cost, adjusted"], rows)
    rows = {design: list(power_at_claim(design, studies)) for design in DESIGNS[2:6]}
    table("What an inconclusive study could have seen", ["claimed", "found"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else STUDIES)
