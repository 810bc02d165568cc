"""Stored results, for notebooks and scripts."""

from pathlib import Path

from evalkit.store import results as store


class Results(store.Results):
    """The studies of a store, as they were when loaded. A notebook shows their comparison."""

    def _repr_html_(self) -> str:
        from evalkit.report.notebook import results_html

        return results_html(self)


def load(results: str | Path = "results", study: str | None = None) -> Results:
    """Open every study in a store, or the one named."""
    return Results(*store.find_studies(results, study))
