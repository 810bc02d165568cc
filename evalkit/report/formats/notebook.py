"""How `Results` shows in a notebook."""

from evalkit.report.formats.html import render
from evalkit.report.outline import Outline
from evalkit.store.results import Results


def results_html(results: Results) -> str:
    """One study's comparison, or the list of several."""
    if len(results.studies) == 1:
        return render("notebook.html", outline=Outline.of(results))
    studies = results.rows("""
        SELECT study, count(DISTINCT variant) AS variants, count(DISTINCT task) AS tasks, count(*) AS trials
        FROM trials GROUP BY study ORDER BY max(started_at) DESC""")
    return render("notebook.html", outline=None, studies=studies)
