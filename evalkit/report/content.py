"""The tables and headings that the terminal, the page and Markdown share, as plain text."""

import shlex
from dataclasses import dataclass, field

import numpy as np

from evalkit.analysis.cells import Reals, pass_k
from evalkit.analysis.findings import Finding
from evalkit.analysis.metrics import number
from evalkit.analysis.summary import Group, Summary
from evalkit.analysis.words import SCRIPT_CAVEAT, count, listing
from evalkit.variants.presentation import BYTES_PER_TOKEN

_STATUSES = {
    "passed": "passed",
    "failed": "failed",
    "limit": "hit a limit",
    "unsupported": "unsupported",
    "error": "errored",
    "missing": "missing",
}
_PER_TRIAL = {
    "total_tokens": "total tokens",
    "calls": "calls",
    "polls": "polls",
    "rejected_calls": "rejected calls",
    "seconds": "seconds",
    "cost_usd": "cost, USD",
}
_PARTS = {
    "presentation": "whole",
    "instructions": "instructions",
    "description": "description",
    "parameters": "parameters",
}

BEHAVIOUR = {
    "used_tool": "used the tool",
    "python_calls": "Python calls",
    "sql_calls": "SQL calls",
    "r_calls": "R calls",
    "polls": "polls",
    "short_polls": "short polls",
    "resubmissions": "resubmissions",
    "interrupts": "interrupts",
    "restarts": "restarts",
    "hidden_attempts": "rejected as hidden",
    "invalid_calls": "rejected as invalid",
    "cell_errors": "cell errors",
    "recovered": "recovered from an error",
    "decoy_calls": "decoy calls",
    "searches": "tool searches",
    "turns": "turns",
    "input_tokens": "input tokens",
    "cached_tokens": "of those, cached",
    "output_tokens": "output tokens",
}


@dataclass(frozen=True)
class Section:
    title: str
    rows: dict[str, list[str]] = field(default_factory=dict)  # a value for each variant
    filters: dict[str, dict[str, str]] = field(default_factory=dict)  # by row: which trials it counts

    def add(self, label: str, values: list[str], **filters: str) -> None:
        self.rows[label], self.filters[label] = values, filters


def side_by_side(group: Group) -> list[Section]:
    statuses = {label: [f"{row[key]:,}" for row in group.counts.values()] for key, label in _STATUSES.items()}
    if group.cells.unread.any():
        statuses["failed as unread"] = [f"{unread:,}" for unread in group.cells.unread.sum(axis=1)]
    rates = _means(group, {"passed": "pass rate"})
    if not group.agent.scripted and (ran := np.flatnonzero(group.cells.ran.any(axis=1)).tolist()):
        k, chances = pass_k(group.cells, ran)
        if k > 1:
            by_row = dict(zip(ran, chances, strict=True))
            rates[f"pass^{k}"] = [percent(by_row.get(row, np.nan)) for row in range(len(group.variants))]
    sizes = {label: [number(row[f"{part}_bytes"]) for row in group.definitions] for part, label in _PARTS.items()}
    tokens = {"whole, estimated": [f"{row['presentation_bytes'] / BYTES_PER_TOKEN:,.0f}" for row in group.definitions]}
    tokens |= _means(group, {"first_input_tokens": "with prompt, measured"})
    sections = [
        Section("Trials", statuses),
        Section(_per_trial(group), rates | _means(group, _PER_TRIAL)),
        Section("Presentation, in bytes", sizes),
        Section("Presentation, in tokens", tokens),
    ]
    return [section for section in sections if section.rows]


def behaviour(group: Group) -> Section:
    return Section(_per_trial(group), _means(group, BEHAVIOUR))


def _per_trial(group: Group) -> str:
    """Totals would reward a variant for the tasks that it could not run."""
    shared, tasks = int(group.cells.shared.sum()), len(group.cells.tasks)
    return (
        f"Per trial, on {count(tasks, 'task')}"
        if shared == tasks
        else f"Per trial, on the {shared:,} of {tasks:,} tasks that every variant ran"
    )


def _means(group: Group, labels: dict[str, str]) -> dict[str, list[str]]:
    cells, rows = group.cells, {}
    for name, label in labels.items():
        if name in cells.measures and not np.isnan(values := cells.shared_means(name)).all():
            tasks = int(cells.shared_by(name).sum())
            label += f" ({count(tasks, 'task')})" if tasks < cells.shared.sum() else ""
            is_rate = name in ("passed", "used_tool", "recovered")
            rows[label] = list(map(percent, values)) if is_rate else _aligned(values)
    return rows


def _aligned(values: Reals) -> list[str]:
    """The same decimals throughout: enough for two or three digits of the largest, or none for whole numbers."""
    known = values[~np.isnan(values)]
    decimals = 0
    if np.any(known != known.round()):
        power = int(np.floor(np.log10(np.abs(known).max())))
        decimals = 1 - power if power < 0 else max(0, 2 - power)
    return ["–" if np.isnan(value) else f"{value:,.{decimals}f}" for value in values]


def percent(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.1%}"


def incomplete(summary: Summary) -> str:
    if not summary.groups:
        return "Incomplete: the study has no trials."
    return (
        f"Incomplete: {count(summary.missing, 'trial')} missing and {summary.errors:,} in error, so nothing here is "
        f"final. To finish, resume it with {shlex.quote(f'study={summary.study}')}."
    )


def unfinished(summary: Summary) -> list[str]:
    lines = [
        f"{row['task']}, repeat {row['repeat']}, under {row['variant']}: {row['status']}"
        + (f" ({row['reason'][:200]})" if row["reason"] else "")
        for row in summary.unfinished
    ]
    more = summary.missing + summary.errors - len(lines)
    return lines + ([f'and {more:,} more: evalkit sql "FROM unfinished"'] if more > 0 else [])


def notes(group: Group) -> list[str]:
    return [SCRIPT_CAVEAT, *group.notes] if group.agent.scripted else group.notes


def findings(group: Group) -> dict[str, list[Finding]]:
    """Under their headings; those that have any."""
    lists = {
        "Unsupported tasks": group.unsupported,
        "Rejected calls": group.rejected,
        "Calls whose output changed from the recording": group.changed,
    }
    return {heading: found for heading, found in lists.items() if found}


def named(finding: Finding) -> str:
    return listing(finding.names, 40, finding.total)
