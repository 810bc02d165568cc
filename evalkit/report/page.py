"""The report: one HTML file that needs no network."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.analysis.summary import Group, Summary, changes, summarize
from evalkit.report import transcripts
from evalkit.report.content import BEHAVIOUR
from evalkit.report.files import write_text
from evalkit.report.grid import Square, ranked_tasks, square
from evalkit.report.html import TEMPLATES, render
from evalkit.store.folders import study_folder
from evalkit.store.results import Results
from evalkit.variants.diff import Change

_MOST_TASKS = 2_000


@dataclass(frozen=True)
class _Part:
    """What the page shows of one group."""

    group: Group
    plots: dict[str, str]
    grid: dict[int, list[Square]]  # by task, the most telling first
    places: dict[str, int]  # of the tasks in the grid, by name
    packed: dict[int, str]


def write_report(results: Results, path: Path | None = None, **criteria: Any) -> Path:
    """Takes the keywords of `evalkit.compare`: baseline, metric, margin, better and effect."""
    summary = summarize(results, also=list(BEHAVIOUR), **criteria)
    script = (TEMPLATES / "report.js").read_text(encoding="utf-8")
    page = render(
        "report.html",
        summary=summary,
        parts=[_part(results, summary, group) for group in summary.groups],
        diffs=_diffs(summary),
        most_repeats=transcripts.MOST_REPEATS,
        style=(TEMPLATES / "report.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return write_text(Path(path or study_folder(results.root, summary.study) / "report.html"), page)


def _part(results: Results, summary: Summary, group: Group) -> _Part:
    cells, variants = group.cells, range(len(group.variants))
    tasks = ranked_tasks(cells)[:_MOST_TASKS]
    return _Part(
        group,
        plots=_plots(summary, group) if group.comparisons else {},
        grid={task: [square(cells, summary.criteria.metric, row, task) for row in variants] for task in tasks},
        places={cells.tasks[task]: task for task in tasks},
        packed=transcripts.pack(results, group, tasks, 1 / len(summary.groups)),
    )


def _plots(summary: Summary, group: Group) -> dict[str, str]:
    from evalkit.report import drawing  # Matplotlib is slow to import, and one variant needs no plot

    charts = {"differences": drawing.DIFFERENCES, "tradeoff": drawing.TRADEOFF, "behaviour": drawing.BEHAVIOUR}
    plots = {name: drawing.draw(chart, summary, [group]) for name, chart in charts.items()}
    return {name: base64.b64encode(plot.svg().encode()).decode() for name, plot in plots.items() if plot}


def _diffs(summary: Summary) -> dict[tuple[str, str], list[Change]]:
    pairs = {
        (group.variants[0], row["variant"]): (group.definitions[0], row)
        for group in summary.groups
        for row in group.definitions[1:]
    }
    return {names: changes(*rows) for names, rows in pairs.items()}
