"""The trials that did not pass, counted by kind, tag and tool; and the unfinished ones, grouped by cause."""

import re
from dataclasses import dataclass, field
from typing import Any

from evalkit.analysis.summary import Group
from evalkit.analysis.trial_filters import DID_NOT_PASS, FAILURE, TRIAL_TOOLS
from evalkit.store.results import Results

Counts = dict[str, list[int]]  # a count for each variant, under keys that come most frequent first

_MOST_EXAMPLES = 3
_IDENTIFIER = re.compile(r"(?=\S*\d)\S{6,}|\d+\.\d+")  # a request's id, a path, a time; not a status such as 429


@dataclass
class Cause:
    status: str  # `error` or `missing`
    reason: str | None  # of one of its trials
    trials: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)  # rows of the view `unfinished`


def by_kind(results: Results, group: Group) -> Counts:
    return _count(results, group, f"SELECT variant, {FAILURE} AS key FROM {_failed(group)}")


def by_tag(results: Results, group: Group) -> Counts:
    return _count(results, group, f"SELECT variant, unnest(tags) AS key FROM {_failed(group)}")


def by_tool(results: Results, group: Group) -> Counts:
    """A trial counts for each tool that it called or should have called."""
    rows = f"SELECT variant, tool AS key FROM {_failed(group)} JOIN {TRIAL_TOOLS} USING (trial_id)"
    return _count(results, group, rows)


def _failed(group: Group) -> str:
    return f"(FROM {group.agent.rows('trials')} WHERE {DID_NOT_PASS})"


def _count(results: Results, group: Group, rows: str) -> Counts:
    counts: Counts = {}
    for row in results.rows(f"SELECT key, variant, count(*) AS trials FROM ({rows}) GROUP BY ALL"):
        counts.setdefault(row["key"], [0] * len(group.variants))[group.variants.index(row["variant"])] = row["trials"]
    return dict(sorted(counts.items(), key=lambda entry: (-sum(entry[1]), entry[0])))


def causes(results: Results) -> list[Cause]:
    """Errors come first, the most frequent at the top. Reasons that differ only in a task or an id are one cause."""
    rows = results.rows(f"""
        SELECT status, reason, CASE WHEN contains(reason, task) THEN task END AS named_task, count(*) AS trials,
            min({{'task': task, 'variant': variant, 'model': model, 'client': client, 'repeat': repeat}},
                {_MOST_EXAMPLES}) AS examples
        FROM unfinished GROUP BY 1, 2, 3 ORDER BY examples""")
    found: dict[tuple[str, str], Cause] = {}
    for row in rows:
        key = row["status"], _without_particulars(row["reason"] or "", row["named_task"])
        cause = found.setdefault(key, Cause(row["status"], row["reason"]))
        cause.trials += row["trials"]
        cause.examples = [*cause.examples, *row["examples"]][:_MOST_EXAMPLES]
    return sorted(found.values(), key=lambda cause: (cause.status, -cause.trials))


def _without_particulars(reason: str, task: str | None) -> str:
    if task:
        reason = re.sub(rf"\b{re.escape(task)}\b", "", reason)
    return _IDENTIFIER.sub("", reason)
