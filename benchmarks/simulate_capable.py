"""How often the decision is right for a capable model, in seeded studies. docs/method.md states the results.

    python -m benchmarks.simulate_capable [STUDIES]

Each study has the 125 tasks of the `console` suite with their tags, and 3 repeats. Its rechecks are run.
"""

import sys
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from benchmarks.simulated import cells_with_tokens, choice_of, fails_on_regression
from evalkit.analysis.decision import Choice
from evalkit.analysis.observed import Tally
from evalkit.analysis.recheck import rechecks_for
from evalkit.analysis.rules.tasks import RECHECK_TRIALS
from evalkit.tasks.loading import load_tasks
from evalkit.tasks.selection import Selection

STUDIES, TASKS, REPEATS = 400, 125, 3
Random = np.random.Generator

# Each gives the tasks' chances of a pass. At the ceiling, nine tasks in ten pass 99% of the time.
MODELS: dict[str, Callable[[Random], np.ndarray]] = {
    "ceiling": lambda random: np.where(random.random(TASKS) < 0.9, 0.99, random.beta(2, 2, TASKS)),
    "Beta(0.24, 0.24)": lambda random: random.beta(0.24, 0.24, TASKS),
}


@cache
def tags() -> dict[str, np.ndarray]:
    tasks = load_tasks(["console"], Selection(slow=True))
    assert len(tasks) == TASKS
    return {
        tag: np.array([tag in task.tags for task in tasks]) for tag in sorted({t for task in tasks for t in task.tags})
    }


def run_study(
    random: Random, rates: np.ndarray, costs: object = 1, margin: float | None = None
) -> tuple[Choice, float]:
    """The choice after the rechecks, and their trials as a share of the planned ones. Tokens are log-normal."""
    passed = random.random((*rates.shape, REPEATS)) < rates[..., None]
    tokens = (
        np.reshape(costs, (-1, 1, 1)) * random.lognormal(8, 0.7, (TASKS, 1)) * random.lognormal(0, 0.5, passed.shape)
    )
    cells, again = cells_with_tokens(passed, tokens), Tally(*np.zeros((2, *rates.shape), int))
    while needed := rechecks_for(choice := choice_of(cells, margin, again, tags=tags())):
        for each in needed:
            at = cells.variants.index(each.variant), int(each.task)
            again.trials[at], again.passes[at] = RECHECK_TRIALS, random.binomial(RECHECK_TRIALS, rates[at])
    return choice, again.trials.sum() / passed.size


def ships(choice: Choice) -> bool:
    return choice.action == "ship"


def fixed_tag(random: Random, model: str) -> bool:
    rates = np.tile(MODELS[model](random), (2, 1))
    rates[:, tags()["input"]] = [[0.15], [0.99]]
    choice = run_study(random, rates)[0]
    return ships(choice) and choice.cases[0].has("fixes_tag")


def two_broken(random: Random, model: str) -> bool:
    rates = np.tile(MODELS[model](random), (2, 1))
    rates[:, random.choice(TASKS, 2, replace=False)] = [[0.99], [0.01]]
    choice = run_study(random, rates, [1, 0.7], margin=0.05)[0]
    return not ships(choice) and fails_on_regression(choice)


def equal(random: Random, model: str, variants: int = 2, **settings: object) -> tuple[Choice, float]:
    return run_study(random, np.tile(MODELS[model](random), (variants, 1)), **settings)


def saver_of_seven(random: Random, model: str) -> bool:
    choice = equal(random, model, 7, costs=[1, 0.7, 0.85, 0.95, 1, 1.1, 1.4])[0]
    return ships(choice) and choice.candidates[0].variant == "new"


def cheaper_and_worse(random: Random, model: str, variants: int = 2) -> bool:
    rates = np.tile(MODELS[model](random), (variants, 1))
    rates[1:] *= 1 - 0.05 / rates[0].mean()
    return ships(run_study(random, rates, np.linspace(1, 0.7, variants))[0])


def worlds() -> dict[str, tuple[Callable[[Random], float], float, float]]:
    """Each with the least and the most that is promised of its mean."""
    found = {}
    for model in MODELS:
        saves = 0.85 if model == "ceiling" else 0
        own = {
            "A tag of six goes from 15% to 99%: Ship, under that tag": (fixed_tag, 0.9, 1),
            "A saving breaks two tasks: no Ship, and the gate fails": (two_broken, 0.9, 1),
            "Equal variants with a margin: trials added by rechecks": (lambda *of: equal(*of, margin=0.05)[1], 0, 0.05),
            "A saving of 30%: Ship": (lambda *of: ships(equal(*of, costs=[1, 0.7])[0]), saves, 1),
            "The same, as the cheapest of seven": (saver_of_seven, saves, 1),
            "A saving that is 5 points worse: Ship": (cheaper_and_worse, 0, 0.05),
            "Six such variants: any ships": (partial(cheaper_and_worse, variants=7), 0, 0.05),
            "Equal in all ways: Ship": (lambda *of: ships(equal(*of)[0]), 0, 0.05),
            "Six such equal variants: any ships": (lambda *of: ships(equal(*of, 7)[0]), 0, 0.05),
            "Equal in all ways: the gate fails": (lambda *of: fails_on_regression(equal(*of)[0]), 0, 0.05),
        }
        for name, (happens, least, most) in own.items():
            found[f"{name}; {model}"] = (
                lambda random, happens=happens, model=model: happens(random, model),
                least,
                most,
            )
    return found


def share(world: str, studies: int = STUDIES) -> float:
    random, (happens, _, _) = np.random.default_rng(0), worlds()[world]
    return float(np.mean([happens(random) for _ in range(studies)]))


if __name__ == "__main__":
    for name in worlds():
        print(f"| {name} | {share(name, *map(int, sys.argv[1:])):.1%} |", flush=True)
