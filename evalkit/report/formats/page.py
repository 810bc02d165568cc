"""The report: one HTML file that needs no network."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from evalkit.analysis import details
from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.searches import marked_texts, optimizer_path, why_tuning_stopped, winning_path
from evalkit.report import commands
from evalkit.report.blocks import CauseCard, SideBySide
from evalkit.report.formats import transcripts
from evalkit.report.formats.files import write_text
from evalkit.report.formats.html import TEMPLATES, render
from evalkit.report.grid import Square, ranked_tasks, square
from evalkit.report.outline import Outline
from evalkit.store.folders import study_folder
from evalkit.store.results import Results
from evalkit.store.schema import IMPORTED
from evalkit.variants.diff import Change, diff_presentations
from evalkit.variants.lint import lint
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant

_MOST_TASKS = 2_000
_SCRIPTS = ("page.js", "transcript.js", "viewer.js", "list.js", "grid.js", "address.js")  # in the order that they run


@dataclass(frozen=True)
class _Part:
    """What the page shows of one group."""

    group: Group
    cuts: dict[str, list[Change]]  # by variant, what a real client kept from the model
    agent: dict[str, str]  # what its links need, to tell it from the other groups
    grid: dict[str, list[Square]]  # by task, the most telling first
    packed: transcripts.Packed

    def address(self, section: str, **values: str) -> str:
        """A link to a transcript or a filtered list. It uses names, so it survives when the report is written again."""
        return f"#{section}?{urlencode(self.agent | values)}"


@dataclass
class _StoredVariant:
    label: str
    variant: Variant
    advertised: Presentation
    presentation: Presentation


def write_report(results: Results, path: Path | None = None, **criteria: Any) -> Path:
    """Takes the keywords of `evalkit.compare`: baseline, metric, margin, better and effect."""
    return write_page(Outline.of(results, **criteria), path)


def write_page(outline: Outline, path: Path | None = None) -> Path:
    study, results = outline.study, outline.study.store
    parts, steps = [_part(study, group) for group in study.groups], optimizer_path(results)
    script = "\n".join((TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    page = render(
        "report.html",
        outline=outline,
        parts={part.group: part for part in parts},
        diffs={} if study.settings.tuning else _diffs(study),
        steps=steps,
        winning_path=winning_path(results, steps),
        stopped=why_tuning_stopped(results),
        lint=[] if study.settings.tuning else _lint(study),
        changed_results=details.changed_results(results),
        marked_texts=marked_texts(results),
        for_script=transcripts.compressed(_for_script(outline, parts)),
        style=(TEMPLATES / "report.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return write_text(Path(path or study_folder(results.root, study.name) / "report.html"), page)


def _part(study: StudyData, group: Group) -> _Part:
    cells, metric = group.cells, study.criteria.metric
    tasks, variants = ranked_tasks(cells)[:_MOST_TASKS], range(len(cells.variants))
    return _Part(
        group,
        cuts=details.client_cuts(study.store, group),
        agent={"agent": group.agent} if study.groups[1:] else {},
        grid={cells.tasks[task]: [square(cells, metric, row, task) for row in variants] for task in tasks},
        packed=transcripts.pack(study.store, group, tasks, 1 / len(study.groups)),
    )


def _for_script(outline: Outline, parts: list[_Part]) -> dict[str, Any]:
    groups, names = [], dict[str, str]()
    for index, part in enumerate(parts):
        group = part.group
        holders = {group.cells.tasks[task]: f"packed-{index}-{task}" for task in part.packed.transcripts}
        _mark_behaviours(outline, part)
        names |= dict(zip(group.variants, outline.names(group), strict=True))
        groups.append(
            {
                "agent": group.agent,
                "options": {key: value for key, value in group.keys.items() if value and part.agent},
                "variants": group.variants,
                "tasks": [[task, holders.get(task)] for task in part.grid],
                "trials": part.packed.listed,
                "total": int(group.cells.trials.sum()) + sum(each.missing for each in group.facts),
            }
        )
    show = commands.on_study(outline.study, "show")
    return {"groups": groups, "names": list(names.items()), "candidate": outline.decision.variant, "show": show}


def _mark_behaviours(outline: Outline, part: _Part) -> None:
    """Give each listed trial those of its behaviours that the page links to."""
    blocks = [*outline.overview, *(block for chapter in outline.chapters for block in chapter.blocks)]
    names = [block.behaviour for block in blocks if isinstance(block, CauseCard)]
    sections = (section for block in blocks if isinstance(block, SideBySide) for section in block.sections)
    names += [each["behaviour"] for section in sections for each in section.filters.values() if "behaviour" in each]
    trials = {trial.get("trial_id"): trial for trial in part.packed.listed}
    for name in dict.fromkeys(names):
        for trial_id in trials.keys() & set(outline.study.explanations[part.group].trial_ids(name)):
            trials[trial_id].setdefault("behaviours", []).append(name)


def _diffs(study: StudyData) -> dict[tuple[str, str], list[Change]]:
    rows = study.store.rows("SELECT variant, presentation FROM variants")
    shown = {row["variant"]: Presentation.from_json(row["presentation"]) for row in rows}
    groups = (group for group in study.groups if group.keys["driver"] != IMPORTED)  # a log has no presentation
    pairs = ((group.variants[0], variant) for group in groups for variant in group.variants[1:])
    return {(old, new): diff_presentations(shown[old], shown[new]) for old, new in pairs}


def _lint(study: StudyData) -> list[str]:
    """What lint finds in the variants. Imported ones are left out, since a log has only the names of its tools."""
    rows = study.store.rows("FROM variants WHERE advertised NOT NULL AND server != ?", [IMPORTED])
    return lint(
        [
            _StoredVariant(
                study.labels(row["variant"]),
                Variant.stored(row),
                Presentation.from_json(row["advertised"]),
                Presentation.from_json(row["presentation"]),
            )
            for row in rows
        ]
    )
