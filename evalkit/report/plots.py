"""The report's plots, for notebooks and scripts: `evalkit.plots`.

Each takes the results of one study and the keywords `baseline`, `metric`, `margin` and `better`, and returns a
Matplotlib figure with a panel for each driver, model and client.
"""

from typing import Any

from evalkit.analysis.summary import summarize
from evalkit.errors import EvalkitError
from evalkit.report import drawing
from evalkit.report.drawing import Plot
from evalkit.report.layout import BEHAVIOUR
from evalkit.store.results import Results

__all__ = ["behaviour", "differences", "grid", "tradeoff"]


def differences(results: Results, **question: Any) -> Plot:
    """Each variant minus the baseline, with 95% intervals."""
    return _plot(drawing.DIFFERENCES, results, question)


def tradeoff(results: Results, **question: Any) -> Plot:
    """Success against tokens; for scripts, against the size of the presentation."""
    return _plot(drawing.TRADEOFF, results, question)


def grid(results: Results, **question: Any) -> Plot:
    """The pass rate by task and variant, for the tasks on which the variants differ most."""
    return _plot(drawing.GRID, results, question)


def behaviour(results: Results, **question: Any) -> Plot:
    """Language choice, polling and rejected calls, per trial."""
    return _plot(drawing.BEHAVIOUR, results, question)


def _plot(kind: drawing.Kind, results: Results, question: dict[str, Any]) -> Plot:
    if not isinstance(results, Results):
        raise EvalkitError("A plot takes the results of one study, as evalkit.load(study=NAME) gives them.")
    summary = summarize(results, also=list(BEHAVIOUR), **question)
    plot = drawing.draw(kind, summary, summary.groups)
    if plot is None:
        raise EvalkitError(f"Study {summary.study} has nothing to show in this plot: {kind.needs}.")
    return plot
