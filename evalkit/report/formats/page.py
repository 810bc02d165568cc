"""The report: one HTML file that needs no network."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from evalkit.analysis import commands
from evalkit.analysis.decision import Decision, decide_study
from evalkit.analysis.findings import changed_results
from evalkit.analysis.metrics import BEHAVIOUR
from evalkit.analysis.review import GroupReview, Review, review_study
from evalkit.analysis.searches import marked_texts, optimizer_path, winning_path
from evalkit.analysis.summary import Group, value_sql
from evalkit.report.charts import Panel
from evalkit.report.formats import transcripts
from evalkit.report.formats.files import write_text
from evalkit.report.formats.html import TEMPLATES, render
from evalkit.report.grid import Square, ranked_tasks, square
from evalkit.report.outline import Outline
from evalkit.store.folders import study_folder
from evalkit.store.results import Results
from evalkit.variants.diff import Change

_MOST_TASKS = 2_000
_SCRIPTS = ("page.js", "transcript.js", "viewer.js", "list.js", "grid.js", "address.js")  # in the order that they run


@dataclass(frozen=True)
class _Part:
    """What the page shows of one group."""

    review: GroupReview
    agent: dict[str, str]  # what its addresses need to tell it from the other groups
    grid: dict[str, list[Square]]  # by task, the most telling first
    packed: transcripts.Packed

    @property
    def group(self) -> Group:
        return self.review.group

    @property
    def panel(self) -> Panel:
        return Panel.of(self.group)

    def address(self, section: str, **values: str) -> str:
        """Of a transcript or a filtered list. It uses names, so it still holds when the report is written again."""
        return f"#{section}?{urlencode(self.agent | values)}"


def write_report(results: Results, path: Path | None = None, **criteria: Any) -> Path:
    """Takes the keywords of `evalkit.compare`: baseline, metric, margin, better and effect."""
    review = review_for_page(results, **criteria)
    return write_page(Outline(review, decide_study(review)), path)


def review_for_page(results: Results, **criteria: Any) -> Review:
    """It also tallies the kinds of behaviour that the study has values of."""
    counts = ", ".join(f"count({value_sql(each.name)}) AS {each.name}" for each in BEHAVIOUR)
    known = [name for name, values in results.rows(f"SELECT {counts} FROM trials")[0].items() if values]
    return review_study(results, also=known, **criteria)


def write_page(outline: Outline, path: Path | None = None) -> Path:
    review, recommendation = outline.review, outline.decision
    parts, steps = [_part(review, each) for each in review.groups], optimizer_path(review.results)
    script = "\n".join((TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    page = render(
        "report.html",
        review=review,
        summary=review.summary,
        outline=outline,
        parts_by_agent={part.group.agent: part for part in parts},
        parts=parts,
        diffs={} if review.is_tuning else _diffs(review),
        steps=steps,
        winning_path=winning_path(review.results, steps),
        changed_results=changed_results(review.results),
        marked_texts=marked_texts(review.results),
        study=transcripts.compressed(_for_script(review, recommendation, parts)),
        style=(TEMPLATES / "report.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return write_text(Path(path or study_folder(review.results.root, review.summary.study) / "report.html"), page)


def _part(review: Review, part: GroupReview) -> _Part:
    cells, metric = part.group.cells, review.summary.criteria.metric
    tasks, variants = ranked_tasks(cells)[:_MOST_TASKS], range(len(cells.variants))
    return _Part(
        part,
        agent={"agent": str(part.group.agent)} if review.groups[1:] else {},
        grid={cells.tasks[task]: [square(cells, metric, row, task) for row in variants] for task in tasks},
        packed=transcripts.pack(review.results, part.group, tasks, 1 / len(review.groups)),
    )


def _for_script(review: Review, recommendation: Decision, parts: list[_Part]) -> dict[str, Any]:
    groups = []
    for index, part in enumerate(parts):
        group = part.group
        holders = {group.cells.tasks[task]: f"packed-{index}-{task}" for task in part.packed.transcripts}
        groups.append(
            {
                "agent": str(group.agent),
                "options": {key: value for key, value in vars(group.agent).items() if value and part.agent},
                "variants": group.variants,
                "tasks": [[task, holders.get(task)] for task in part.grid],
                "trials": part.packed.listed,
                "total": int(group.cells.trials.sum()) + sum(row["missing"] for row in group.counts.values()),
            }
        )
    candidate = recommendation.variant
    return {"groups": groups, "candidate": candidate, "show": commands.on_study(review, "show")}


def _diffs(review: Review) -> dict[tuple[str, str], list[Change]]:
    return {
        (part.group.variants[0], variant): changes
        for part in review.groups
        for variant, changes in part.changes.items()
    }
