"""The tables and headings that the terminal, the page and Markdown share, as plain text."""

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
    "error": "in error",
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
    "cell_errors": "errors in calls",
    "recovered": "recovered from an error",
    "decoy_calls": "decoy calls",
    "searches": "tool searches",
    "turns": "turns",
    "input_tokens": "input tokens",
    "cached_tokens": "of those, cached",
    "output_tokens": "output tokens",
}
_SHOWN_AT_ZERO = ("passed", "calls", "used_tool", "recovered")


@dataclass(frozen=True)
class Section:
    title: str
    rows: dict[str, list[str]] = field(default_factory=dict)  # a value for each variant
    filters: dict[str, dict[str, str]] = field(default_factory=dict)  # by row: which trials it counts

    def add(self, label: str, values: list[str], **filters: str) -> None:
        self.rows[label], self.filters[label] = values, filters


def side_by_side(group: Group) -> list[Section]:
    statuses = Section("Trials")
    for status, label in _STATUSES.items():
        counts = [row[status] for row in group.counts.values()]
        if any(counts) or status in ("passed", "failed"):
            statuses.add(label, [f"{trials:,}" for trials in counts], status=status)
    rates = _means(group, {"passed": "pass rate"})
    if not group.agent.scripted and (ran := np.flatnonzero(group.cells.ran.any(axis=1)).tolist()):
        k, chances = pass_k(group.cells, ran)
        if k > 1:
            by_row = dict(zip(ran, chances, strict=True))
            rates[f"pass^{k}"] = [percent(by_row.get(row, np.nan)) for row in range(len(group.variants))]
    by_part = {label: [row[f"{part}_bytes"] for row in group.definitions] for part, label in _PARTS.items()}
    sizes = {label: list(map(number, values)) for label, values in by_part.items() if any(values)}
    tokens = {"whole, estimated": [f"{row['presentation_bytes'] / BYTES_PER_TOKEN:,.0f}" for row in group.definitions]}
    tokens |= _means(group, {"first_input_tokens": "with prompt, measured"})
    sections = [
        statuses,
        Section(_per_trial(group), rates | _means(group, _PER_TRIAL)),
        Section("Presentation, in bytes", sizes),
        Section("Presentation, in tokens", tokens),
    ]
    return [section for section in sections if section.rows]


def behaviour(group: Group) -> Section:
    return Section(_per_trial(group), _means(group, BEHAVIOUR))


def price(group: Group) -> tuple[str, Reals]:
    """What to plot success against, by variant: tokens, or where there are none, the presentation's size."""
    tokens = None if group.agent.scripted else group.cells.shared_means("total_tokens")
    if tokens is None or np.isnan(tokens).all():
        return "presentation, in bytes", np.array([row["presentation_bytes"] for row in group.definitions], dtype=float)
    return "total tokens per trial, on the tasks that every variant ran", tokens


def _per_trial(group: Group) -> str:
    """Totals would reward a variant for the tasks that it could not run."""
    shared, tasks = int(group.cells.shared.sum()), len(group.cells.tasks)
    return (
        f"Per trial, on {count(tasks, 'task')}"
        if shared == tasks
        else f"Per trial, on the {shared:,} of {tasks:,} tasks that every variant ran"
    )


def _means(group: Group, labels: dict[str, str]) -> dict[str, list[str]]:
    """What no trial did, such as polling a server that has no polls, gets no row."""
    cells, rows = group.cells, {}
    for name, label in labels.items():
        if name not in cells.measures or np.isnan(values := cells.shared_means(name)).all():
            continue
        if np.nan_to_num(values).any() or name in _SHOWN_AT_ZERO:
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


def shortfall(summary: Summary) -> str:
    amounts = {"missing": summary.missing, "in error": summary.errors}
    return " and ".join(f"{count(trials, 'trial')} {state}" for state, trials in amounts.items() if trials)


def incomplete(summary: Summary) -> str:
    if not summary.groups:
        return "Incomplete: the study has no trials."
    return f"Incomplete: {shortfall(summary)}, so every verdict is provisional."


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
