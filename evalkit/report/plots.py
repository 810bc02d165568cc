"""The report's plots, for notebooks and scripts: `evalkit.plots`.

Each takes the results of one study and the keywords `baseline`, `metric`, `margin` and `better`, and returns a
Matplotlib figure with a panel for each driver, model and client.
"""

from typing import Any

from evalkit.analysis.summary import summarize
from evalkit.errors import EvalkitError
from evalkit.report import drawing
from evalkit.report.content import BEHAVIOUR
from evalkit.report.drawing import Plot
from evalkit.store.results import Results

__all__ = ["behaviour", "differences", "grid", "tradeoff"]


def differences(results: Results, **criteria: Any) -> Plot:
    """Each variant minus the baseline, with 95% intervals on the study's own tasks."""
    return _plot(drawing.DIFFERENCES, results, criteria)


def tradeoff(results: Results, **criteria: Any) -> Plot:
    """Success against tokens; for scripts, against the size of the presentation."""
    return _plot(drawing.TRADEOFF, results, criteria)


def grid(results: Results, **criteria: Any) -> Plot:
    """The pass rate by task and variant, for the tasks on which the variants differ most."""
    return _plot(drawing.GRID, results, criteria)


def behaviour(results: Results, **criteria: Any) -> Plot:
    """Language choice, polling and rejected calls, per trial."""
    return _plot(drawing.BEHAVIOUR, results, criteria)


def _plot(chart: drawing.Chart, results: Results, criteria: dict[str, Any]) -> Plot:
    if not isinstance(results, Results):
        raise EvalkitError("A plot takes the results of one study, as evalkit.load(study=NAME) gives them.")
    summary = summarize(results, also=list(BEHAVIOUR), **criteria)
    plot = drawing.draw(chart, summary, summary.groups)
    if plot is None:
        raise EvalkitError(f"Study {summary.study} has nothing to show in this plot: {chart.needs}.")
    return plot
