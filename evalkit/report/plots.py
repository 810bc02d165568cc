"""Plots for notebooks and papers: `evalkit.plots`.

Each takes the results of one study, or a DataFrame of trials, and the keywords of `evalkit.compare`. It returns a
Matplotlib figure, or draws into `ax`. All models share one scale, and lines are 95% intervals on the study's own tasks.
No window opens, and the user's own Matplotlib settings stay as they are.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, product
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from evalkit.analysis.data import Group
from evalkit.analysis.decision import Choice, choose
from evalkit.analysis.metrics import METRICS, Direction, Metric
from evalkit.analysis.sources.store import read_study
from evalkit.analysis.stats.cells import stack
from evalkit.analysis.stats.effects import filled_in
from evalkit.analysis.trend import follow
from evalkit.errors import EvalkitError, suggest
from evalkit.report import charts
from evalkit.report.grid import ranked_tasks, square
from evalkit.report.outline import variant_name
from evalkit.report.why.wording import phrase
from evalkit.store.results import Results
from evalkit.support.terminal import plain
from evalkit.support.words import joined

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["behaviour", "differences", "grid", "interaction", "tradeoff", "trend"]

_INK, _GREY = "#1f2933", "#7b8794"
_SHADES = {"better": "#1a7f4b", "no_worse": "#1a7f4b", "worse": "#c0362c", "inconclusive": "#a86a00", "plain": _INK}
_MEANINGS = {
    "better": "better",
    "no_worse": "no worse",
    "worse": "worse, or ruled out",
    "inconclusive": "not settled",
    "plain": "no verdict",
}
_SERIES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", _INK, "#8a7fd0")  # after Okabe and Ito
_MARKERS, _DASHES = "osD^vP<X>", ("-", "--", ":", "-.")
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


class Keywords(TypedDict, total=False):
    baseline: str | None
    metric: str
    margin: float | None
    better: Direction | None
    effect: float | None


class Plot(Figure):
    def svg(self) -> str:
        text = io.StringIO()
        with mpl.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
            self.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
        return text.getvalue()

    _repr_svg_ = svg


def differences(trials: "Results | pd.DataFrame", *, ax: Axes | None = None, **criteria: Unpack[Keywords]) -> Figure:
    """Each variant minus the baseline, in the metric and, without `ax`, in its costs too."""
    choice, groups, _, remark = _read(trials, criteria)
    if not (found := charts.differences(choice, groups)[: 1 if ax else None]):
        raise _nothing("it needs two variants that were compared")
    labels = [row.label for row in found[0].rows]
    with _drawing(ax, (5 + 2.3 * len(found), 1.3 + 0.3 * len(labels)), remark, len(found)) as (figure, row_of_axes):
        for axes, chart in zip(row_of_axes, found, strict=True):
            axes.axvline(0, color=_GREY, linewidth=0.8)
            if chart.margin:
                axes.axvline(chart.margin, color=_SHADES["worse"], linewidth=0.8, linestyle="--")
            for row in chart.rows:
                place, colour = labels.index(row.label), _SHADES[row.shade]
                axes.plot([row.low, row.high], [place, place], color=colour, linewidth=1.8)
                axes.plot(row.value, place, "o", color=colour, markersize=5)
            axes.set_xlabel(chart.axis.title.replace(": ", "\n"))
            axes.xaxis.set_major_locator(MaxNLocator(3))
            axes.spines.left.set_visible(False)
            axes.tick_params(axis="y", length=0)
        _name_rows(row_of_axes[0], labels)
        shades = dict.fromkeys(row.shade for chart in found for row in chart.rows)
        keys: dict[str, Any] = {_MEANINGS[shade]: {"color": _SHADES[shade], "marker": "o"} for shade in shades}
        if found[0].margin:
            keys["margin"] = {"color": _SHADES["worse"], "linestyle": "--", "linewidth": 0.8}
        _legend(row_of_axes[-1], keys)
    return figure


def tradeoff(trials: "Results | pd.DataFrame", *, ax: Axes | None = None, **criteria: Unpack[Keywords]) -> Figure:
    """Success against tokens, or against `metric` if that is a cost; for scripts, against the presentation's size."""
    choice, groups, metric, remark = _read(trials, criteria)
    if not (chart := charts.tradeoff(choice, groups, metric)):
        raise _nothing("it needs two variants with tokens or a known size")
    colours = dict(zip(dict.fromkeys(point.label for point in chart.points), cycle(_SERIES)))
    markers = dict(zip(map(choice.study.agent_name, groups), cycle(_MARKERS)))
    with _drawing(ax, (8, max(3.2, 0.3 * len(colours) + 1)), remark) as (figure, (axes,)):
        for point in chart.points:
            axes.plot([point.x, point.x], [point.low, point.high], color=colours[point.label], linewidth=1, alpha=0.6)
            axes.plot(point.x, point.y, markers[point.under], color=colours[point.label], markersize=7, clip_on=False)
        axes.set(xlabel=chart.x.title.capitalize(), ylabel=textwrap.fill(chart.y.title, 32))
        axes.xaxis.set_major_formatter("{x:,.6g}")
        _scale(axes, is_share=chart.y.is_share)
        keys = {name: {"color": colour, "marker": "o"} for name, colour in colours.items()}
        _legend(axes, keys | {name: {"color": _GREY, "marker": mark} for name, mark in markers.items() if name})
    return figure


def interaction(
    trials: "Results | pd.DataFrame",
    x: str | None = None,
    lines: str | None = None,
    *,
    ax: Axes | None = None,
    **criteria: Unpack[Keywords],
) -> Figure:
    """A factorial's metric at each level of the setting `x`, with a line for each level of the setting `lines`.

    By default they are the two that interact most. Other settings are averaged over.
    """
    choice, groups, metric, remark = _read(trials, criteria)
    axes_of = {
        group: [each.axes or dict(re.findall(r"(\S+?)=(\S+)", each.variant)) for each in group.facts]
        for group in groups
    }
    every = filled_in([levels for own in axes_of.values() for levels in own])
    swept = {key: own for key in every[0] if (own := list(dict.fromkeys(each[key] for each in every)))[1:]}
    for name in (name for name in (x, lines) if name is not None and name not in swept):
        raise EvalkitError(f"The study does not sweep {name!r}. {suggest(name, swept)}")
    if not (choices := [(a, b) for b, a in product(swept, swept) if a != b and x in (None, a) and lines in (None, b)]):
        raise _nothing("it needs a sweep over two settings")

    def matched(group: Group, across: str, each: str) -> dict[tuple[str, str], list[int]]:
        """The variants at each point of the plot. A mix of the other settings counts only if it ran at every point."""
        by_mix: dict[tuple[str, ...], dict[tuple[str, str], int]] = {}
        for row, own in enumerate(dict.fromkeys(swept, "default") | variant for variant in axes_of[group]):
            mix = tuple(own[key] for key in swept if key not in (across, each))
            by_mix.setdefault(mix, {})[own[across], own[each]] = row
        fullest = max(by_mix.values(), key=len)
        return {point: [rows[point] for rows in by_mix.values() if rows.keys() >= fullest.keys()] for point in fullest}

    def levels(group: Group, across: str, each: str, level: str) -> Any:
        rows = matched(group, across, each)
        return np.array([charts.level(group, metric, rows.get((one, level), [])) for one in swept[across]])

    def spread(pair: tuple[str, str]) -> float:
        means = np.array([[levels(group, *pair, level)[:, 0] for level in swept[pair[1]]] for group in groups])
        return round(float(np.nansum(np.ptp(np.diff(means), axis=1))), 9)

    def named(key: str, level: str) -> str:
        variants = {
            group.variants[row] for group in groups for row, own in enumerate(axes_of[group]) if own.get(key) == level
        }
        is_ruled_out = variants and variants <= choice.ruled_out
        return choice.study.labels(f"{key}={level}") + (" (ruled out)" if is_ruled_out else "")

    across, each = max(choices, key=spread)
    series = list(product(zip(groups, cycle(_DASHES), cycle(_MARKERS)), zip(swept[each], cycle(_SERIES))))
    with _drawing(ax, (6.5, 3.4), remark) as (figure, (axes,)):
        for number, ((group, dash, marker), (level, colour)) in enumerate(series):
            mean, low, high = levels(group, across, each, level).T
            places = np.arange(len(mean)) + 0.04 * (number - (len(series) - 1) / 2)
            axes.vlines(places, low, high, color=colour, linewidth=1, alpha=0.6)
            label = _label(joined(named(each, level), choice.study.agent_name(group), by=", "))
            axes.plot(places, mean, color=colour, linestyle=dash, marker=marker, markersize=5, label=label)
        ticks = [_label(named(across, level).partition("=")[2], 20) for level in swept[across]]
        axes.set_xticks(range(len(ticks)), ticks)
        axes.set(xlabel=plain(across), ylabel=metric.label.capitalize(), xlim=(-0.4, len(swept[across]) - 0.6))
        _scale(axes, is_share=metric.proportion)
        axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), handlelength=3)
    return figure


def grid(trials: "Results | pd.DataFrame", *, ax: Axes | None = None, **criteria: Unpack[Keywords]) -> Figure:
    """The metric by task and variant, for the tasks on which the variants differ most."""
    choice, groups, metric, remark = _read(trials, criteria)
    cells = stack([group.cells for group in groups])
    if not cells.ran.any():
        raise _nothing("no trial ran")
    tasks = ranked_tasks(cells)[:_GRID_TASKS]
    names = _row_names(choice)
    values = cells.measures[metric.name].mean[:, tasks].T
    low, high = (0, 1) if metric.proportion else (np.nanmin(values), np.nanmax(values))
    pale = 0.5 * (high - low or 1)  # keeps the text readable
    with _drawing(ax, (3 + 0.8 * len(names), 1.8 + 0.24 * len(tasks)), remark) as (figure, (axes,)):
        colours: Any = {"cmap": "RdBu" if metric.sign > 0 else "RdBu_r", "vmin": low - pale, "vmax": high + pale}
        axes.pcolormesh(np.arange(len(names)), np.arange(len(tasks)), values, edgecolor="white", **colours)
        for row, column in np.ndindex(values.shape):
            text = square(cells, metric, column, tasks[row]).text.rpartition(" · ")[2]
            axes.text(column, row, text, ha="center", va="center", size=8)
        axes.set_xticks(range(len(names)), [_label(name, 40) for name in names], rotation=30, ha="right")
        axes.spines[:].set_visible(False)
        axes.set_facecolor("#e1e5ea")
        _name_rows(axes, [cells.tasks[task] for task in tasks])
    return figure


def behaviour(trials: "Results | pd.DataFrame", *, ax: Axes | None = None, **criteria: Unpack[Keywords]) -> Figure:
    """The share of trials that show each behaviour that the server declares, or in which the variants differ most.

    Given a `metric`, it draws that. A DataFrame has no calls, so it gets the means of its counts.
    """
    choice, groups, metric, remark = _read(trials, criteria)
    rows = [(group, row) for group in groups for row in range(len(group.cells.variants))]
    bars: dict[str, list[tuple[float, float, float]]] = {}  # for each row: the mean, and its interval
    if of_calls := isinstance(trials, Results) and "metric" not in criteria:
        explained = choice.study.explanations
        for name, text in {each.name: phrase(each) for own in explained.values() for each in own.telling}.items():
            bars[text] = [(explained[group].shares(name)[row], np.nan, np.nan) for group, row in rows]
    else:
        counts = [each for each in METRICS.values() if each.kind == "count" and not each.unit]
        for each in [metric] if "metric" in criteria else counts:
            if any(each.name in own.cells.measures and own.cells.measures[each.name].total.any() for own in groups):
                bars[each.heading or each.label] = [charts.level(group, each, [row]) for group, row in rows]
    if not bars:
        raise _nothing("its trials show no behaviour that tells the variants apart")
    with _drawing(ax, (9, 1.1 + 0.14 * len(bars) * (len(rows) + 1.5)), remark) as (figure, (axes,)):
        for number, (name, colour) in enumerate(zip(_row_names(choice), cycle(_SERIES))):
            mean, low, high = np.array([own[number] for own in bars.values()]).T
            places = np.arange(len(bars)) + 0.8 * (number - (len(rows) - 1) / 2) / len(rows)
            axes.barh(places, mean, 0.8 / len(rows), color=colour, label=_label(name, 36))
            axes.hlines(places, np.maximum(low, 0), high, color=_INK, linewidth=0.8)
        axes.set_xlabel("Trials in which the agent does so" if of_calls else "Per trial")
        if of_calls:
            axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
        _name_rows(axes, list(bars))
    return figure


def trend(
    results: Results,
    *,
    study: str | None = None,
    variant: str | None = None,
    metric: str = "passed",
    better: Direction | None = None,
    ax: Axes | None = None,
) -> Figure:
    """One suite across the loaded studies. A dashed line marks each change."""
    found = follow(results, study=study, variant=variant, metric=metric, better=better)
    studies = list(dict.fromkeys(point.study for point in found.points))
    with _drawing(ax, (max(6.5, 3 + 0.35 * len(studies)), 3.6), "") as (figure, (axes,)):
        for line, colour in zip(dict.fromkeys(point.line for point in found.points), cycle(_SERIES)):
            points = [point for point in found.points if point.line == line]
            places = np.array([studies.index(point.study) for point in points]) + 0.06 * line
            label = _label(" → ".join(dict.fromkeys(point.run_by for point in points)))
            axes.plot(places, [point.mean for point in points], "o-", color=colour, markersize=4, label=label)
            axes.vlines(places, [each.low for each in points], [each.high for each in points], color=colour, alpha=0.5)
            for place in places[[point.shift is not None for point in points]]:
                axes.axvline(place - 0.5, color=colour, linestyle="--", linewidth=0.8)
        axes.set_xticks(range(len(studies)), [_label(name, 24) for name in studies], rotation=30, ha="right")
        axes.set_ylabel(f"{found.metric.label.capitalize()}, on {found.tasks:,} tasks")
        _scale(axes, is_share=found.metric.proportion)
        axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return figure


def _read(trials: "Results | pd.DataFrame", criteria: Keywords) -> tuple[Choice, list[Group], Metric, str]:
    """The judged study, its groups, the metric, and what a reader must know of the plot."""
    if isinstance(trials, Results):
        study = read_study(trials, detailed=True, **criteria)
    else:
        from evalkit.analysis.sources.frame import read_frame

        first, *others = read_frame(trials, also=list(METRICS), **criteria)
        study = replace(first, groups=[group for each in (first, *others) for group in each.groups])
    if not study.groups:
        raise _nothing("no trial ran")
    is_scripted = any(group.scripted for group in study.groups)
    remark = joined("A script does not read wording." if is_scripted else "", "" if study.complete else "Provisional.")
    return choose(study), study.groups, study.criteria.metric, remark


def _row_names(choice: Choice) -> list[str]:
    """Each variant under each agent."""
    rows = ((variant, choice.study.agent_name(group)) for group in choice.study.groups for variant in group.variants)
    return [joined(variant_name(choice, variant), agent, by=", ") for variant, agent in rows]


@contextmanager
def _drawing(
    ax: Axes | None, inches: tuple[float, float], remark: str, columns: int = 1
) -> Iterator[tuple[Figure, Sequence[Axes]]]:
    with mpl.rc_context({key: _STYLE[key] for key in ("text.parse_math", "text.usetex")} if ax else _STYLE):
        figure: Any = ax.get_figure(root=True) if ax else Plot(figsize=inches, layout="constrained")
        axes = [ax] if ax else list(figure.subplots(1, columns, sharey=True, squeeze=False)[0])
        if remark:
            axes[0].set_title(remark, loc="left", color=_GREY, size=8.5)
        yield figure, axes


def _nothing(needs: str) -> EvalkitError:
    return EvalkitError(f"The study has nothing to show in this plot: {needs}.")


def _label(text: str, width: int = 52) -> str:
    return textwrap.fill(plain(text), width, max_lines=2, placeholder="…")


def _name_rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [_label(label) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def _scale(axes: Axes, *, is_share: bool) -> None:
    if is_share:
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="#e4e7eb", linewidth=0.6)
    axes.set_axisbelow(True)


def _legend(axes: Axes, keys: dict[str, Any]) -> None:
    handles = [Line2D([], [], **{"linestyle": ""} | style) for style in keys.values()]
    axes.legend(handles, [_label(name) for name in keys], loc="upper left", bbox_to_anchor=(1.02, 1))
