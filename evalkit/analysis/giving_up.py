"""Whether a saving comes from trials that failed. An agent that gives up early spends little."""

import math
from dataclasses import dataclass

from duckdb import ConstantExpression

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.metrics import Metric
from evalkit.analysis.pairing import Estimate
from evalkit.analysis.summary import Group
from evalkit.store.results import Results


@dataclass(frozen=True)
class FalseSaving:
    metric: Metric
    share: float  # saved over all trials
    change_when_passing: float  # as a share, on the tasks that both sides passed; NaN if there are none


def main_cost(item: Comparison) -> Estimate | None:
    """The metric itself if it is a cost; otherwise tokens, or a script's calls."""
    if item.metric.better == "lower":
        return item.estimate if item.measured else None
    name = "calls" if item.contrast.scripted else "total_tokens"
    return next((cost for cost in item.costs if cost.metric.name == name), None)


def saved_share(item: Comparison) -> float:
    """Of its main cost; 0 unless the saving is more than chance explains."""
    cost = main_cost(item)
    if cost is None or not cost.baseline_mean > 0:
        return 0
    is_sure = cost.difference < 0 if cost.exact else cost.suite_high < 0
    return -cost.difference / cost.baseline_mean if is_sure else 0


def false_savings(results: Results, group: Group) -> dict[str, FalseSaving]:
    """The variants that keep less than half of their saving when only passing trials are compared."""
    passed = group.cells.measures["passed"]
    suspects = [
        (item, cost)
        for row, item in enumerate(group.comparisons, 1)
        if (cost := main_cost(item)) and saved_share(item) and (passed.total[row] < passed.count[row]).any()
    ]
    if not suspects:
        return {}
    metric = suspects[0][1].metric
    changes = _changes_when_passing(results, group, metric)

    found = {}
    for item, _ in suspects:
        change = changes.get(item.contrast.variant, math.nan)
        if math.isnan(change) or -change < saved_share(item) / 2:
            found[item.contrast.variant] = FalseSaving(metric, saved_share(item), change)
    return found


def _changes_when_passing(results: Results, group: Group, metric: Metric) -> dict[str, float]:
    """By variant, as a share of the baseline's, over the passing trials of the tasks that both passed."""
    rows = results.rows(f"""
        WITH means AS MATERIALIZED (
            SELECT variant, task, avg("{metric.name}"::DOUBLE) AS mean FROM {group.agent.rows("trials")}
            WHERE passed AND "{metric.name}" NOT NULL GROUP BY ALL
        )
        SELECT new.variant, sum(new.mean) / sum(old.mean) - 1 AS change
        FROM means AS new JOIN means AS old USING (task) WHERE old.variant = {ConstantExpression(group.variants[0])}
        GROUP BY ALL HAVING sum(old.mean) > 0""")
    return {row["variant"]: row["change"] for row in rows}
