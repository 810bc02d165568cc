"""What a variant costs. A capable model passes nearly everything, so this is often all that a variant changes."""

import math
from collections.abc import Iterator

from evalkit.analysis.data import COST_WHEN_PASSING
from evalkit.analysis.rules.finding import SMALLEST_GAIN, Case, Finding, Weight, found
from evalkit.analysis.stats.pairing import Estimate

UNCOUNTED_SAVINGS = ("false_saving", "delegated", "more_dollars", "partly_known_cost")
DEAREST_UNKNOWN = 2  # a trial of unknown cost is taken to cost this many times its task's highest mean
_DEAREST = 1.5  # times the baseline's cost of a passed trial


def main_cost(case: Case) -> Estimate | None:
    name = case.study.criteria.main_cost(scripted=case.group.scripted)
    return case.item.estimate if name == case.item.metric.name else case.item.costs.get(name)


def saving(case: Case) -> Iterator[Finding]:
    item, cost, dollars = case.item, main_cost(case), case.item.costs.get("cost_usd")
    if not cost or not item.saving or (item.saving < SMALLEST_GAIN and not cost.exact):
        return
    figures = {"share": item.saving, "cost": cost.metric.label}
    is_the_metric, left = cost is item.estimate, _change_when_passing(case)
    unknown, at_worst = _with_unknown_costs(case, cost)
    if at_worst < item.saving / 2:
        yield found("partly_known_cost", Weight.DOUBT if is_the_metric else Weight.NOTE, trials=unknown, **figures)
    elif left is not None and not -left >= item.saving / 2:  # an agent that gives up spends little
        weight = Weight.NOTE if item.on_passes.suite.shown in ("better", "worse") else Weight.RULES_OUT
        yield found("false_saving", weight, when_passing=left, **figures)
    elif cost.metric.whole_unit == "tokens" and (moved := _moved_to_subagents(case)) >= -cost.difference / 2:
        yield found("delegated", Weight.NO_GAIN if is_the_metric else Weight.NOTE, moved=moved, **figures)
    elif cost.metric.whole_unit == "tokens" and dollars and dollars.difference > 0:
        yield found("more_dollars", Weight.NO_GAIN if is_the_metric else Weight.NOTE, dollars=dollars, **figures)
    else:
        yield found("saving", Weight.MERIT, estimate=cost, **figures)


def _with_unknown_costs(case: Case, cost: Estimate) -> tuple[int, float]:
    """How many of the variant's trials have no cost, and the share that it saves if those were dear."""
    cells, measure, new = case.cells, case.cells.measures[cost.metric.name][case.rows], case.rows[1]
    paired = measure.count.all(axis=0)
    unknown = ((cells.trials - cells.errors - cells.unsupported - cells.cached)[new] - measure.count[1])[paired]
    if cost.metric.occasional or not unknown.any():
        return 0, case.item.saving
    dear = DEAREST_UNKNOWN * measure.mean[:, paired].max(axis=0)
    means = (measure.total[1, paired] + unknown * dear) / (measure.count[1, paired] + unknown)
    return int(unknown.sum()), float(1 - means.mean() / cost.baseline_mean)


def _moved_to_subagents(case: Case) -> float:
    """How many more tokens the variant's subagents use in a trial. A client leaves those out of its total."""
    if not (spent := case.cells.measures.get("subagent_tokens")):
        return 0
    before, after = spent.total[case.rows].sum(axis=1) / spent.count[case.rows].sum(axis=1).clip(1)
    return float(after - before)


def _change_when_passing(case: Case) -> float | None:
    """The relative change of the main cost among the trials that passed. None if the variant failed no trial."""
    if COST_WHEN_PASSING not in case.cells.measures:
        return None
    passed, spent, (old, new) = case.cells.measures["passed"], case.cells.measures[COST_WHEN_PASSING], case.rows
    if (passed.total[new] == passed.count[new]).all():
        return None
    both = (spent.count[old] > 0) & (spent.count[new] > 0)
    before, after = spent.mean[old, both].sum(), spent.mean[new, both].sum()
    return float(after / before - 1) if before > 0 else math.nan


def dearer(case: Case) -> Iterator[Finding]:
    """Object if a pass costs much more. Its cost is all the dollars, or else tokens, divided by the passes."""
    known = [case.item.estimate, *case.item.costs.values()]
    costs = (each for name in ("cost_usd", "total_tokens") for each in known if each.metric.name == name)
    cost, passes = next((each for each in costs if each.baseline_mean > 0), None), case.item.on_passes.estimate
    if not case.has_passes or not cost or not cost.suite_low > 0 or not (passes.baseline_mean and passes.variant_mean):
        return
    times = (cost.variant_mean / passes.variant_mean) / (cost.baseline_mean / passes.baseline_mean)
    if times > _DEAREST:
        at_best = times * passes.variant_mean / min(passes.baseline_mean + passes.suite_high, 1)
        yield found("dearer", Weight.TRADE_OFF, times=times, cost=cost.metric)
        if at_best > _DEAREST and not case.has("better", "fixes_tag"):  # no gain that is still possible would pay
            yield found("only_dearer", Weight.NO_GAIN, times=times)
