"""The tables and headings that the terminal, the page and Markdown share, as plain text."""

import shlex
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.cells import Reals
from evalkit.analysis.findings import Finding
from evalkit.analysis.metrics import number
from evalkit.analysis.summary import Group, Summary
from evalkit.analysis.verdicts import Comparison, pass_k
from evalkit.analysis.words import SCRIPT_CAVEAT, advice, change, count, evidence, listing, meaning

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
    rows: dict[str, list[str]]  # a value for each variant


def side_by_side(group: Group) -> list[Section]:
    statuses = {label: [f"{row[key]:,}" for row in group.counts.values()] for key, label in _STATUSES.items()}
    rates = _means(group, {"passed": "pass rate"})
    if not group.scope.scripted and (ran := np.flatnonzero(group.cells.ran.any(axis=1)).tolist()):
        k, chances = pass_k(group.cells, ran)
        if k > 1:
            by_row = dict(zip(ran, chances, strict=True))
            rates[f"pass^{k}"] = [_percent(by_row.get(row, np.nan)) for row in range(len(group.variants))]
    sizes = {label: [number(row[f"{part}_bytes"]) for row in group.definitions] for part, label in _PARTS.items()}
    sections = [
        Section("Trials", statuses),
        Section(_per_trial(group), rates | _means(group, _PER_TRIAL)),
        Section("Presentation, in bytes", sizes),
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
            rows[label] = list(map(_percent, values)) if is_rate else _aligned(values)
    return rows


def _aligned(values: Reals) -> list[str]:
    """The same decimals throughout: enough for two or three digits of the largest, or none for whole numbers."""
    known = values[~np.isnan(values)]
    decimals = 0
    if np.any(known != known.round()):
        power = int(np.floor(np.log10(np.abs(known).max())))
        decimals = 1 - power if power < 0 else max(0, 2 - power)
    return ["–" if np.isnan(value) else f"{value:,.{decimals}f}" for value in values]


def _percent(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.1%}"


def verdict(summary: Summary, item: Comparison) -> str:
    word = "not measured" if item.contrast.unreadable and not item.lost else item.verdict.replace("_", " ")
    word += ", but passes less" if item.passes_less and item.verdict in ("better", "no_worse") else ""
    return word if summary.complete else f"{word} (provisional)"


def shade(summary: Summary, item: Comparison) -> str:
    """What colours a verdict. Green is kept for what can be shipped."""
    return "provisional" if not summary.complete else "worse" if item.passes_less else item.verdict


def recap(item: Comparison) -> dict[str, str]:
    """The figures of a verdict that fit on one line, under their headings."""
    estimate = item.estimate
    measured = estimate.tasks and not item.contrast.unreadable
    return {
        f"{estimate.metric.label} (95% interval)": change(estimate) if measured else "–",
        "tasks": f"{estimate.tasks:,}",
        "could not run": f"{len(item.lost):,}",
    }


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
    return [SCRIPT_CAVEAT] * group.scope.scripted + group.notes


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


def details(item: Comparison) -> list[str]:
    """The lines under a verdict."""
    lists = {"Broke": item.broke, "Fixed": item.fixed}
    moved = " ".join(f"{verb}: {listing(tasks)}." for verb, tasks in lists.items() if tasks)
    return list(filter(None, [meaning(item), *evidence(item), moved, advice(item)]))
