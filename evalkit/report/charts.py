"""The report's charts, as positions for its HTML. Unlike images, they fit any width and follow the dark mode."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.metrics import Metric, number
from evalkit.analysis.searches import Step
from evalkit.analysis.summary import Group
from evalkit.analysis.words import change
from evalkit.report import content, headlines

_MOST_METRICS = 4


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


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    points: list[Point]


def differences(group: Group) -> list[Intervals]:
    """A chart for each metric."""
    named = [(item.contrast.variant, item) for item in group.comparisons if item.measured]
    named += [(f"effect of {item.contrast.variant}", item) for item in group.effects if item.measured]
    metrics = dict.fromkeys(estimate.metric for _, item in named for estimate in [item.estimate, *item.costs])
    return [_intervals(metric, named) for metric in list(metrics)[:_MOST_METRICS]]


def _intervals(metric: Metric, named: list[tuple[str, Comparison]]) -> Intervals:
    scale, rows = 100 if metric.proportion else 1, []
    for label, item in named:
        for estimate in [item.estimate, *item.costs]:
            if estimate.metric == metric:
                shade = headlines.shade(item) if estimate is item.estimate else "plain"
                low, high = (estimate.difference,) * 2 if estimate.exact else estimate.interval("suite")
                rows.append(
                    Interval(label, change(estimate), shade, scale * estimate.difference, scale * low, scale * high)
                )
    first = named[0][1]
    margin = -metric.sign * scale * first.margin if first.margin and metric == first.metric else None
    values = [margin or 0, *(value for row in rows for value in (row.value, row.low, row.high))]
    unit = f", in{metric.unit}" if metric.unit else ""
    return Intervals(Axis.around(f"{metric.label.capitalize()}{unit}: {metric.better} is better", values), rows, margin)


def tradeoff(group: Group) -> Scatter | None:
    title, sizes = content.price(group)
    figures = zip(group.variants, sizes, group.cells.pass_rates_of_all_tasks(), strict=True)
    points = [Point(label, str(mark), x, y) for mark, (label, x, y) in enumerate(figures, 1) if np.isfinite(x + y)]
    if not points[1:]:
        return None
    return Scatter(
        Axis.around(title, sizes), Axis.of_shares("Pass rate, where an unsupported task counts as failed"), points
    )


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
