"""Simulated studies for the real rules. Only DuckDB's summing is skipped, for speed."""

from dataclasses import replace

import numpy as np

from evalkit.analysis.data import COST_WHEN_PASSING, Group, Settings, StudyData, VariantFacts
from evalkit.analysis.decision import Choice, choose
from evalkit.analysis.gate import Gate, run_gate
from evalkit.analysis.metrics import PASSED
from evalkit.analysis.observed import Observed, Tally
from evalkit.analysis.stats.cells import Cells, Measure


def summed(values: np.ndarray, counted: object = True) -> Measure:
    """Values by variant, task and repeat, as a measure."""
    counted = np.broadcast_to(counted, values.shape)
    return Measure(counted.sum(axis=2), (values * counted).sum(axis=2) * 1.0, (values**2.0 * counted).sum(axis=2))


def cells_with(measures: dict[str, Measure], **changes: object) -> Cells:
    """The cells of one look in which every trial ran."""
    trials = next(iter(measures.values())).count
    none, unknown, (variants, tasks) = np.zeros_like(trials), np.full(trials.shape, np.nan), trials.shape
    names = ["baseline", "new", *(f"other {number}" for number in range(2, variants))], list(map(str, range(tasks)))
    counts = dict.fromkeys(["errors", "unsupported", "no_situation", "unread", "cached", "max_repeats"], none)
    rest = {"looks": {1: none == 0}, "measures": measures, "graders": (unknown, unknown), "redrawn": (none, none)}
    rest["unmocked"] = none, none
    return replace(Cells(*names, np.arange(tasks), trials, **counts, **rest), **changes)


def cells_of(trials: object, passes: np.ndarray, **changes: object) -> Cells:
    """From the trials and the passes of each variant and task."""
    return cells_with({"passed": Measure(np.broadcast_to(trials, passes.shape), passes * 1.0, passes * 1.0)}, **changes)


def cells_with_tokens(passed: np.ndarray, tokens: np.ndarray) -> Cells:
    return cells_with(
        {"passed": summed(passed), "total_tokens": summed(tokens), COST_WHEN_PASSING: summed(tokens, passed)}
    )


class _Known(Observed):
    """The simulation gives what a store would be asked for."""

    def commonest(self, *_: str) -> str:
        return ""


def choice_of(cells: Cells, margin: float | None = None, rechecked: Tally | None = None, **known: object) -> Choice:
    """`known` has attributes of `Observed`, such as `tags`. A study that is given `rechecked` has `recheck=true`."""
    observed, none = _Known(None, cells), np.zeros_like(cells.trials)
    vars(observed).update(
        {"tags": {}, "failed_checks": {}, "served": {}, "rechecked": rechecked or Tally(none, none)} | known
    )
    settings = Settings("baseline", margin, rechecks=rechecked is not None)
    criteria, keys = settings.criteria(PASSED, None, None), dict.fromkeys(["driver", "model", "client"])
    group = Group(keys, False, list(map(VariantFacts, cells.variants)), criteria, cells, observed)
    return choose(StudyData("simulated", settings, criteria, "baseline", [group]))


def fails_on_regression(choice: Choice) -> bool:
    return any(each.failure for each in run_gate(choice, Gate(regression=True)))
