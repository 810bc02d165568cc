"""Whether a saving comes from trials that failed. An agent that gives up early spends little."""

import math
from dataclasses import dataclass

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.metrics import Metric
from evalkit.analysis.pairing import Estimate
from evalkit.analysis.summary import COST_WHEN_PASSING, Group, main_cost_name


@dataclass(frozen=True)
class FalseSaving:
    metric: Metric
    share: float  # saved over all trials
    change_when_passing: float  # as a share, on the tasks that both sides passed; NaN if there are none


def main_cost(item: Comparison) -> Estimate | None:
    name = main_cost_name(item.metric, scripted=item.contrast.scripted)
    estimates = [item.estimate, *item.costs] if item.measured else []
    return next((each for each in estimates if each.metric.name == name and each.metric.better == "lower"), None)


def saved_share(item: Comparison) -> float:
    """Of its main cost; 0 unless the saving is more than chance explains."""
    cost = main_cost(item)
    if cost is None or not cost.baseline_mean > 0:
        return 0
    is_sure = cost.difference < 0 if cost.exact else cost.suite_high < 0
    return -cost.difference / cost.baseline_mean if is_sure else 0


def false_savings(group: Group) -> dict[str, FalseSaving]:
    """The variants that keep less than half of their saving when only passing trials are compared."""
    passed, found = group.cells.measures["passed"], {}
    for row, item in enumerate(group.comparisons, 1):
        if (cost := main_cost(item)) and saved_share(item) and (passed.total[row] < passed.count[row]).any():
            change = _change_when_passing(group, row)
            if math.isnan(change) or -change < saved_share(item) / 2:
                found[item.contrast.variant] = FalseSaving(cost.metric, saved_share(item), change)
    return found


def _change_when_passing(group: Group, row: int) -> float:
    """As a share of the baseline's cost, over the passing trials of the tasks that both passed."""
    cost = group.cells.measures[COST_WHEN_PASSING]
    both = (cost.count[0] > 0) & (cost.count[row] > 0)
    old, new = cost.mean[0, both].sum(), cost.mean[row, both].sum()
    return float(new / old - 1) if old > 0 else math.nan
