"""The task-by-variant grid."""

from dataclasses import dataclass

import numpy as np

from evalkit.analysis.metrics import Metric
from evalkit.analysis.stats.cells import Cells


@dataclass(frozen=True)
class Square:
    text: str
    shade: str  # a class of the page's style sheet
    spoken: str  # for a screen reader


def ranked_tasks(cells: Cells) -> list[int]:
    """First the tasks that only some variants ran, then those where they differ most, then those that fail most."""

    def spread(metric: str) -> np.ndarray:
        means = cells.measures[metric].mean
        return np.asarray(np.nan_to_num(np.fmax.reduce(means) - np.fmin.reduce(means)).round(9))

    uneven = cells.ran.any(axis=0) & ~cells.shared
    worst = np.nan_to_num(np.fmin.reduce(cells.measures["passed"].mean))
    return list(map(int, np.lexsort([worst, -spread("passed"), -spread(next(iter(cells.measures))), ~uneven])))


def cell_text(cells: Cells, variant: int, task: int) -> str:
    at, passed = (variant, task), cells.measures["passed"]
    if not cells.ran[at]:
        return "unsupported" if cells.unsupported[at] else "error" if cells.errors[at] else "not run"
    return f"{passed.total[at]:.0f}/{passed.count[at]}" + (f", {cells.errors[at]} in error" if cells.errors[at] else "")


def square(cells: Cells, metric: Metric, variant: int, task: int) -> Square:
    text, rate = cell_text(cells, variant, task), cells.measures["passed"].mean[variant, task]
    if np.isnan(rate):
        return Square(text, "out", text)
    if metric.name != "passed":
        text += f" · {metric.level(cells.measures[metric.name].mean[variant, task])}"
    shade = "all" if rate == 1 else "none" if rate == 0 else "most" if rate > 0.5 else "some"
    return Square(text, shade, "passed " + text.replace("/", " of ", 1))
