"""How `Results` shows in a notebook."""

from evalkit.analysis.decision import decide_study
from evalkit.analysis.review import review_study
from evalkit.report.formats.html import render
from evalkit.report.outline import Outline
from evalkit.store.results import Results


def results_html(results: Results) -> str:
    """One study's comparison, or the list of several."""
    if len(results.studies) == 1:
        review = review_study(results)
        return render("notebook.html", outline=Outline(review, decide_study(review)), summary=review.summary)
    studies = results.rows("""
        SELECT study, count(DISTINCT variant) AS variants, count(DISTINCT task) AS tasks, count(*) AS trials
        FROM trials GROUP BY study ORDER BY max(started_at) DESC""")
    return render("notebook.html", summary=None, studies=studies)
