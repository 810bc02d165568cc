"""Whether a saving comes from trials that failed. An agent that gives up early spends little."""

import math
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.cells import tally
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
    suspects = {
        row: (item, cost)
        for row, item in enumerate(group.comparisons, 1)
        if (cost := main_cost(item)) and saved_share(item) and (passed.total[row] < passed.count[row]).any()
    }
    if not suspects:
        return {}
    metric = next(iter(suspects.values()))[1].metric
    columns = {metric.name: f'CASE WHEN passed THEN "{metric.name}" END'}
    means = tally(results.arrow, group.agent.rows("trials"), group.variants, columns).measures[metric.name].mean

    found = {}
    for row, (item, _) in suspects.items():
        both = ~np.isnan(means[0] + means[row])
        old, new = means[0, both].sum(), means[row, both].sum()
        change = float(new / old - 1) if old else math.nan
        if not -change >= saved_share(item) / 2:
            found[item.contrast.variant] = FalseSaving(metric, saved_share(item), change)
    return found
