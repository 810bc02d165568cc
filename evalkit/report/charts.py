"""What each chart shows, as data. The page draws it as HTML, and `plots` with Matplotlib."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evalkit.analysis.metrics import PASSED, Metric, number
from evalkit.analysis.searches import Step
from evalkit.analysis.stats.cells import Cells
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.effects import Levels
from evalkit.analysis.stats.inference import level_interval
from evalkit.analysis.summary import Group
from evalkit.analysis.words import change
from evalkit.report.outline import shade

_MOST_METRICS = 4


@dataclass(frozen=True)
class Panel:
    """What a chart needs of one agent's trials, whether they come from a store or a DataFrame."""

    name: str  # empty where there is one agent
    cells: Cells
    comparisons: Sequence[Comparison]
    effects: Sequence[Comparison]
    axes: Levels
    sizes: Sequence[float]  # of each variant's presentation, in bytes; NaN where that is unknown
    scripted: bool

    @classmethod
    def of(cls, group: Group, name: str = "") -> Self:
        sizes = [row["presentation_bytes"] for row in group.definitions]
        return cls(name, group.cells, group.comparisons, group.effects, group.axes, sizes, group.agent.scripted)

    def level(self, metric: Metric, rows: Sequence[int]) -> tuple[float, float, float]:
        """The mean of these variants on the tasks that all ran, and its 95% interval. A script's facts have none."""
        measure = self.cells.measures[metric.name][list(rows)]
        measure = measure[(measure.count > 0) & self.cells.shared_by(metric.name)]
        if not measure.count.size:
            return math.nan, math.nan, math.nan
        mean = float(measure.mean.mean())
        if self.scripted and not metric.continuous:
            return mean, mean, mean
        low, high = level_interval(measure, rate=metric.proportion or (measure.unit_counts and not metric.continuous))
        return (mean, max(low, 0), min(high, 1)) if metric.proportion else (mean, low, high)


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    is_share: bool = False

    @classmethod
    def around(cls, title: str, values: Iterable[float]) -> Self:
        """Round ticks that take in 0 and every finite value."""
        known = [0, *filter(math.isfinite, values)]
        rough = (max(known) - min(known) or 1) / 4
        power = 10 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        first, last = math.floor(min(known) / step), math.ceil(max(known) / step)
        if first == last:
            first, last = -1, 1
        return cls(title, [step * index for index in range(first, last + 1)])

    @classmethod
    def of_shares(cls, title: str) -> Self:
        return cls(title, [0, 0.25, 0.5, 0.75, 1], is_share=True)

    def place(self, value: float) -> float:
        """In percent of its length."""
        return round(min(max(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 100), 2)

    def label(self, tick: float) -> str:
        return f"{tick:.0%}" if self.is_share else number(tick).replace("-", "−")


@dataclass(frozen=True)
class Interval:
    label: str
    text: str
    shade: str
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Intervals:
    axis: Axis
    rows: list[Interval]
    margin: float | None


@dataclass(frozen=True)
class Point:
    label: str
    mark: str  # what stands in its dot
    x: float
    y: float
    low: float = math.nan  # the interval of y
    high: float = math.nan
    under: str = ""  # the agent


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    points: list[Point]


def differences(panels: Sequence[Panel]) -> list[Intervals]:
    """A chart for each metric, with the same rows in each."""
    rows: dict[str, list[tuple[str, Comparison]]] = {}
    for panel in panels:
        for prefix, item in [
            *(("", each) for each in panel.comparisons),
            *(("effect of ", each) for each in panel.effects),
        ]:
            if item.measured:
                name = prefix + item.contrast.variant
                rows.setdefault(name, []).append((", ".join(filter(None, [name, panel.name])), item))
    named = [entry for entries in rows.values() for entry in entries]
    metrics = dict.fromkeys(estimate.metric for _, item in named for estimate in [item.estimate, *item.costs])
    return [_intervals(metric, named) for metric in list(metrics)[:_MOST_METRICS]]


def _intervals(metric: Metric, named: list[tuple[str, Comparison]]) -> Intervals:
    scale, rows = 100 if metric.proportion else 1, []
    for label, item in named:
        for estimate in [item.estimate, *item.costs]:
            if estimate.metric == metric:
                colour = shade(item) if estimate is item.estimate else "plain"
                low, high = (estimate.difference,) * 2 if estimate.exact else estimate.interval("suite")
                rows.append(
                    Interval(label, change(estimate), colour, scale * estimate.difference, scale * low, scale * high)
                )
    first = named[0][1]
    margin = -metric.sign * scale * first.margin if first.margin and metric == first.metric else None
    values = [margin or 0, *(value for row in rows for value in (row.value, row.low, row.high))]
    unit = f", in{metric.unit}" if metric.unit else ""
    return Intervals(Axis.around(f"{metric.label.capitalize()}{unit}: {metric.better} is better", values), rows, margin)


def tradeoff(panels: Sequence[Panel], metric: Metric = PASSED) -> Scatter | None:
    """The pass rate against tokens, or the presentation's size where there are none; or against `metric`, a cost."""
    cost = "total_tokens" if metric.better == "higher" else metric.name
    outcome = metric if metric.better == "higher" else PASSED
    has_cost = all(cost in each.cells.measures and each.cells.measures[cost].count.any() for each in panels)
    points = []
    for panel in panels:
        sizes = panel.cells.shared_means(cost) if has_cost else panel.sizes
        for row, (label, x) in enumerate(zip(panel.cells.variants, sizes, strict=True)):
            y, low, high = panel.level(outcome, [row])
            if outcome == PASSED:  # an unsupported task counts as failed, and the interval moves with the rate
                rate = panel.cells.pass_rates_of_all_tasks()[row]
                y, low, high = rate, max(low + rate - y, 0), min(high + rate - y, 1)
            if np.isfinite(x + y):
                points.append(Point(label, str(row + 1), x, y, low, high, panel.name))
    if not points[1:]:
        return None
    title = (
        f"{cost.replace('_', ' ')} per trial, on the tasks that every variant ran"
        if has_cost
        else "presentation, in bytes"
    )
    y_axis = Axis.of_shares("Pass rate, where an unsupported task counts as failed")
    if outcome != PASSED:
        y_axis = Axis.around(outcome.label.capitalize(), [end for point in points for end in (point.low, point.high)])
    return Scatter(Axis.around(title, [point.x for point in points]), y_axis, points)


def search_path(steps: Sequence[Step]) -> list[Scatter]:
    """Of the wordings that ran every tuning task: pass rate, and tokens, against the trials used so far."""
    kept = [step for step in steps if step.outcome in ("baseline", "kept")]
    used = Axis.around("trials used so far", [step.trials_used for step in steps])
    rates = [_step_point(step, step.pass_rate) for step in kept if step.pass_rate is not None]
    tokens = [_step_point(step, step.total_tokens) for step in kept if step.total_tokens is not None]
    charts = [
        Scatter(used, Axis.of_shares("Pass rate on the tuning tasks"), rates),
        Scatter(used, Axis.around("Total tokens per tuning trial", [point.y for point in tokens]), tokens),
    ]
    return [chart for chart in charts if chart.points]


def _step_point(step: Step, value: float) -> Point:
    return Point(f"step {step.step}", str(step.step), step.trials_used, value)
