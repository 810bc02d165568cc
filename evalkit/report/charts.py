"""What each chart shows, as data. The page draws it as HTML, and `plots` with Matplotlib."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evalkit.analysis.data import Group
from evalkit.analysis.decision import Choice
from evalkit.analysis.metrics import PASSED, Metric, number
from evalkit.analysis.searches import SearchStep
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.inference import level_of
from evalkit.report import verdicts
from evalkit.report.figures import change, percent, spaced
from evalkit.report.outline import variant_name

_MOST_METRICS = 4
_DOT_WIDTH, _DOT_HEIGHT = 13, 10.5  # at most, in percent of a chart


def level(group: Group, metric: Metric, rows: Sequence[int]) -> tuple[float, float, float]:
    """The mean of these variants on the tasks that all variants ran, and its 95% interval."""
    measure = group.cells.measures[metric.name][list(rows)]
    measure = measure[(measure.count > 0) & group.cells.shared_by(metric.name)]
    if not measure.count.size:
        return math.nan, math.nan, math.nan
    mean, low, high = level_of(measure, metric, scripted=group.scripted)
    return (mean, mean, mean) if math.isnan(low) else (mean, low, high)


@dataclass(frozen=True)
class Scale:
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
        """Where a value lies on the scale, in percent of its length."""
        return round(min(max(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 100), 2)

    def label(self, tick: float) -> str:
        return f"{tick:.0%}" if self.is_share else number(tick).replace("-", "−")

    def value(self, value: float) -> str:
        """A value as a legend prints it."""
        return percent(value) if self.is_share else self.label(value)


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
    axis: Scale
    rows: list[Interval]
    margin: float | None


@dataclass(frozen=True)
class Point:
    label: str
    mark: str  # the text in its dot
    x: float
    y: float
    low: float = math.nan  # the interval of y
    high: float = math.nan
    under: str = ""  # the agent


@dataclass(frozen=True)
class Scatter:
    x: Scale
    y: Scale
    points: list[Point]

    def dots(self) -> list[list[Point]]:
        """The points, with those that would overlap on a phone gathered into one dot, at the first one's place."""
        dots: list[list[Point]] = []
        for point in self.points:
            if near := next((dot for dot in dots if self._overlap(dot[0], point)), None):
                near.append(point)
            else:
                dots.append([point])
        return dots

    def _overlap(self, one: Point, other: Point) -> bool:
        across, up = self.x.place(one.x) - self.x.place(other.x), self.y.place(one.y) - self.y.place(other.y)
        return abs(across) < _DOT_WIDTH and abs(up) < _DOT_HEIGHT


def differences(choice: Choice, groups: Sequence[Group]) -> list[Intervals]:
    """A chart for each metric, with the same rows in each."""
    rows: dict[str, list[tuple[str, Comparison, str]]] = {}
    for group in groups:
        for item in (each for each in [*group.comparisons, *group.effects] if each.measured):
            name = "effect of " * (item in group.effects) + choice.study.labels(item.contrast.variant)
            name += " (ruled out)" * choice.is_ruled_out(item)
            label = ", ".join(filter(None, [name, choice.study.agent_name(group) if groups[1:] else ""]))
            rows.setdefault(name, []).append((label, item, verdicts.standing(choice, choice.case_of(group, item))[1]))
    named = [entry for entries in rows.values() for entry in entries]
    metrics = dict.fromkeys(each.metric for _, item, _ in named for each in [item.estimate, *item.costs.values()])
    return [_intervals(metric, named) for metric in list(metrics)[:_MOST_METRICS]]


def _intervals(metric: Metric, named: list[tuple[str, Comparison, str]]) -> Intervals:
    scale, rows = 100 if metric.proportion else 1, []
    for label, item, shade in named:
        if estimate := item.estimate if metric == item.metric else item.costs.get(metric.name):
            ends = (estimate.difference,) * 2 if estimate.exact else estimate.interval("suite")
            value, low, high = (scale * each for each in (estimate.difference, *ends))
            colour = shade if metric == item.metric else "plain"
            rows.append(Interval(label, change(estimate), colour, value, low, high))
    first = named[0][1]
    margin = -metric.sign * scale * first.margin if first.margin and metric == first.metric else None
    values = [margin or 0, *(value for row in rows for value in (row.value, row.low, row.high))]
    unit = f", in{metric.unit}" if metric.unit else ""
    axis = Scale.around(f"{metric.label.capitalize()}{unit}: {metric.better} is better", values)
    return Intervals(axis, rows, margin)


def tradeoff(choice: Choice, groups: Sequence[Group], metric: Metric = PASSED) -> Scatter | None:
    """The pass rate against a cost: `metric` if that is one, or else tokens, or else the presentation's size."""
    cost = "total_tokens" if metric.better == "higher" else metric.name
    outcome = metric if metric.better == "higher" else PASSED
    has_cost = all(cost in each.cells.measures and each.cells.measures[cost].count.any() for each in groups)
    points = []
    for group in groups:
        agent = choice.study.agent_name(group)
        sizes = group.cells.shared_means(cost) if has_cost else [each.size or math.nan for each in group.facts]
        for row, (label, x) in enumerate(zip(group.cells.variants, sizes, strict=True)):
            y, low, high = level(group, outcome, [row])
            if outcome == PASSED:  # an unsupported task counts as failed, and the interval moves with the rate
                rate = group.cells.pass_rates_of_all_tasks()[row]
                y, low, high = rate, max(low + rate - y, 0), min(high + rate - y, 1)
            if np.isfinite(x + y):
                points.append(Point(variant_name(choice, label), str(row + 1), x, y, low, high, agent))
    if not points[1:]:
        return None
    title = f"{spaced(cost)} per trial, on the tasks that every variant ran" if has_cost else "presentation, in bytes"
    y_axis = Scale.of_shares("Pass rate, where an unsupported task counts as failed")
    if outcome != PASSED:
        y_axis = Scale.around(outcome.label.capitalize(), [end for point in points for end in (point.low, point.high)])
    return Scatter(Scale.around(title, [point.x for point in points]), y_axis, points)


def search_path(steps: Sequence[SearchStep]) -> list[Scatter]:
    """Charts of a search's progress: the pass rate and the tokens of each kept wording, by the trials used so far."""
    kept = [step for step in steps if step.outcome in ("baseline", "kept")]
    used = Scale.around("trials used so far", [step.trials_used for step in steps])
    rates = [_step_point(step, step.pass_rate) for step in kept if step.pass_rate is not None]
    tokens = [_step_point(step, step.total_tokens) for step in kept if step.total_tokens is not None]
    charts = [
        Scatter(used, Scale.of_shares("Pass rate on the tuning tasks"), rates),
        Scatter(used, Scale.around("Total tokens per tuning trial", [point.y for point in tokens]), tokens),
    ]
    return [chart for chart in charts if chart.points]


def _step_point(step: SearchStep, value: float) -> Point:
    return Point(f"step {step.step}", str(step.step), step.trials_used, value)
