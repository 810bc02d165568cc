"""Drawing with Matplotlib, without pyplot: no window opens, and the user's own settings stay as they are."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.metrics import number
from evalkit.analysis.summary import Group, Summary
from evalkit.report import content, headlines
from evalkit.report.grid import cell_text, ranked_tasks
from evalkit.support.terminal import plain

_INK, _GREY = "#1f2933", "#7b8794"
_VERDICTS = {"better": "#1a7f4b", "no_worse": "#1a7f4b", "worse": "#c0362c", "inconclusive": "#a86a00"}
_SERIES = (_INK, "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a7fd0")  # after Okabe and Ito
_GRID_TASKS = 40
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with dollar signs is not a formula
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "legend.frameon": False,
    "svg.fonttype": "none",
}


class Plot(Figure):
    def svg(self) -> str:
        text = io.StringIO()
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
            self.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()

    _repr_svg_ = svg


@dataclass(frozen=True)
class Chart:
    panel: Callable[[SubFigure, Group], None]
    inches: Callable[[Group], float]  # a panel's height; 0 when it would be empty
    needs: str


def draw(chart: Chart, summary: Summary, groups: Sequence[Group]) -> Plot | None:
    groups = [group for group in groups if chart.inches(group)]
    if not groups:
        return None
    heights = [chart.inches(group) for group in groups]
    with mpl.rc_context(_STYLE):
        plot = Plot(figsize=(11, sum(heights)), layout="constrained")
        panels = plot.subfigures(len(groups), squeeze=False, height_ratios=heights)[:, 0]
        for panel, group in zip(panels, groups, strict=True):
            title = str(group.agent)
            if group.agent.scripted:
                title += "; a script does not read wording"
            if not summary.complete:
                title += "; provisional"
            panel.suptitle(plain(title), x=0.005, ha="left", color=_GREY, size=8.5)
            chart.panel(panel, group)
    return plot


def _label(text: str, width: int = 52) -> str:
    return textwrap.fill(plain(text), width, max_lines=2, placeholder="…")


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [_label(label) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _measured(group: Group) -> list[Comparison]:
    return [item for item in group.comparisons + group.effects if item.measured]


def _differences(panel: SubFigure, group: Group) -> None:
    items = _measured(group)
    metrics = list(dict.fromkeys(estimate.metric for item in items for estimate in [item.estimate, *item.costs]))[:4]
    row_of_axes = panel.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for axes, metric in zip(row_of_axes, metrics, strict=True):
        scale = 100 if metric.proportion else 1
        axes.axvline(0, color=_GREY, linewidth=0.8)
        for row, item in enumerate(items):
            for estimate in [item.estimate, *item.costs]:
                if estimate.metric == metric:
                    color = _VERDICTS[headlines.shade(item)] if estimate is item.estimate else _INK
                    axes.plot(scale * estimate.difference, row, "o", color=color, markersize=5)
                    low, high = estimate.interval("suite")
                    if math.isfinite(low):
                        axes.plot([scale * low, scale * high], [row, row], color=color, linewidth=1.8)
        if metric == metrics[0] and items[0].margin:
            axes.axvline(
                -metric.sign * scale * items[0].margin, color=_VERDICTS["worse"], linewidth=0.8, linestyle="--"
            )
        axes.set_title(metric.label + (f",{metric.unit}" if metric.unit else ""))
        axes.set_xlabel("better →" if metric.sign > 0 else "← better", color=_GREY)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.spines.left.set_visible(False)
        axes.tick_params(axis="y", length=0)
    effects = {id(item) for item in group.effects}
    _rows(row_of_axes[0], [("effect of " if id(item) in effects else "") + item.contrast.variant for item in items])


def _tradeoff(panel: SubFigure, group: Group) -> None:
    cells, axes = group.cells, panel.subplots()
    label, sizes = content.price(group)
    rates = cells.pass_rates_of_all_tasks()
    points = zip(group.variants, sizes, rates, cycle(_SERIES), cycle("osD^vP<X>"), strict=False)
    marks = [
        axes.plot(x, y, marker, color=color, markersize=8, alpha=0.85, clip_on=False)[0]
        for _, x, y, color, marker in points
    ]
    axes.set(
        xlabel=label,
        ylabel="passed, of all tasks\n(unsupported ones too)",
        xlim=(0, 1.08 * np.nanmax(sizes) or 1),
        ylim=(0, 1),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(color="#e4e7eb", linewidth=0.6)
    axes.legend(marks, [_label(name) for name in group.variants], loc="upper left", bbox_to_anchor=(1.02, 1))


def _grid(panel: SubFigure, group: Group) -> None:
    tasks, axes = ranked_tasks(group.cells)[:_GRID_TASKS], panel.subplots()
    rates = group.cells.measures["passed"].mean[:, tasks].T
    axes.pcolormesh(
        np.arange(rates.shape[1]), np.arange(len(tasks)), rates, cmap="RdYlGn", vmin=-0.4, vmax=1.4, edgecolor="white"
    )
    for row, column in np.ndindex(rates.shape):
        axes.text(column, row, cell_text(group.cells, column, tasks[row]), ha="center", va="center", size=8)
    axes.set_xticks(range(rates.shape[1]), [_label(name, 40) for name in group.variants], rotation=20, ha="right")
    axes.spines[:].set_visible(False)
    axes.set_facecolor("#e1e5ea")
    _rows(axes, [group.cells.tasks[task] for task in tasks])


_HABITS = {
    "language choice": ("python_calls", "sql_calls", "r_calls"),
    "polling": ("polls",),
    "rejected calls": ("hidden_attempts", "invalid_calls"),
}


def _habits(group: Group) -> dict[str, tuple[str, ...]]:
    """Those that some trial showed."""
    return {
        title: columns
        for title, columns in _HABITS.items()
        if any(np.nan_to_num(group.cells.shared_means(column)).any() for column in columns)
    }


def _behaviour(panel: SubFigure, group: Group) -> None:
    habits = _habits(group)
    row_of_axes = panel.subplots(1, len(habits), sharey=True, squeeze=False)[0]
    for axes, (title, columns) in zip(row_of_axes, habits.items(), strict=True):
        reach = np.zeros(len(group.variants))
        for column, color in zip(columns, _SERIES[1:], strict=False):
            means = np.nan_to_num(group.cells.shared_means(column))
            if means.any():
                axes.barh(range(len(means)), means, 0.6, left=reach, color=color, label=content.BEHAVIOUR[column])
                reach = reach + means
        for row, total in enumerate(reach):
            if group.cells.ran[row].any():
                axes.annotate(number(total), (total, row), (3, 0), textcoords="offset points", va="center", size=8)
        axes.set(title=f"{title}, per trial", xlim=(0, 1.25 * reach.max() or 1), xticks=[])
        axes.spines.bottom.set_visible(False)
        axes.tick_params(axis="y", length=0)
        if len(columns) > 1 and reach.any():
            axes.legend(loc="upper left", bbox_to_anchor=(0, 0), fontsize=8, borderaxespad=0.2)
    _rows(row_of_axes[0], group.variants)


def _height(rows: int, frame: float = 1.1, each: float = 0.32) -> float:
    return frame + each * rows if rows else 0


def _tradeoff_height(group: Group) -> float:
    return max(2.8, _height(len(group.variants), 0.6)) if group.cells.ran.any() else 0


DIFFERENCES = Chart(
    _differences, lambda group: _height(len(_measured(group))), "it needs two variants that were compared"
)
TRADEOFF = Chart(_tradeoff, _tradeoff_height, "no trial ran")
GRID = Chart(_grid, lambda group: _height(min(len(group.cells.tasks), _GRID_TASKS), 1.5, 0.24), "no trial ran")
BEHAVIOUR = Chart(
    _behaviour,
    lambda group: _height(len(group.variants) if _habits(group) else 0),
    "no trial chose a language, polled or had a call rejected, on the tasks that every variant ran",
)
