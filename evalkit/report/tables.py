"""The tables of a report, as plain text: the variants side by side, and why trials failed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from evalkit.analysis import details
from evalkit.analysis.data import Group
from evalkit.analysis.metrics import METRICS, PER_TRIAL, Metric, number
from evalkit.analysis.stats.cells import Reals, pass_k
from evalkit.analysis.trial_filters import NOT_PASSED
from evalkit.report.figures import percent, spaced
from evalkit.store.results import Results
from evalkit.support.words import count
from evalkit.variants.presentation import BYTES_PER_TOKEN

_MOST_ROWS = 20  # of failures by tag
_KIND_NAMES = {"limit": "hit a limit", "unknown": "kind not recorded"}
_STATUSES = {
    "passed": ("passed", ""),
    "failed": ("failed", ""),
    "limit": ("hit a limit", "the agent ran out of turns, time or context"),
    "unsupported": ("unsupported", "the variant lacks what the task needs"),
    "error": ("in error", "a fault outside the agent; left out of the verdict"),
    "missing": ("missing", "planned, but not finished"),
}
_FAILURES = {
    "unread_answer": "the check could not read the answer; it may have been right",
    "no_answer": "the reply gave no answer, or took it back",
    "wrong_result": "a file, a count of calls, a function's check or a script's step was wrong",
    "no_call": "a tool was expected, and none was called",
    "refused": "the model or its provider declined",
    "unknown": "the store does not say why",
}
_PARTS = {
    "presentation": "whole",
    "instructions": "instructions",
    "description": "description",
    "parameters": "parameters",
}

_SHOWN_AT_ZERO = ("passed", "calls", "used_tool", "recovered")


@dataclass
class Section:
    title: str
    rows: dict[str, list[str]] = field(default_factory=dict)  # a value for each variant
    filters: dict[str, dict[str, str]] = field(default_factory=dict)  # by row: which trials it counts
    meanings: dict[str, str] = field(default_factory=dict)  # of rows whose labels do not say it

    def add(self, label: str, values: list[str], meaning: str = "", **filters: str) -> None:
        self.rows[label] = values
        if filters:
            self.filters[label] = filters
        if meaning:
            self.meanings[label] = meaning


def side_by_side(results: Results, group: Group) -> list[Section]:
    statuses = Section("Trials")
    for status, (label, meaning) in _STATUSES.items():
        counts = [row[status] for row in group.totals.values()]
        if any(counts) or status in ("passed", "failed"):
            statuses.add(label, _numbers(counts), meaning, status=status)

    per_trial = Section(_per_trial(group))
    _add_means(per_trial, group, [METRICS["passed"]])
    if not group.scripted and (ran := np.flatnonzero(group.cells.ran.any(axis=1)).tolist()):
        k, chances = pass_k(group.cells, ran)
        if k > 1:
            by_row = dict(zip(ran, chances, strict=True))
            values = [percent(by_row.get(row, np.nan)) for row in range(len(group.variants))]
            per_trial.add(f"pass^{k}", values, f"the chance that {k} tries of a task all pass")
    _add_means(per_trial, group, [group.criteria.metric, *(METRICS[name] for name in PER_TRIAL)])

    sizes, tokens = Section("Presentation, in bytes"), Section("Presentation, in tokens")
    if all(each.size is not None for each in group.facts):  # imported runs have no presentation
        stored = {row["variant"]: row for row in results.rows("SELECT variant, COLUMNS('_bytes$') FROM variants")}
        for part, label in _PARTS.items():
            if any(own := [stored[variant][f"{part}_bytes"] for variant in group.variants]):
                sizes.add(label, list(map(number, own)))
        estimates = [f"{(each.size or 0) / BYTES_PER_TOKEN:,.0f}" for each in group.facts]
        tokens.add("whole, estimated", estimates, "at four bytes a token")
    _add_means(tokens, group, [METRICS["first_input_tokens"]])
    return [section for section in (statuses, per_trial, sizes, tokens) if section.rows]


def _per_trial(group: Group) -> str:
    """The title of the means. They are over shared tasks, so that no variant gains by tasks that it cannot run."""
    shared, tasks = int(group.cells.shared.sum()), len(group.cells.tasks)
    which = count(tasks, "task") if shared == tasks else f"the {shared:,} of {tasks:,} tasks that every variant ran"
    return f"Per trial, on {which}, each weighing the same"


def _add_means(section: Section, group: Group, metrics: Iterable[Metric]) -> None:
    """Add a row for each metric, except those that are 0 in every trial, such as polls on a server without any."""
    cells = group.cells
    for metric in metrics:
        if metric.name not in cells.measures or np.isnan(values := cells.shared_means(metric.name)).all():
            continue
        if np.nan_to_num(values).any() or metric.name in _SHOWN_AT_ZERO:
            tasks = int(cells.shared_by(metric.name).sum())
            label = metric.heading or metric.label
            label += f" ({count(tasks, 'task')})" if tasks < cells.shared.sum() else ""
            section.add(label, list(map(percent, values)) if metric.proportion else _aligned(values), metric.meaning)


def _aligned(values: Reals) -> list[str]:
    """Format a row with the same decimals in each column: enough for two or three digits of the largest value."""
    known = values[~np.isnan(values)]
    decimals = 0
    if np.any(known != known.round()):
        power = int(np.floor(np.log10(np.abs(known).max())))
        decimals = 1 - power if power < 0 else max(0, 2 - power)
    return ["–" if np.isnan(value) else f"{value:,.{decimals}f}" for value in values]


def failures(results: Results, group: Group) -> list[Section]:
    kinds = Section("Trials that did not pass, by kind")
    for kind, counts in details.failures(results, group, "kind").items():
        kinds.add(kind_name(kind), _numbers(counts), _FAILURES.get(kind, ""), failure=kind)
    found = details.failures(results, group, "tag") if kinds.rows else {}
    tags = Section("By the task's tag" + f": the first {_MOST_ROWS} of {len(found):,}" * (len(found) > _MOST_ROWS))
    for name, counts in list(found.items())[:_MOST_ROWS]:
        tags.add(name, _numbers(counts), status=NOT_PASSED, tag=name)
    return [section for section in (kinds, tags) if section.rows]


def kind_name(kind: str) -> str:
    """A kind of failure, in words."""
    return _KIND_NAMES.get(kind, spaced(kind))


def _numbers(counts: Sequence[int]) -> list[str]:
    return [f"{trials:,}" for trials in counts]
