"""How often the decision is right, in seeded studies. docs/method.md states the results.

    python -m benchmarks.simulate_decisions [STUDIES]

wordings.csv is model-generated: SmolLM3-3B's chance of the right first call on each `helpdesk` task under ten
wordings, read from its logits, for greedy decoding and at temperatures 0.6 and 1.
"""

import csv
import sys
from collections.abc import Callable
from itertools import cycle, islice, permutations
from pathlib import Path

import numpy as np

from benchmarks.simulated import cells_of, choice_of, fails_on_regression
from evalkit.analysis.decision import Choice
from evalkit.analysis.stats.cells import Cells
from evalkit.analysis.stats.comparison import Comparison
from evalkit.study.reuse import agree, check_rounds

STUDIES = 400
Random = np.random.Generator


def ships(choice: Choice) -> bool:
    return choice.action == "ship"


def compared(choice: Choice) -> Comparison:
    return choice.cases[0].item


def wordings(column: str, repeats: int, *, over_vague: bool) -> Callable[[Random], bool]:
    rates: dict[str, list[float]] = {}
    same = {}
    with Path(__file__).with_name("wordings.csv").open() as file:
        for row in csv.DictReader(file):
            rates.setdefault(row["variant"], []).append(float(row[column]))
            same |= {row["variant"]: None} if row["kind"] == "same meaning" else {}
    pairs = cycle([("vague", name) for name in same] if over_vague else permutations(same, 2))
    return lambda random: ships(
        choice_of(cells_of(repeats, random.binomial(repeats, [rates[name] for name in next(pairs)])))
    )


def guarded(
    random: Random, *, poll: tuple[float, float] | None = None, forbidden: tuple[float, float] = (0.02, 0.02)
) -> Choice:
    """24 tasks × 4 with eight tags, three kinds of check and a forbidden call. Six tasks may have their own rates."""
    rates = np.tile(random.beta(4, 0.6, (3, 1, 24)), (1, 2, 1))
    if poll:
        rates[:, :, :6] = 1
        rates[0, :, :6] = np.array(poll)[:, None]
    failed = random.random((3, 2, 24, 4)) > rates[..., None]
    made = random.random((2, 24, 4)) < np.array(forbidden)[:, None, None]
    failures = {f"check {n}": each.sum(axis=2) for n, each in enumerate(failed)} | {"not_called": made.sum(axis=2)}
    tags = {"poll": np.arange(24) < 6} | {f"tag {n}": random.permutation(24) < 6 for n in range(7)}
    return choice_of(cells_of(4, (~failed.any(axis=0) & ~made).sum(axis=2)), failed_checks=failures, tags=tags)


def cached(random: Random) -> bool:
    passes = random.binomial(1, np.tile(random.beta(2, 2, 30), (2, 1)))
    return ships(choice_of(cells_of(1, passes, cached=np.full(passes.shape, 3))))


def redrawn(random: Random, gap: float, hidden: tuple[float, float], outages: float = 0) -> Cells:
    """30 tasks × 4. A failure is drawn again with the chance `hidden`, until it passes or shows."""
    rates = np.clip(random.uniform(0.45, 0.95, 30) + np.array([[0], [gap]]), 0, 1)[..., None]
    hides = np.array(hidden)[:, None, None]
    again = random.random((2, 30, 4)) < (1 - rates) * hides
    passed = random.random(again.shape) < rates / (1 - (1 - rates) * hides)
    again |= random.random(again.shape) < outages
    return cells_of(4, passed.sum(axis=2), redrawn=(again.sum(axis=2), (again & passed).sum(axis=2)))


def is_fooled(cells: Cells) -> bool:
    return ships(choice_of(cells)) or compared(choice_of(cells, 0.05)).suite.verdict in ("better", "no_worse")


def is_withheld(random: Random) -> bool:
    """Of the verdicts on a true gain of 20 points."""
    while (item := compared(choice_of(redrawn(random, 0.2, (0, 0), outages=0.1)))).suite.shown != "better":
        pass
    return item.if_not_redrawn is not None


def until_decided(
    random: Random, *, reuse: bool, margin: float | None, gap: float = 0, drift: float = 0, won: bool = False
) -> tuple[Choice, int]:
    """30 tasks × at most 10 repeats, and the trials paid for. A `drift` lifts both sides since the stored trials ran.

    A baseline that once `won` was the best of five equal wordings. Those trials are not stored as a baseline's.
    """
    then = random.beta(0.24, 0.24, 30)
    now = then + (1 - then) * min(drift / (1 - then).mean(), 1)
    rates = np.array(
        [now, np.clip(now + (1 - now if gap > 0 else now) * gap / (1 - now if gap > 0 else now).mean(), 0, 1)]
    )
    drawn = np.cumsum(random.random((2, 30, 10)) < rates[..., None], axis=2)
    fresh, kept = 0, None
    if reuse and not won:
        stored = np.cumsum(random.random((30, 10)) < then[:, None], axis=1)
        fresh = check_rounds(np.full(30, 10), stored[:, -1])
        if agree((np.full(30, 10), stored[:, -1]), (np.full(30, fresh), drawn[0, :, fresh - 1])):
            kept = drawn[0, :, fresh - 1] + stored[:, 9 - fresh]
    for done in range(1, 11):
        own = max(done, fresh) if kept is None else 10
        passes = np.array([drawn[0, :, own - 1] if kept is None else kept, drawn[1, :, done - 1]])
        choice = choice_of(cells_of(np.array([[own], [done]]), passes, max_repeats=np.full((2, 30), 10)), margin)
        if compared(choice).suite.verdict != "inconclusive" or not compared(choice).gains_from_repeats:
            break
    return choice, 30 * (done + (own if kept is None else fresh))


def verdict_with_reuse(random: Random, **world: object) -> str:
    return compared(until_decided(random, reuse=True, **world)[0]).suite.verdict


def worlds() -> dict[str, tuple[Callable[[Random], float], float, float]]:
    """Each with the least and the most that is promised of its share."""
    found = {}
    for name, column, most in (("greedy", "p_greedy", 0.05), ("temperature 0.6", "p_06", 0.1)):
        for repeats in (4, 10):
            found[f"Ship, same meaning, {name}, {repeats} repeats"] = (
                wordings(column, repeats, over_vague=False),
                0,
                most,
            )
            found[f"Ship, over vague, {name}, {repeats} repeats"] = wordings(column, repeats, over_vague=True), 0.95, 1
    return found | {
        "Gate fails, equal variants": (lambda random: fails_on_regression(guarded(random)), 0, 0.05),
        "Ship, equal variants, cached repeats": (cached, 0, 0.05),
        "Caught, a tag falls from 95% to 35%": (
            lambda random: guarded(random, poll=(0.95, 0.35)).cases[0].has("failing_tag", "failing_check"),
            0.9,
            1,
        ),
        "Caught, a forbidden call in 15%": (
            lambda random: guarded(random, forbidden=(0, 0.15)).cases[0].has("forbidden_calls"),
            0.9,
            1,
        ),
        **{
            f"Fooled, 10 points worse, {name} drawn again": (
                lambda random, hidden=hidden: is_fooled(redrawn(random, -0.1, hidden)),
                0,
                0.05,
            )
            for name, hidden in {
                "all its failures": (0, 1),
                "a quarter of its failures": (0, 0.25),
                "half of both sides' failures": (0.5, 0.5),
                "all failures": (1, 1),
            }.items()
        },
        "Withheld, a true gain, 10% outages": (is_withheld, 0, 0.05),
        "Reuse: false verdict, equal variants": (
            lambda random: verdict_with_reuse(random, margin=None) != "inconclusive",
            0,
            0.05,
        ),
        "Reuse: the same, baseline once a winner": (
            lambda random: verdict_with_reuse(random, margin=None, won=True) != "inconclusive",
            0,
            0.05,
        ),
        "Reuse: no worse, at the margin": (
            lambda random: verdict_with_reuse(random, margin=0.1, gap=-0.1) in ("no_worse", "better"),
            0,
            0.05,
        ),
        "Reuse: Ship after a drift of 20 points": (
            lambda random: ships(until_decided(random, reuse=True, margin=None, drift=0.2)[0]),
            0,
            0.1,
        ),
    }


def share(world: str, studies: int = STUDIES) -> float:
    random, (happens, _, _) = np.random.default_rng(0), worlds()[world]
    return float(np.mean([happens(random) for _ in range(studies)]))


SAVINGS = {
    "equal variants, margin 0.1": {"margin": 0.1},
    "a lift of 20 points": {"margin": None, "gap": 0.2},
    "a lift of 10 points": {"margin": None, "gap": 0.1},
}


def share_of_trials(world: str, studies: int = STUDIES) -> float:
    """With reuse, against without."""
    paid = [
        sum(until_decided(np.random.default_rng(seed), reuse=reuse, **SAVINGS[world])[1] for seed in range(studies))
        for reuse in (True, False)
    ]
    return paid[0] / paid[1]


if __name__ == "__main__":
    size = list(map(int, islice(sys.argv, 1, None)))
    for name in worlds():
        print(f"| {name} | {share(name, *size):.1%} |", flush=True)
    for name in SAVINGS:
        print(f"| Reuse: trials paid for, {name} | {share_of_trials(name, *size):.0%} |", flush=True)
